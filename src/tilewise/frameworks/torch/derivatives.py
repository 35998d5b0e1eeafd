"""The rules for gradients and tangents. They call tilewise, so they apply to any order.

A gradient's sum over broadcast axes joins the sum that forms it, and so is rounded only once.
The sums before an activation are never stored. ReLU's slope shows in the result, and for the other
activations the sums are computed again.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.autograd.forward_ad import _set_fwd_grad_enabled, unpack_dual

from tilewise.core.numpy_types import parse_dtype
from tilewise.core.problem import Term
from tilewise.frameworks.torch import operators, state
from tilewise.frameworks.torch.batching import vectorise
from tilewise.frameworks.torch.request import Request, unpack


def differentiable(
    request: Request, x: Any, y: Any = None, bias: Any = None, activation: Any = None
) -> Any:
    if state.is_transformed():
        return TransformedTilewise.apply(x, y, bias, activation, *request)
    if state.needs_gradient((x, y, bias)):
        return Tilewise.apply(x, y, bias, activation, *request)
    return _forward(x, y, bias, activation, *request)


def _forward(*inputs: Any) -> Any:
    compute: Any = operators.recorded if state.is_traced() else Request.run
    return compute(*unpack(inputs))


class Outline(NamedTuple):
    """What a tensor's gradient must match. Unlike the tensor, it holds no memory."""

    shape: Any
    dtype: Any
    device: Any

    @classmethod
    def of(cls, tensor: Any) -> "Outline":
        return cls(tensor.shape, tensor.dtype, tensor.device)

    def fit(self, tensor: Any) -> Any:
        real = tensor.is_complex() and not self.dtype.is_complex
        return (tensor.real if real else tensor).to(self.device, self.dtype)

    def compute(self, request: Request, *operands: Any) -> Any:
        """With the precision of the first call, and with its kernel if that applies."""
        dtype = self.dtype
        if any(each.is_complex() for each in operands):
            dtype = torch.promote_types(dtype, torch.complex64)
        request = request._replace(dtype=parse_dtype(dtype).name, insists=False)
        return self.fit(differentiable(request, *operands))


def _stretched_axes(shape: Any, stretched: Any) -> list[int]:
    padded = [1] * (len(stretched) - len(shape)) + list(shape)
    return [axis for axis, size in enumerate(stretched) if padded[axis] == 1 and size != 1]


def _summed_product(request: Request, target: Outline, left: Any, right: Any, batch: Any) -> Any:
    """`left @ right`, summed over the batch axes that the target lacks. They become part of k."""
    rank = len(batch) + 2
    if summed := _stretched_axes(target.shape[:-2], batch):
        kept = [axis for axis in range(rank - 2) if axis not in summed]
        left, right = (each[(None,) * (rank - each.ndim)] for each in (left, right))
        left = left.permute(*kept, -2, *summed, -1).flatten(len(kept) + 1)
        right = right.permute(*kept, *summed, -2, -1).flatten(len(kept), -2)
    return target.compute(request, left, right).reshape(target.shape)


def times_slope(
    ctx: Any, values: Any, saved: Sequence[Any], multiply: Callable[..., Any] = differentiable
) -> Any:
    """`saved` has a, b, and the result of a ReLU or else the bias."""
    if ctx.activation is None:
        return values
    if ctx.activation == "relu":
        return torch.ops.aten.threshold_backward(values, saved[2], 0)
    wide = "float64" if values.dtype is torch.float64 else "float32"
    sums = multiply(ctx.request._replace(dtype=wide), *saved)
    if ctx.activation == "silu":  # PyTorch's silu_backward has no derivative.
        gate = sums.sigmoid()
        scaled = values * (gate * (1 + sums * (1 - gate)))
    else:
        form = "tanh" if ctx.activation == "gelu_tanh" else "none"
        scaled = torch.ops.aten.gelu_backward(values.to(sums.dtype), sums, approximate=form)
    return scaled.to(values.dtype)


def summed_to(request: Request, like: Outline, grad: Any) -> Any:
    """Over the axes that an operand was broadcast along."""
    total = request._replace(function="sum", axes=_stretched_axes(like.shape, grad.shape))
    return (like.compute(total, grad) if total.axes else like.fit(grad)).reshape(like.shape)


