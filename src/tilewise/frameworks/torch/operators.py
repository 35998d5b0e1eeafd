"""The operators that stand for tilewise in a traced graph. Eager calls do not pass here."""

from typing import Any

import torch

from tilewise.core.numpy_types import parse_dtype
from tilewise.core.view import Layout, device_name
from tilewise.frameworks.torch.adapter import FRAMEWORK, device_number
from tilewise.frameworks.torch.request import SCHEMA, Request, unpack
from tilewise.ops.job import make_job
from tilewise.ops.subscripts import Subscripts


def _compute(*inputs: Any) -> Any:
    with torch.no_grad():
        return Request.run(*unpack(inputs))


def _write(x: Any, y: Any, out: Any, alpha: complex, beta: complex, *fields: Any) -> None:
    with torch.no_grad():
        Request(*fields).run(x, y, out=out, scalars=(alpha, beta))


def _write_fused(a: Any, b: Any, bias: Any, activation: Any, out: Any, *fields: Any) -> None:
    with torch.no_grad():
        Request(*fields).run(a, b, bias, activation, out)


def stand_in(tensor: Any, rank: int) -> Layout:
    """A layout whose sizes are all one, as the real ones may be symbols.

    It is enough to find a result's type and device.
    """
    shape, dtype = (1,) * rank, parse_dtype(tensor.dtype)
    return Layout.dense(shape, dtype, device_number(tensor.device))


def usual_shape(shape: Any, unknown: int) -> tuple[int, ...]:
    """The shape with each symbol's present value, or `unknown` if that depends on the data."""
    hints = (size if isinstance(size, int) else size.node.hint for size in shape)
    return tuple(unknown if hint is None else hint for hint in hints)


def product_shape(a: Any, b: Any) -> list[Any]:
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return [*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns]


def _reduction_shape(request: Request, operands: list[Any]) -> list[Any]:
    def kept(x: Any) -> list[Any]:
        return [x.shape[at] for at in range(-x.ndim, 0) if at not in request.reduced_axes(x.ndim)]

    shape = list(torch.broadcast_shapes(*map(kept, operands)))
    if request.keepdims:
        rank = max(x.ndim for x in operands)
        for axis in sorted(request.reduced_axes(rank)):
            shape.insert(rank + axis, 1)
    return shape


def _contraction_shape(subscripts: Subscripts, operands: list[Any]) -> list[Any]:
    pairs = list(zip(subscripts.inputs, operands, strict=True))
    sizes = (
        [(x.shape[term.index(at)],) for term, x in pairs if at in term] for at in subscripts.output
    )
    return [torch.broadcast_shapes(*own)[0] for own in sizes]


def _predict(*inputs: Any) -> Any:
    request, x, y, bias, activation = unpack(inputs)
    operands = [each for each in (x, y, bias) if each is not None]
    stand_ins = [stand_in(each, each.ndim) for each in operands]
    operation = request.operation(activation, bias is not None)
    job = make_job(operation, FRAMEWORK, request.device, stand_ins)
    place = {"dtype": getattr(torch, job.result.dtype.name), "device": device_name(job.home)}
    if subscripts := request.subscripts:
        order = list(map(subscripts.output.index, subscripts.order_in_memory))
        return torch.empty_permuted(_contraction_shape(subscripts, operands), order, **place)
    is_product = request.function == "matmul"
    shape = product_shape(x, y) if is_product else _reduction_shape(request, operands)
    return x.new_empty(shape, **place)


compute = torch.library.custom_op(
    "tilewise::compute",
    _compute,
    mutates_args=(),
    schema=f"(Tensor x, Tensor? y, {SCHEMA}) -> Tensor",
)
compute.register_fake(_predict)

write = torch.library.custom_op(
    "tilewise::write",
    _write,
    mutates_args=["out"],
    schema=f"(Tensor x, Tensor? y, Tensor(a!) out, Scalar alpha, Scalar beta, {SCHEMA}) -> ()",
)

# For a `matmul` with a bias or an activation. Exported programs hold the schemas above.
_FUSED = "Tensor a, Tensor b, Tensor? bias, str? activation"

fused = torch.library.custom_op(
    "tilewise::fused", _compute, mutates_args=(), schema=f"({_FUSED}, {SCHEMA}) -> Tensor"
)
fused.register_fake(_predict)

write_fused = torch.library.custom_op(
    "tilewise::write_fused",
    _write_fused,
    mutates_args=["out"],
    schema=f"({_FUSED}, Tensor(a!) out, {SCHEMA}) -> ()",
)


def recorded(
    request: Request, x: Any, y: Any = None, bias: Any = None, activation: Any = None
) -> Any:
    if bias is None and activation is None:
        return compute(x, y, *request)
    return fused(x, y, bias, activation, *request)
