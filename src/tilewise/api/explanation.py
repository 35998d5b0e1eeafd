"""`explain`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tilewise.api import products, reductions, updates
from tilewise.api.handover import integration_for
from tilewise.api.vendor import VENDOR
from tilewise.core.view import device_name
from tilewise.ops import preparation
from tilewise.ops.call import Call
from tilewise.ops.products import Multiply

_PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    products.matmul: preparation.prepare_matmul,
    products.grouped_matmul: preparation.prepare_grouped_matmul,
    products.gemm: preparation.prepare_gemm,
    reductions.sum: preparation.prepare_sum,
    reductions.vecdot: preparation.prepare_vecdot,
    reductions.norm: preparation.prepare_norm,
    updates.axpy: preparation.prepare_axpy,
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
    job, plan = prepare(**arguments.arguments).planned()

    inputs = ", ".join(f"{layout.encoding} {layout.shape}" for layout in job.operands)
    result = f"{job.result.dtype} {job.result.shape}"
    lines = [f"{function.__name__}: {inputs} → {result} on {device_name(job.device)}"]
    if job.kernel:
        lines.append(f"kernel={job.kernel!r}, as asked")
    if job.staged:
        lines.append(f"arrays are copied there, and the result to {device_name(job.home)}")
    if job.buffered:
        lines.append("the output cannot be written in place, so the result passes a temporary")
    lines += plan.describe()
    if isinstance(job.operation, Multiply) and job.kernel != VENDOR:
        steps = ["the bias"] * job.operation.has_bias + [*filter(None, [job.operation.activation])]
        lines += [f"the epilogue applies {' and '.join(steps)}"] if steps else []
    return "\n  ".join(lines)