def _product_gradients(ctx: Any, grad: Any, saved: Sequence[Any]) -> list[Any]:
    (a, b, _), (like_a, like_b, *like_bias) = saved, ctx.operands
    grad = times_slope(ctx, grad, saved)
    grad_a = grad_b = grad_bias = None
    if like_bias and ctx.needs_input_grad[2]:
        grad_bias = summed_to(ctx.request, like_bias[0], grad)
    if len(like_b.shape) == 1:
        grad, b = grad.unsqueeze(-1), None if b is None else b.unsqueeze(-1)
    if len(like_a.shape) == 1:
        grad, a = grad.unsqueeze(-2), None if a is None else a.unsqueeze(-2)
    if ctx.needs_input_grad[0]:
        grad_a = _summed_product(ctx.request, like_a, grad, b.mH, grad.shape[:-2])
    if ctx.needs_input_grad[1]:
        grad_b = _summed_product(ctx.request, like_b, a.mH, grad, grad.shape[:-2])
    return [grad_a, grad_b, grad_bias]


def _weighted_sum(request: Request, target: Outline, weights: Any, other: Any) -> Any:
    """`conj(weights) * other`, summed to the shape of `vecdot`'s operand that is not `other`."""
    axes = request.reduced_axes(len(target.shape))
    last = tuple(range(-len(axes), 0))
    weights = weights[(..., *[None] * len(axes))]
    other = other.movedim(request.reduced_axes(other.ndim), last)
    weights, other = (each.movedim(last, axes) for each in torch.broadcast_tensors(weights, other))
    summed = _stretched_axes(target.shape, other.shape)
    alike = weights.dtype == other.dtype == target.dtype and request.device is None
    if alike and not summed and not other.is_complex():
        return (weights * other).reshape(target.shape)  # The same values, four times as fast.
    request = request._replace(axes=summed, keepdims=False)
    return target.compute(request, weights, other).reshape(target.shape)


def _vecdot_gradients(ctx: Any, grad: Any, x: Any, y: Any) -> list[Any]:
    (like_x, like_y), request = ctx.operands, ctx.request
    if request.keepdims:
        grad = grad.squeeze(request.reduced_axes(grad.ndim))
    return [
        _weighted_sum(request, like_x, grad, y) if ctx.needs_input_grad[0] else None,
        _weighted_sum(request, like_y, grad.conj(), x) if ctx.needs_input_grad[1] else None,
    ]


def _contraction_gradient(ctx: Any, at: int, grad: Any, saved: Sequence[Any]) -> Any:
    whole, like = ctx.request.subscripts, ctx.operands[at]
    own = whole.of_gradient(at, operators.usual_shape(like.shape, unknown=2))
    others = [saved[1 - at].conj()] if len(ctx.operands) == 2 else []
    gradient = like.compute(ctx.request._replace(function=f"einsum:{own}"), grad, *others)
    places = (slice(None) if index in own.output else None for index in whole.inputs[at])
    return gradient[tuple(places)].expand(like.shape)


def _with_reduced_axes(request: Request, result: Any, rank: int) -> Any:
    for axis in () if request.keepdims else sorted(request.reduced_axes(rank), reverse=True):
        result = result.unsqueeze(axis)
    return result


def _direction(request: Request, x: Any, norm: Any) -> Any:
    """x over its norm, which cannot overflow. A zero norm gives zero, as in PyTorch."""
    norm = _with_reduced_axes(request, norm.real, x.ndim).to(x.device)
    return x / norm.masked_fill(norm == 0, torch.inf)


def _statistic_slope(ctx: Any, x: Any) -> Any:
    """Of each term, in float32 or wider. A NaN that is skipped has none.

    `x` is None for a mean that skips nothing, whose terms all have one slope.
    """
    request, like, operation = ctx.request, ctx.operands[0], ctx.request.statistic
    real = torch.promote_types(like.dtype, ctx.result.dtype).to_real()
    real = torch.promote_types(real, torch.float32)
    request = request._replace(keepdims=True, dtype=None)
    if operation.skip_nan:
        count = differentiable(request._replace(function="sum"), present := ~x.isnan())
    else:
        terms = math.prod([like.shape[axis] for axis in request.reduced_axes(len(like.shape))])
        count = torch.full((), terms, device=like.device)
    divisor = count.to(real) - operation.correction
    slope = 1 / divisor.masked_fill(divisor <= 0, torch.nan)
    if operation.term is Term.VARIANCE:
        mean = request._replace(function="nanmean" if operation.skip_nan else "mean")
        deviations = x.to(torch.promote_types(x.dtype, real))
        for _ in range(2):  # The second takes what the rounding of a large mean has left.
            deviations = deviations - differentiable(mean, deviations)
        if operation.skip_nan:
            deviations, slope = deviations.where(present, 0), slope.masked_fill(count == 0, 0)
        slope = deviations * (2 * slope)
    return slope.where(present, 0) if operation.skip_nan else slope


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    request, like_x, saved = ctx.request, ctx.operands[0], ctx.saved_tensors
    if grad._is_zerotensor():  # Such a tensor has no memory.
        grad = grad.clone()
    if request.function == "matmul":
        gradients = _product_gradients(ctx, grad, saved)
    elif request.function == "vecdot":
        gradients = _vecdot_gradients(ctx, grad, *saved[:2])
    elif request.function == "sum":
        grad = _with_reduced_axes(request, like_x.fit(grad), len(like_x.shape))
        gradients = [grad.expand(like_x.shape)]
    elif request.subscripts:
        wanted = enumerate(ctx.needs_input_grad[: len(ctx.operands)])
        gradients = [_contraction_gradient(ctx, at, grad, saved) if w else None for at, w in wanted]
    elif statistic := request.statistic:
        slope = _statistic_slope(ctx, saved[0])
        grad = grad.real if statistic.term is Term.VARIANCE else grad
        grad = _with_reduced_axes(request, grad, len(like_x.shape))
        grad = grad.to(like_x.device, torch.promote_types(grad.dtype, slope.dtype))
        gradients = [like_x.fit(grad * slope).expand(like_x.shape)]
    else:
        x, _, norm = saved
        grad = _with_reduced_axes(request, grad.real, x.ndim).to(x.device)
        gradient = x * (2 * grad) if norm is None else _direction(request, x, norm) * grad
        gradients = [like_x.fit(gradient)]
    return *gradients, *[None] * (ctx.input_count - len(gradients))


