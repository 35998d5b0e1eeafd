"""Broadcasting."""

from tilewise.arrays.view import Layout


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that all of these stretch to, if there is one."""
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(column) - {1} or {1} for column in columns]
    return None if any(len(size) > 1 for size in sizes) else tuple(size.pop() for size in sizes)


def broadcast_strides(layout: Layout, rank: int) -> tuple[int, ...]:
    """The strides of an array that is stretched to a shape of the given rank."""
    steps = zip(layout.shape, layout.strides, strict=True)
    strides = tuple(stride if size > 1 else 0 for size, stride in steps)
    return (0,) * (rank - len(strides)) + strides
