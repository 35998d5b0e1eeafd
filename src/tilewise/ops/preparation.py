"""From the arguments of each public function, by position, to its Call."""

from collections.abc import Sequence
from typing import Any

from tilewise.core.activation import Activation
from tilewise.core.caching import recent
from tilewise.core.problem import Precision
from tilewise.core.view import Layout
from tilewise.ops.call import Call
from tilewise.ops.contractions import Contract, step_operation, tensordot_operation
from tilewise.ops.framework import Framework
from tilewise.ops.grouped import grouped_operation
from tilewise.ops.job import choose_devices
from tilewise.ops.operation import Operation
from tilewise.ops.options import parse_scalar
from tilewise.ops.paths import Step, steps_of
from tilewise.ops.products import gemm_operation, matmul_operation
from tilewise.ops.quantized import unwrap
from tilewise.ops.reductions import (
    mean_operation,
    norm_operation,
    sum_operation,
    var_operation,
    vecdot_operation,
)
from tilewise.ops.registry import common_framework
from tilewise.ops.subscripts import check_subscripts
from tilewise.ops.updates import Axpy

# fmt: off


def prepare(operation: Operation, arrays: tuple[Any, ...], out: Any, device: Any) -> Call:
    if out is None:
        framework, target = common_framework(*map(type, arrays)), None
    else:
        framework = common_framework(*map(type, arrays), type(out))
        target = framework.output(out, "out")
    return Call(operation, framework, tuple(map(framework.operand, arrays)), target, device)


def prepare_matmul(
    a: Any, b: Any, out: Any,
    dtype: Any, precision: Precision | None, device: Any, kernel: str | None,
    bias: Any = None, activation: Activation | None = None, modulus: int | None = None,
) -> Call:
    a, b, scales, (of_a, of_b) = unwrap(a, b)
    biases = [] if bias is None else [bias]
    operation = matmul_operation(
        dtype, precision, kernel, activation, bool(biases), of_a, of_b, modulus=modulus
    )
    return prepare(operation, (a, b, *biases, *scales), out, device)


def prepare_grouped_matmul(
    a: Any, b: Any, ends: Any, out: Any,
    dtype: Any, precision: Precision | None, device: Any,
    bias: Any = None, activation: Activation | None = None, cuts_k: bool = False,
) -> Call:
    a, b, scales, (of_a, of_b) = unwrap(a, b)
    biases = [] if bias is None else [bias]
    operation = grouped_operation(dtype, precision, activation, bool(biases), of_a, of_b, cuts_k)
    return prepare(operation, (a, b, ends, *biases, *scales), out, device)


def prepare_tensordot(
    a: Any, b: Any, axes: Any, out: Any, dtype: Any, precision: Precision | None, device: Any
) -> Call:
    return prepare(tensordot_operation(axes, dtype, precision), (a, b), out, device)


def prepare_steps(
    subscripts: Any, operands: Sequence[Any], out: Any,
    dtype: Any, precision: Precision | None, device: Any,
) -> tuple[Call, tuple[Step, ...]]:
    """For an `einsum`, checked as a whole. The Call has all its arrays, and cannot run."""
    operation = step_operation(check_subscripts(subscripts, len(operands)), dtype, precision)
    call = prepare(operation, tuple(operands), out, device)
    layouts = (view.layout for view in call.operands)
    form = operation, call.framework, None if device is None else str(device)
    return call, checked_steps(*form, call.out and call.out.layout, *layouts)


@recent
def checked_steps(
    operation: Contract, framework: Framework, device: Any, out: Layout | None, *operands: Layout
) -> tuple[Step, ...]:
    _, result = operation.check(operands, out, framework)
    choose_devices(operands, out, device)
    shapes, types = zip(*((layout.shape, layout.dtype) for layout in operands), strict=True)
    return steps_of(str(operation.spelling), shapes, types, result, operation.choice.precision)


def prepare_sum(
    x: Any, axis: Any, keepdims: bool, out: Any,
    dtype: Any, precision: Precision | None, device: Any, kernel: str | None,
) -> Call:
    return prepare(sum_operation(axis, keepdims, dtype, precision, kernel), (x,), out, device)


def prepare_vecdot(
    x: Any, y: Any, axis: Any, keepdims: bool, out: Any,
    dtype: Any, precision: Precision | None, device: Any, kernel: str | None,
) -> Call:
    return prepare(vecdot_operation(axis, keepdims, dtype, precision, kernel), (x, y), out, device)


def prepare_norm(
    x: Any, axis: Any, squared: bool, keepdims: bool, out: Any,
    dtype: Any, precision: Precision | None, device: Any, kernel: str | None,
) -> Call:
    operation = norm_operation(squared, axis, keepdims, dtype, precision, kernel)
    return prepare(operation, (x,), out, device)


def prepare_mean(
    x: Any, axis: Any, skip_nan: bool, keepdims: bool, out: Any,
    dtype: Any, precision: Precision | None, device: Any,
) -> Call:
    return prepare(mean_operation(skip_nan, axis, keepdims, dtype, precision), (x,), out, device)


def prepare_var(
    x: Any, axis: Any, correction: float, skip_nan: bool, keepdims: bool, out: Any,
    dtype: Any, precision: Precision | None, device: Any,
) -> Call:
    operation = var_operation(correction, skip_nan, axis, keepdims, dtype, precision)
    return prepare(operation, (x,), out, device)


def prepare_gemm(
    a: Any, b: Any, c: Any, alpha: complex, beta: complex,
    precision: Precision | None, device: Any, kernel: str | None,
) -> Call:
    framework = common_framework(type(a), type(b), type(c))
    operands = framework.operand(a), framework.operand(b)
    target = framework.output(c, "c")
    dtype = target.layout.dtype
    scalars = parse_scalar("alpha", alpha, dtype), parse_scalar("beta", beta, dtype)
    operation = gemm_operation(scalars[0] != 0, scalars[1] != 0, precision, kernel)
    return Call(operation, framework, operands, target, device, scalars)


def prepare_axpy(alpha: complex, x: Any, y: Any, device: Any) -> Call:
    framework = common_framework(type(x), type(y))
    operands = (framework.operand(x),)
    target = framework.output(y, "y")
    scalar = parse_scalar("alpha", alpha, target.layout.dtype)
    return Call(Axpy(scalar != 0), framework, operands, target, device, (scalar,))