def _is_linear(request: Request) -> bool:
    """Whether a function of one operand is linear in it."""
    return request.function in ("sum", "mean") or request.subscripts is not None


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Only what the gradients read, so that all else may be freed or changed in place."""
    request, x, y, bias, ctx.activation = unpack(inputs)
    ctx.request = request
    ctx.operands = [Outline.of(operand) for operand in (x, y, bias) if operand is not None]
    ctx.result, ctx.input_count = Outline.of(output), len(inputs)
    if y is None:
        is_linear, is_norm = _is_linear(request), request.function == "norm"
        saved = None if is_linear else x, None, output if is_norm else None
    elif ctx.activation in (None, "relu"):
        wants_x, wants_y = ctx.needs_input_grad[:2] if not state.is_transformed() else (True, True)
        saved = x if wants_y else None, y if wants_x else None, output if ctx.activation else None
    else:
        saved = x, y, bias
    ctx.save_for_backward(*saved)
    ctx.save_for_forward(*saved)


def _nested_tangent(ctx: Any, *tangents: Any) -> Any:
    """PyTorch turns forward mode off here, which would drop the tangents of an outer `jvp`."""
    if not torch._C._are_functorch_transforms_active():  # Only those nest.
        return _tangent(ctx, ctx.saved_tensors, *tangents[:3])
    with _set_fwd_grad_enabled(True):
        saved = [None if each is None else unpack_dual(each).primal for each in ctx.saved_tensors]
        return _tangent(ctx, saved, *tangents[:3])


def _tangent(ctx: Any, saved: Sequence[Any], dx: Any, dy: Any, dbias: Any) -> Any:
    request, (x, y, norm) = ctx.request, saved
    if len(ctx.operands) == 1 and _is_linear(request):
        return differentiable(request, dx)
    if request.function == "nanmean":
        return differentiable(request, dx.masked_fill(x.isnan(), torch.nan))
    if len(ctx.operands) > 1:
        pairs = [pair for pair in ((dx, y), (x, dy)) if all(each is not None for each in pair)]
        parts = [ctx.result.compute(request, *pair) for pair in pairs]
        if dbias is not None:
            parts.append(ctx.result.fit(dbias).expand(ctx.result.shape).clone())
        return times_slope(ctx, sum(parts[1:], parts[0]), saved)
    if request.statistic:
        slope = _statistic_slope(ctx, x)
    else:
        slope = 2 * x if norm is None else _direction(request, x, norm)
    axes = request.reduced_axes(x.ndim)
    real = ctx.result._replace(dtype=ctx.result.dtype.to_real())
    return ctx.result.fit(real.compute(request._replace(function="vecdot", axes=axes), slope, dx))


class Tilewise(torch.autograd.Function):  # type: ignore[misc]
    """Without a `setup_context`, which would make `apply` inspect a signature on every call."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        output = _forward(*inputs)
        _save(ctx, inputs, output)
        return output

    backward = staticmethod(_backward)


class TransformedTilewise(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(_forward)
    setup_context = staticmethod(_save)
    backward = staticmethod(_backward)
    jvp = staticmethod(_nested_tangent)
    vmap = staticmethod(partial(vectorise, differentiable))


for operator in (operators.compute, operators.fused):
    operator.register_autograd(_backward, setup_context=_save)
    operator.register_vmap(partial(vectorise, operators.recorded))
