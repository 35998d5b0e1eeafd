"""The public functions, for tensors that PyTorch must know about: autograd's and the compiler's.

Dynamo traces this file, and stops at the operators of operators.py.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy import generic, ndarray

from tilewise.core.numpy_types import parse_dtype
from tilewise.frameworks.torch import contractions, conversions, layers, modular, operators, state
from tilewise.frameworks.torch.adapter import NO_GRADIENT
from tilewise.frameworks.torch.derivatives import differentiable
from tilewise.frameworks.torch.request import Request
from tilewise.ops.call import Call
from tilewise.ops.options import check_activation, parse_axes, parse_correction
from tilewise.ops.quantized import Coded, Parts, unwrap
from tilewise.ops.registry import common_framework, package_of
from tilewise.ops.subscripts import check_subscripts

must_record = state.must_record


def matmul(a: Any, b: Any, out: Any, *options: Any) -> Any:
    *common, bias, activation, modulus = options
    request = _request("matmul", None, False, *common)
    if modulus is not None:
        return _modular(request, a, b, bias, activation, modulus, out)
    if isinstance(a, Coded) or isinstance(b, Coded):
        return _layer(request, a, b, bias, None, activation, out)
    operands = [a, b] if bias is None else [a, b, bias]
    return _compute(request, operands, out, check_activation(activation))


def grouped_matmul(a: Any, b: Any, ends: Any, out: Any, *options: Any) -> Any:
    dtype, precision, device, bias, activation = options
    _refuse_other_arrays([ends, *unwrap(a, b)[:2]])
    request = _request("grouped_matmul", None, False, dtype, precision, device, None)
    return _layer(request, a, b, bias, ends, activation, out)


def einsum(subscripts: Any, operands: Sequence[Any], *options: Any) -> Any:
    if not isinstance(subscripts, str):
        check_subscripts(subscripts, len(operands))
    return _contract(subscripts, operands, *options)


def tensordot(a: Any, b: Any, axes: Any, *options: Any) -> Any:
    return _contract(axes, (a, b), *options)


def quantize(x: Any, format: str, block: Any, device: Any) -> Parts:
    _refuse_transforms("quantize")
    _refuse_other_arrays([x])
    return conversions.quantize(x, format, block, None if device is None else str(device))


def dequantize(x: Coded, dtype: str) -> Any:
    return conversions.dequantize(x, dtype)


def sum(x: Any, axis: Any, keepdims: bool, out: Any, *options: Any) -> Any:
    return _compute(_request("sum", axis, keepdims, *options), [x], out)


def vecdot(x: Any, y: Any, axis: Any, keepdims: bool, out: Any, *options: Any) -> Any:
    return _compute(_request("vecdot", axis, keepdims, *options), [x, y], out)


def norm(x: Any, axis: Any, squared: bool, keepdims: bool, out: Any, *options: Any) -> Any:
    function = "squared_norm" if squared else "norm"
    return _compute(_request(function, axis, keepdims, *options), [x], out)


def mean(x: Any, axis: Any, skip_nan: bool, keepdims: bool, out: Any, *options: Any) -> Any:
    function, common = "nanmean" if skip_nan else "mean", (*options, None)
    return _compute(_request(function, axis, keepdims, *common), [x], out)


def var(x: Any, axis: Any, correction: float, skip_nan: bool, keepdims: bool, *options: Any) -> Any:
    out, *common = *options, None
    function = f"{'nanvar' if skip_nan else 'var'}:{parse_correction(correction)}"
    return _compute(_request(function, axis, keepdims, *common), [x], out)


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


def _refuse_transforms(subject: str) -> None:
    if state.is_transformed():
        raise TypeError(f"{subject} does not work under vmap, forward mode or torch.func")


def _refuse_float8_gradients(arrays: Sequence[Any]) -> None:
    for array in arrays:
        if array.dtype in state.FLOAT8_TYPES and state.needs_gradient([array]):
            raise TypeError(f"a tensor of {array.dtype} gets no gradient; pass tensor.detach()")


def _layer(
    request: Request, a: Any, b: Any, bias: Any, ends: Any, activation: Any, out: Any
) -> Any:
    _refuse_transforms("a product with a Quantized" if ends is None else "grouped_matmul")
    arrays = [each for each in (*unwrap(a, b)[:2], bias, out) if each is not None]
    _refuse_other_arrays(arrays)
    if out is not None and state.needs_gradient(arrays):
        raise ValueError(NO_GRADIENT)
    _refuse_float8_gradients(arrays)
    return layers.multiply(request, a, b, bias, ends, check_activation(activation), out)


def _modular(
    request: Request, a: Any, b: Any, bias: Any, activation: Any, modulus: Any, out: Any
) -> Any:
    if isinstance(a, Coded) or isinstance(b, Coded):
        raise TypeError("a modulus is for integer operands, not a Quantized")
    _refuse_other_arrays([each for each in (a, b, bias, out) if each is not None])
    return modular.multiply(request, a, b, bias, check_activation(activation), modulus, out)


def _contract(spelling: Any, operands: Sequence[Any], out: Any, *options: Any) -> Any:
    arrays = [*operands] if out is None else [*operands, out]
    _refuse_other_arrays(arrays)
    _refuse_float8_gradients(operands)
    _refuse_compiled_transforms()
    request = _request("einsum", None, False, *(*options, None))
    if out is None:
        return contractions.contract(request, spelling, operands)
    if state.needs_gradient(arrays):
        raise ValueError(NO_GRADIENT)
    if request.dtype not in (None, held := parse_dtype(out.dtype).name):
        raise TypeError(f"dtype={request.dtype} contradicts out, which holds {held}")
    result = contractions.contract(request._replace(dtype=held), spelling, operands)
    if result.shape != out.shape:
        raise ValueError(f"the result has shape {result.shape}, but out has shape {out.shape}")
    return out.copy_(result)


def _refuse_compiled_transforms() -> None:
    if torch.compiler.is_dynamo_compiling() and not state.suits_an_operator():
        raise TypeError("tilewise cannot be compiled under forward mode or torch.func.grad")


def _compute(request: Request, operands: list[Any], out: Any, activation: Any = None) -> Any:
    if out is not None:
        return _write(request, operands, out, activation=activation)
    _refuse_other_arrays(operands)
    _refuse_float8_gradients(operands)
    x, y, bias = (*operands, None, None)[:3]
    if not torch.compiler.is_dynamo_compiling():
        return differentiable(request, x, y, bias, activation)
    _refuse_compiled_transforms()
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
