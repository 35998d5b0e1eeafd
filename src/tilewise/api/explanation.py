"""`explain`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from tilewise.api import contractions, products, quantization, reductions, statistics, updates
from tilewise.api.handover import integration_for
from tilewise.api.vendor import VENDOR
from tilewise.core.problem import Role
from tilewise.core.view import Layout, View, device_name
from tilewise.ops import preparation
from tilewise.ops.call import Call
from tilewise.ops.contractions import step_operation
from tilewise.ops.conversions import Convert
from tilewise.ops.grouped import GroupedMultiply
from tilewise.ops.job import Job
from tilewise.ops.options import check_precision
from tilewise.ops.paths import Step, follow
from tilewise.ops.products import Multiply
from tilewise.ops.quantized import prepare_codes, prepare_scales
from tilewise.ops.scheme import Scheme
from tilewise.ops.subscripts import for_people


def _prepare_quantize(precision: Any, **arguments: Any) -> Call:
    if precision is not None:
        check_precision(precision)
    return prepare_scales(**arguments)


_PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    products.matmul: preparation.prepare_matmul,
    products.grouped_matmul: preparation.prepare_grouped_matmul,
    products.gemm: preparation.prepare_gemm,
    contractions.tensordot: preparation.prepare_tensordot,
    reductions.sum: preparation.prepare_sum,
    reductions.vecdot: preparation.prepare_vecdot,
    reductions.norm: preparation.prepare_norm,
    statistics.mean: preparation.prepare_mean,
    statistics.var: preparation.prepare_var,
    updates.axpy: preparation.prepare_axpy,
    quantization.quantize: _prepare_quantize,
}


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Say what `function(*args, **kwargs)` would run, and why, without running it.

    The text is for people, and may change between releases.
    """
    explained = *_PREPARERS, contractions.einsum
    if not callable(function) or not any(function is known for known in explained):
        names = ", ".join(f"tilewise.{known.__name__}" for known in explained)
        raise TypeError(f"explain takes one of {names}, not {function!r}")
    arguments = inspect.signature(function).bind(*args, **kwargs)
    arguments.apply_defaults()
    if function is contractions.einsum:
        return _explain_einsum(**arguments.arguments)
    return _in_lines(function.__name__, _rehearsed(_PREPARERS[function], arguments.arguments))


def _rehearsed(prepare: Callable[..., Call], arguments: dict[str, Any]) -> Call:
    # An integration whose arrays may have no memory yet stands something in for them.
    if rehearse := getattr(integration_for(*arguments.values()), "rehearse", None):
        prepare = partial(rehearse, prepare)
    return prepare(**arguments)


def _explain_einsum(subscripts: str, operands: Sequence[Any], **options: Any) -> str:
    """Each step in turn."""
    calls: list[tuple[str, Call]] = []

    def prepare(out: Any, dtype: Any, precision: Any, device: Any, **arrays: Any) -> Call:
        given = list(arrays.values())
        whole, steps = preparation.prepare_steps(subscripts, given, out, dtype, precision, device)

        def take(step: Step, views: Sequence[View]) -> View:
            operation = step_operation(step.subscripts, step.dtype.name, precision)
            target = whole.out if step is steps[-1] else None
            call = whole._replace(operation=operation, operands=views, out=target)
            calls.append((f"einsum {for_people(step.subscripts)}", call))
            job, _ = call.planned()
            return View(0, job.result._replace(device=job.home), None)

        follow(steps, whole.operands, take)
        return calls[-1][1]

    _rehearsed(prepare, {**{str(at): array for at, array in enumerate(operands)}, **options})
    return "\n".join(_in_lines(*each) for each in calls)


def _in_lines(title: str, call: Call) -> str:
    job, plan = call.planned()
    operation, steps = job.operation, plan.describe()
    product = operation.product if isinstance(operation, GroupedMultiply) else operation
    result = f"{job.result.dtype} {job.result.shape}"
    if isinstance(operation, Convert):
        scales = View(0, job.result._replace(device=job.home), None)
        encoding, second = prepare_codes(call, scales).planned()
        result = _in_words(encoding.result, operation.scheme)
        steps = ["first the scales:", *steps, "then the codes:", *second.describe()]

    inputs = _operands_in_words(job, product.schemes if isinstance(product, Multiply) else ())
    lines = [f"{title}: {inputs} → {result} on {device_name(job.device)}"]
    if job.kernel:
        lines.append(f"kernel={job.kernel!r}, as asked")
    if job.staged:
        lines.append(f"arrays are copied there, and the result to {device_name(job.home)}")
    if job.buffered:
        lines.append("the output cannot be written in place, so the result passes a temporary")
    lines += steps
    if isinstance(product, Multiply) and job.kernel != VENDOR:
        fused = ["the bias"] * product.has_bias + [*filter(None, [product.activation])]
        lines += [f"the epilogue applies {' and '.join(fused)}"] if fused else []
    return "\n  ".join(lines)


def _operands_in_words(job: Job, schemes: Sequence[Scheme | None]) -> str:
    operands = zip_longest(job.operation.roles, job.operands, schemes)
    scales = Role.A_SCALES, Role.B_SCALES
    return ", ".join(_in_words(layout, own) for role, layout, own in operands if role not in scales)


def _in_words(layout: Layout, scheme: Scheme | None) -> str:
    if scheme is None:
        return f"{layout.encoding} {layout.shape}"
    return f"{scheme.format} {scheme.values(layout).shape} in blocks of {scheme.callers_block}"
