"""Broadcasting, and layouts as batches of matrices."""

from collections.abc import Sequence

from tilewise.core.problem import Axis, Matrix, simplify
from tilewise.core.sizes import where
from tilewise.core.view import Layout


def broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that both stretch to, if there is one."""
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(each)) + each for each in (first, second)), strict=True))
    if not all((x == y) | (x == 1) | (y == 1) for x, y in pairs):
        return None
    return tuple(where(x == 1, y, x) for x, y in pairs)


def broadcast_strides(layout: Layout, rank: int) -> tuple[int, ...]:
    """The strides of an array that is stretched to a shape of the given rank."""
    steps = zip(layout.shape, layout.strides, strict=True)
    strides = tuple(where(size > 1, stride, 0) for size, stride in steps)
    return (0,) * (rank - len(strides)) + strides


def with_unit_axis(layout: Layout, from_end: int) -> Layout:
    at = len(layout.shape) - from_end
    shape, strides = layout.shape, layout.strides
    return layout._replace(
        shape=(*shape[:at], 1, *shape[at:]), strides=(*strides[:at], 0, *strides[at:])
    )


def swap_last_axes(layout: Layout) -> Layout:
    shape, strides = ((*each[:-2], each[-1], each[-2]) for each in layout[:2])
    return layout._replace(shape=shape, strides=strides)


def stride_of(layout: Layout, axis: int) -> int:
    """Along a negative axis, with broadcasting."""
    if -axis > len(layout.shape):
        return 0
    return where(layout.shape[axis] > 1, layout.strides[axis], 0)


def matrix_of(layout: Layout) -> Matrix:
    return Matrix(layout.encoding, stride_of(layout, -2), stride_of(layout, -1), layout.alignment)


def batch_axes(arrays: Sequence[Layout], shape: tuple[int, ...], order_by: int) -> tuple[Axis, ...]:
    axes = [
        Axis(shape[axis], tuple(stride_of(array, axis) for array in arrays))
        for axis in range(-len(shape), -2)
    ]
    return simplify(axes, order_by)
