"""`explain`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tilewise.arrays.view import device_name
from tilewise.integrations import integration_for
from tilewise.ops import products, reductions, updates
from tilewise.ops.job import Call

_PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    products.matmul: products.prepare_matmul,
    products.gemm: products.prepare_gemm,
    reductions.sum: reductions.prepare_sum,
    reductions.vecdot: reductions.prepare_vecdot,
    reductions.norm: reductions.prepare_norm,
    updates.axpy: updates.prepare_axpy,
}


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Say what `function(*args, **kwargs)` would run, and why, without running it.

    The text is for people, and may change between releases.
    """
    if not callable(function) or function not in _PREPARERS:
        names = ", ".join(f"tilewise.{known.__name__}" for known in _PREPARERS)
        raise TypeError(f"explain takes one of {names}, not {function!r}")
    arguments = inspect.signature(function).bind(*args, **kwargs)
    arguments.apply_defaults()
    prepare = _PREPARERS[function]
    # An integration whose arrays may have no memory yet stands something in for them.
    if rehearse := getattr(integration_for(*arguments.arguments.values()), "rehearse", None):
        prepare = partial(rehearse, prepare)
    job, _, operands, _, _ = prepare(**arguments.arguments)

    inputs = ", ".join(f"{view.layout.encoding} {view.layout.shape}" for view in operands)
    lines = [
        f"{function.__name__}: {inputs} → {job.dtype} {job.shape} on {device_name(job.device)}"
    ]
    if job.kernel:
        lines.append(f"kernel={job.kernel!r}, as asked")
    if job.staged:
        lines.append(f"arrays are copied there, and the result to {device_name(job.home)}")
    if job.buffered:
        lines.append("the output cannot be written in place, so the result passes a temporary")
    lines += ["nothing runs: the result is empty"] if job.plan is None else job.plan.describe()
    return "\n  ".join(lines)
