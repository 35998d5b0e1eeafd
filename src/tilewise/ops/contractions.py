"""The Operation behind `tensordot`, and behind each step of an `einsum`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewise.core.contraction import Contraction
from tilewise.core.dtypes import BOOL, DType, Kind
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Axis, Elements, Precision, Role, Term, count, simplify
from tilewise.core.sizes import where
from tilewise.core.view import Layout
from tilewise.ops import promotion
from tilewise.ops.defaults import resolve
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.reductions import Reduce
from tilewise.ops.subscripts import (
    Axes,
    Subscripts,
    check_subscripts,
    paired,
    parse,
    parse_paired_axes,
    sums_an_operand_alone,
)


class Contract(NamedTuple):
    """Of one or two operands."""

    spelling: str | Axes  # The subscripts, or the axes of `tensordot`.
    roles: tuple[Role, ...]
    dtype: DType | None
    choice: Choice
    reads_result: bool = False
    streams: bool = True
    family: None = None

    def subscripts(self, operands: Sequence[Layout]) -> Subscripts:
        if isinstance(self.spelling, str):
            return parse(self.spelling, tuple(len(operand.shape) for operand in operands))
        return paired(self.spelling, operands[0].shape, operands[1].shape)

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        shapes = [operand.shape for operand in operands]
        shape = result_shape(self.subscripts(operands), shapes, out and out.shape)
        types = [operand.dtype for operand in operands]
        return shape, result_type(types, self.dtype, out and out.dtype, framework)

    def arranged(self, operands: Sequence[Layout], result: Layout) -> Layout:
        """A dense result, with its axes in the order in memory that suits the operands."""
        subscripts = self.subscripts(operands)
        output, order = subscripts.output, subscripts.order_in_memory
        shape = tuple(result.shape[output.index(index)] for index in order)
        strides = Layout.dense(shape, result.dtype, result.device).strides
        return result._replace(strides=tuple(strides[order.index(index)] for index in output))

    def suits(self, operands: Sequence[Layout], out: Layout) -> bool:
        """Whether `out` is one matrix for each of the batch. If not, a temporary is quicker."""
        subscripts = self.subscripts(operands)
        axes = dict(zip(subscripts.output, zip(out.shape, out.strides, strict=True), strict=True))
        sides = [[Axis(axes[at][0], axes[at][1:]) for at in side] for side in subscripts.groups]
        return not all(sides) or all(len(simplify(side, 0)) <= 1 for side in sides)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        subscripts = self.subscripts(operands)
        sizes = subscripts.sizes([operand.shape for operand in operands])
        summed = [index for index in sizes if index not in subscripts.output]
        arrays = list(
            zip((*subscripts.inputs, subscripts.output), (*operands, result), strict=True)
        )

        def loops(indices: Sequence[str], end: int | None) -> tuple[Axis, ...]:
            return tuple(
                Axis(sizes[index], tuple(_stride(index, *each) for each in arrays[:end]))
                for index in indices
            )

        kept, terms = loops(subscripts.output, None), loops(summed, -1)
        axes = tuple(range(-len(terms), 0))
        if len(operands) == 1:
            every = *kept, *terms
            shape, strides = [axis.size for axis in every], [axis.strides[0] for axis in every]
            x = operands[0]._replace(shape=tuple(shape), strides=tuple(strides))
            return Reduce(Term.VALUE, False, axes, False, None, self.choice).plan(
                [x], result, backend
            )

        a, b, c = (Elements(each.encoding, each.alignment) for _, each in arrays)
        precision = self.choice.precision if c.dtype.kind >= Kind.FLOAT else "full"
        dots = Reduce(Term.PRODUCT, False, axes, False, None, self.choice)
        accumulator = promotion.product_accumulator(a.dtype, b.dtype, c.dtype)
        method = dots.method(a.dtype, b.dtype, c.dtype, count(terms))
        problem = Contraction(kept, terms, a, b, c, accumulator, precision, method)
        return backend.plan_contraction(problem)


def _stride(index: str, term: str, layout: Layout) -> int:
    """A repeated index walks a diagonal."""
    axes = zip(term, layout.shape, layout.strides, strict=True)
    return sum(where(size > 1, stride, 0) for own, size, stride in axes if own == index)


def result_shape(
    subscripts: Subscripts, shapes: Sequence[tuple[int, ...]], out: tuple[int, ...] | None
) -> tuple[int, ...]:
    sizes = subscripts.sizes(shapes)
    shape = tuple(sizes[index] for index in subscripts.output)
    if out is not None and out != shape:
        raise ValueError(f"the result has shape {shape}, but out has shape {out}")
    return shape


def result_type(
    types: Sequence[DType], requested: DType | None, out: DType | None, framework: Framework
) -> DType:
    """That of `sum` for one operand, and of `matmul` for more."""
    if named := promotion.named_result(types, requested, out):
        return named
    if len(types) > 1 and set(types) == {BOOL}:
        return BOOL
    return promotion.default_result(types, framework.shuns_uint64)


def _contract(spelling: str | Axes, operands: int, dtype: Any, precision: Any) -> Contract:
    """No kernel of the ladder takes it, so one that `defaults` names is dropped."""
    dtype = None if dtype is None else parse_dtype(dtype)
    choice = Choice(resolve(precision, None).precision)
    return Contract(spelling, (Role.A, Role.B)[:operands], dtype, choice)


def einsum_operation(
    subscripts: Any, dtype: Any, precision: Precision | None, operands: int
) -> Contract | None:
    """None if the call takes several steps."""
    if operands > 2:
        return None
    operation = _contract(check_subscripts(subscripts, operands), operands, dtype, precision)
    may_reorder = operation.choice.precision in ("full", "fast")
    return None if may_reorder and sums_an_operand_alone(subscripts) else operation


def step_operation(
    subscripts: Subscripts | str, dtype: Any, precision: Precision | None
) -> Contract:
    text = str(subscripts)
    return _contract(text, text.count(",") + 1, dtype, precision)


def tensordot_operation(axes: Any, dtype: Any, precision: Precision | None) -> Contract:
    return _contract(parse_paired_axes(axes), 2, dtype, precision)
