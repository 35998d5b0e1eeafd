"""`explain`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from tilewise.api import products, quantization, reductions, statistics, updates
from tilewise.api.handover import integration_for
from tilewise.api.vendor import VENDOR
from tilewise.core.problem import Role
from tilewise.core.view import Layout, View, device_name
from tilewise.ops import preparation
from tilewise.ops.call import Call
from tilewise.ops.conversions import Convert
from tilewise.ops.grouped import GroupedMultiply
from tilewise.ops.job import Job
from tilewise.ops.options import check_precision
from tilewise.ops.products import Multiply
from tilewise.ops.quantized import prepare_codes, prepare_scales
from tilewise.ops.scheme import Scheme


def _prepare_quantize(precision: Any, **arguments: Any) -> Call:
    if precision is not None:
        check_precision(precision)
    return prepare_scales(**arguments)


_PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    products.matmul: preparation.prepare_matmul,
    products.grouped_matmul: preparation.prepare_grouped_matmul,
    products.gemm: preparation.prepare_gemm,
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
    if not callable(function) or function not in _PREPARERS:
        names = ", ".join(f"tilewise.{known.__name__}" for known in _PREPARERS)
        raise TypeError(f"explain takes one of {names}, not {function!r}")
    arguments = inspect.signature(function).bind(*args, **kwargs)
    arguments.apply_defaults()
    prepare = _PREPARERS[function]
    # An integration whose arrays may have no memory yet stands something in for them.
    if rehearse := getattr(integration_for(*arguments.arguments.values()), "rehearse", None):
        prepare = partial(rehearse, prepare)
    call = prepare(**arguments.arguments)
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
    lines = [f"{function.__name__}: {inputs} → {result} on {device_name(job.device)}"]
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
