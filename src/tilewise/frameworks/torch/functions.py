"""The public functions, for tensors that PyTorch must know about: autograd's and the compiler's.

Dynamo traces this file, and stops at the operators of operators.py.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy import generic, ndarray

from tilewise.core.numpy_types import parse_dtype
from tilewise.frameworks.torch import operators, state
from tilewise.frameworks.torch.adapter import NO_GRADIENT
from tilewise.frameworks.torch.derivatives import differentiable
from tilewise.frameworks.torch.request import Request
from tilewise.ops.call import Call
from tilewise.ops.options import check_activation, parse_axes
from tilewise.ops.registry import common_framework, package_of

must_record = state.must_record


def matmul(a: Any, b: Any, out: Any, *options: Any) -> Any:
    *common, bias, activation = options
    request = _request("matmul", None, False, *common)
    operands = [a, b] if bias is None else [a, b, bias]
    return _compute(request, operands, out, check_activation(activation))


def sum(x: Any, axis: Any, keepdims: bool, out: Any, *options: Any) -> Any:
    return _compute(_request("sum", axis, keepdims, *options), [x], out)


def vecdot(x: Any, y: Any, axis: Any, keepdims: bool, out: Any, *options: Any) -> Any:
    return _compute(_request("vecdot", axis, keepdims, *options), [x, y], out)


def norm(x: Any, axis: Any, squared: bool, keepdims: bool, out: Any, *options: Any) -> Any:
    function = "squared_norm" if squared else "norm"
    return _compute(_request(function, axis, keepdims, *options), [x], out)


def gemm(a: Any, b: Any, c: Any, alpha: complex, beta: complex, *options: Any) -> Any:
    return _write(_request("gemm", None, False, None, *options), [a, b], c, alpha, beta)


def axpy(alpha: complex, x: Any, y: Any, device: Any) -> Any:
    return _write(_request("axpy", None, False, None, None, device, None), [x], y, alpha)


def rehearse(prepare: Callable[..., Call], **arguments: Any) -> Call:
    """For `explain`, which describes the forward pass."""
    with torch.no_grad():
        return prepare(**arguments)


def _request(
    function: str, axis: Any, keepdims: bool, dtype: Any, precision: Any, device: Any, kernel: Any
) -> Request:
    """The defaults are read now, so that they reach a backward pass that runs after their block."""
    default_precision, default_kernel, _ = state.choice
    return Request(
        function,
        parse_axes(axis),
        bool(keepdims),
        None if dtype is None else parse_dtype(dtype).name,
        None if device is None else str(device),
        default_precision if precision is None else precision,
        default_kernel if kernel is None else kernel,
        kernel is not None,
    )


def _is_bare_tensor(array_type: type) -> bool:
    try:
        return package_of(array_type) == "torch"
    except TypeError:
        return False


# What `torch.compiler.assume_constant_result` does, less the seconds that importing Dynamo takes.
_is_bare_tensor._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _refuse_other_arrays(arrays: Sequence[Any]) -> None:
    """Before an operator sees them, since a subclass could hand it the bare numbers."""
    for array in arrays:
        if type(array) not in state.PLAIN_CLASSES and not _is_bare_tensor(type(array)):
            common_framework(*map(type, arrays))


def _compute(request: Request, operands: list[Any], out: Any, activation: Any = None) -> Any:
    if out is not None:
        return _write(request, operands, out, activation=activation)
    _refuse_other_arrays(operands)
    x, y, bias = (*operands, None, None)[:3]
    if not torch.compiler.is_dynamo_compiling():
        return differentiable(request, x, y, bias, activation)
    if not state.suits_an_operator():
        raise TypeError("tilewise cannot be compiled under forward mode or torch.func.grad")
    return operators.recorded(request, x, y, bias, activation)


def _write(
    request: Request,
    operands: list[Any],
    out: Any,
    alpha: complex = 1,
    beta: complex = 0,
    activation: Any = None,
) -> Any:
    _refuse_other_arrays([*operands, out])
    if state.needs_gradient([*operands, out]):
        raise ValueError(NO_GRADIENT)
    x, y, bias = (*operands, None, None)[:3]
    if not state.is_traced():
        request.run(x, y, bias, activation, out, (alpha, beta))
    elif bias is None and activation is None:
        operators.write(x, y, out, _number(alpha), _number(beta), *request)
    else:
        operators.write_fused(x, y, bias, activation, out, *request)
    return out


def _number(scalar: Any) -> Any:
    """Dynamo sees a NumPy number as an array."""
    return scalar.item() if isinstance(scalar, (ndarray, generic)) else scalar
