"""`einsum` and `tensordot`, as steps that each have rules for gradients and `vmap`.

Dynamo cannot trace the search for a path. It sees one operator, which PyTorch takes apart later.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewise.core.numpy_types import parse_dtype
from tilewise.frameworks.torch import operators
from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.derivatives import differentiable
from tilewise.frameworks.torch.request import SCHEMA, Request
from tilewise.ops.contractions import result_type
from tilewise.ops.options import check_precision
from tilewise.ops.paths import Step, follow, steps_of, without_diagonals
from tilewise.ops.subscripts import Axes, check_subscripts, paired


def _diagonal(tensor: Any, first: int, second: int) -> Any:
    return tensor.diagonal(0, first, second).movedim(-1, first)


def _evaluate(
    compute: Callable[..., Any], request: Request, spelling: str | Axes, operands: Sequence[Any]
) -> Any:
    # Any path is right, so it needs no guard. A size of one agrees with every other.
    shapes = tuple(operators.usual_shape(tensor.shape, unknown=1) for tensor in operands)
    text = spelling
    if not isinstance(text, str):
        text = str(paired(text, *(tuple(tensor.shape) for tensor in operands)))
    types = tuple(parse_dtype(tensor.dtype) for tensor in operands)
    named = None if request.dtype is None else parse_dtype(request.dtype)
    result = result_type(types, named, None, FRAMEWORK)

    def take(step: Step, tensors: Sequence[Any]) -> Any:
        subscripts, views = without_diagonals(step.subscripts, tensors, _diagonal)
        own = request._replace(function=f"einsum:{subscripts}", dtype=step.dtype.name)
        return compute(own, *views)

    check_subscripts(text, len(operands))
    steps = steps_of(text, shapes, types, result, check_precision(request.precision))
    return follow(steps, operands, take)


def _einsum(subscripts: str, operands: Sequence[Any], *fields: Any) -> Any:
    return _evaluate(operators.recorded, Request(*fields), subscripts, operands)


def _tensordot(a: Any, b: Any, count: int | None, of_a: Any, of_b: Any, *fields: Any) -> Any:
    axes = (tuple(of_a), tuple(of_b)) if count is None else count
    return _evaluate(operators.recorded, Request(*fields), axes, (a, b))


for _name, _inputs, _body in (
    ("tilewise::einsum", "str subscripts, Tensor[] operands", _einsum),
    ("tilewise::tensordot", "Tensor a, Tensor b, int? count, int[] of_a, int[] of_b", _tensordot),
):
    torch.library.define(_name, f"({_inputs}, {SCHEMA}) -> Tensor")
    torch.library.impl(_name, ["CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"], _body)


def contract(request: Request, spelling: str | Axes, operands: Sequence[Any]) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        return _evaluate(differentiable, request, spelling, operands)
    if isinstance(spelling, str):
        return torch.ops.tilewise.einsum(spelling, list(operands), *request)
    if isinstance(spelling, tuple):
        return torch.ops.tilewise.tensordot(*operands, None, *map(list, spelling), *request)
    return torch.ops.tilewise.tensordot(*operands, spelling, [], [], *request)
