"""Products that have groups or a Quantized operand: their operators and their gradients.

A Request's function is here "matmul", "grouped_matmul", or CUTS_K.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch._C import DisableTorchFunction

from tilewise.core.numpy_types import parse_dtype
from tilewise.frameworks.torch import state
from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.conversions import dequantize, flatten, home_of, unflatten
from tilewise.frameworks.torch.derivatives import Outline, summed_to, times_slope
from tilewise.frameworks.torch.operators import product_shape, stand_in
from tilewise.frameworks.torch.request import SCHEMA, Request
from tilewise.ops.preparation import prepare_grouped_matmul, prepare_matmul
from tilewise.ops.products import matmul_operation
from tilewise.ops.quantized import Coded, unwrap

CUTS_K = "grouped_along_k"
"""Its result g is a[:, group g] @ b[group g]."""


def multiply(
    request: Request,
    a: Any,
    b: Any,
    bias: Any = None,
    ends: Any = None,
    activation: Any = None,
    out: Any = None,
) -> Any:
    if not (state.is_traced() or state.needs_gradient((a, b, bias))):
        return _run(request, a, b, bias, ends, activation, out)
    inputs = *flatten(a), *flatten(b), bias, ends, activation, *request
    if out is None:
        return _layer(*inputs)
    _write_layer(out, *inputs)
    return out


def _unpack(inputs: Sequence[Any]) -> tuple[Request, Any, Any, Any, Any, Any]:
    """The Request, a, b, the bias, the ends and the activation."""
    bias, ends, activation = inputs[6:9]
    a, b = unflatten(*inputs[:3]), unflatten(*inputs[3:6])
    return Request(*inputs[9:]), a, b, bias, ends, activation


def _run(request: Request, a: Any, b: Any, bias: Any, ends: Any, activation: Any, out: Any) -> Any:
    options = out, request.dtype, None, request.device
    with request.defaults(), DisableTorchFunction(), torch.no_grad():
        if request.function == "matmul":
            call = prepare_matmul(a, b, *options, None, bias, activation)
        else:
            cuts_k = request.function == CUTS_K
            call = prepare_grouped_matmul(a, b, ends, *options, bias, activation, cuts_k)
        result = call.run()
    return result if out is None else out


def _compute(*inputs: Any) -> Any:
    return _run(*_unpack(inputs), None)


def _write(out: Any, *inputs: Any) -> None:
    _run(*_unpack(inputs), out)


def _predict(*inputs: Any) -> Any:
    request, a, b, bias, ends, activation = _unpack(inputs)
    *tensors, _, schemes = unwrap(a, b)
    tensors += [] if bias is None else [bias]
    options = request.dtype, request.precision, None, activation, bias is not None
    stand_ins = [stand_in(each, 0) for each in tensors]
    dtype = matmul_operation(*options, *schemes).result_type(stand_ins, None, FRAMEWORK)
    shape = product_shape(a, b) if ends is None else [*a.shape[:1], *b.shape[-1:]]
    shape = [*ends.shape, *shape] if request.function == CUTS_K else shape
    home = home_of(tensors if ends is None else [*tensors, ends], request.device)
    return tensors[0].new_empty(shape, dtype=getattr(torch, dtype.name), device=home)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Only what the gradients read, as in derivatives.py."""
    ctx.request, _, _, bias, ends, ctx.activation = _unpack(inputs)
    a, a_scales, ctx.a_scheme, b, b_scales, ctx.b_scheme = inputs[:6]
    ctx.operands = [None if each is None else Outline.of(each) for each in (a, b, bias)]
    if ctx.activation in (None, "relu"):
        if ctx.a_scheme is None and not ctx.needs_input_grad[3]:
            a = None
        if ctx.b_scheme is None and not ctx.needs_input_grad[0]:
            b = None
        bias = output if ctx.activation else None
    ctx.save_for_backward(a, a_scales, b, b_scales, bias, ends)


def _adjoint(operand: Any) -> Any:
    return operand.mT if isinstance(operand, Coded) else operand.mH


def _in_type(request: Request, like: Outline, grad: Any, is_summed: bool = False) -> Request:
    """For a gradient. One that is yet to be summed over broadcast axes must stay unrounded."""
    least = torch.complex64 if grad.is_complex() else torch.float32 if is_summed else like.dtype
    return request._replace(dtype=parse_dtype(torch.promote_types(like.dtype, least)).name)


def _matmul_gradient(request: Request, like: Outline, a: Any, b: Any, grad: Any) -> Any:
    """The gradient of the plain operand, where the other is a Quantized."""
    is_a, is_vector = isinstance(b, Coded), len(like.shape) == 1
    axis = -2 if is_a else -1
    grad = grad.unsqueeze(axis) if is_vector else grad
    request = _in_type(request, like, grad, is_summed=grad.shape[:-2] != like.shape[:-2])
    each = multiply(request, grad, b.mT) if is_a else multiply(request, a.mT, grad)
    return summed_to(request, like, each.squeeze(axis) if is_vector else each)


def _grouped_gradient(
    request: Request, like: Outline, a: Any, b: Any, grad: Any, ends: Any, is_a: bool
) -> Any:
    typed = _in_type(request, like, grad)
    by_rows = partial(multiply, typed._replace(function="grouped_matmul"), ends=ends)
    if request.function == CUTS_K:
        return like.fit(by_rows(b, grad.mH).mH if is_a else by_rows(a.mH, grad))
    if is_a:
        return like.fit(by_rows(grad, _adjoint(b)))
    a = dequantize(a, "float32") if isinstance(a, Coded) else a
    return like.fit(multiply(typed._replace(function=CUTS_K), a.mH, grad, ends=ends))


def _bias_gradient(request: Request, like: Outline, grad: Any, ends: Any) -> Any:
    if ends is not None:
        by_group = _in_type(request, like, grad, is_summed=True)._replace(function=CUTS_K)
        grad = multiply(by_group, grad.new_ones(1, grad.shape[0]), grad, ends=ends)[:, 0]
    return summed_to(request, like, grad)


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    request, (a, a_scales, b, b_scales, third, ends) = ctx.request, ctx.saved_tensors
    a, b = unflatten(a, a_scales, ctx.a_scheme), unflatten(b, b_scales, ctx.b_scheme)
    if grad._is_zerotensor():  # Such a tensor has no memory.
        grad = grad.clone()
    grad = times_slope(ctx, grad, (a, b, third), partial(multiply, ends=ends))
    gradients = [None] * (9 + len(request))
    for at, like in zip((0, 3), ctx.operands, strict=False):
        if ctx.needs_input_grad[at] and ends is None:
            gradients[at] = _matmul_gradient(request, like, a, b, grad)
        elif ctx.needs_input_grad[at]:
            gradients[at] = _grouped_gradient(request, like, a, b, grad, ends, is_a=at == 0)
    if ctx.needs_input_grad[6]:
        gradients[6] = _bias_gradient(request, ctx.operands[2], grad, ends)
    return tuple(gradients)


_ARGUMENTS = (
    "Tensor a, Tensor? a_scales, int[]? a_scheme, Tensor b, Tensor? b_scales, int[]? b_scheme, "
    f"Tensor? bias, Tensor? ends, str? activation, {SCHEMA}"
)

_layer = torch.library.custom_op(
    "tilewise::layer", _compute, mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor"
)
_layer.register_fake(_predict)
_layer.register_autograd(_backward, setup_context=_save)

_write_layer = torch.library.custom_op(
    "tilewise::write_layer",
    _write,
    mutates_args=["out"],
    schema=f"(Tensor(a!) out, {_ARGUMENTS}) -> ()",
)
