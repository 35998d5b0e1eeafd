"""An `einsum` of two operands, as a product of stacks of matrices."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from tilewise.core.caching import recent

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_SUBSCRIPTS = re.compile(rf"({_TERM}),({_TERM})(?:->({_TERM}))?")
_UNNAMED = "".join(map(chr, range(256, 256 + 64)))  # For the axes of an ellipsis.
_OPERAND_FLAGS: Any = [["readonly"], ["readonly"], ["readwrite", "allocate", "no_subtype"]]


class Contraction(NamedTuple):
    shape: Shape  # The result's.
    batch: Shape
    m: int
    n: int
    k: int
    # Each order puts the batch first, then the rows, then the columns.
    a_order: Shape
    b_order: Shape
    result_order: Shape
    a_shape: Shape
    b_shape: Shape
    axes: list[list[int]]  # For each array, where it has each index, or -1.

    def matrices(self, a: Array, b: Array) -> tuple[Array, Array]:
        left = a.transpose(self.a_order).reshape(self.a_shape)
        return left, b.transpose(self.b_order).reshape(self.b_shape)

    def empty_result(self, a: Array, b: Array, dtype: np.dtype[Any], order: Any) -> Array:
        """NumPy's einsum has its iterator choose the result's order in memory. So do we."""
        types: Any = None, None, dtype
        flags = _OPERAND_FLAGS
        iterator = np.nditer((a, b, None), ["reduce_ok"], flags, types, order, op_axes=self.axes)
        return iterator.operands[2]


def _labels(term: str, ndim: int) -> str | None:
    """One for each axis. None if they do not fit, or if one is repeated."""
    unnamed = ndim - len(term.replace("...", ""))
    labels = term.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])
    return labels if len(labels) == len(set(labels)) == ndim else None


@recent
def contraction(subscripts: str, a_shape: Shape, b_shape: Shape) -> Contraction | None:
    """None for an error, a diagonal, or a sum along an axis that only one operand has."""
    match = _SUBSCRIPTS.fullmatch(re.sub(r" *([a-zA-Z,]|->|\.\.\.) *", r"\1", subscripts))
    if match is None:
        return None
    a, b = _labels(match[1], len(a_shape)), _labels(match[2], len(b_shape))
    if a is None or b is None:
        return None
    unnamed = sorted(set(a + b) & set(_UNNAMED))
    if match[3] is None:
        result = "".join([*unnamed, *sorted((set(a) ^ set(b)) - set(unnamed))])
    else:
        result = match[3].replace("...", "".join(unnamed))
    summed = sorted(set(a + b) - set(result))
    if len(set(result)) < len(result) or not set(unnamed) <= set(result) <= set(a + b):
        return None

    in_a, in_b = dict(zip(a, a_shape, strict=True)), dict(zip(b, b_shape, strict=True))
    if any(in_a.get(label) != in_b.get(label) for label in summed):
        return None
    batch = [label for label in result if label in a and label in b]
    rows, columns = ([label for label in result if label not in other] for other in (b, a))
    a_batch, b_batch = (tuple(sizes[label] for label in batch) for sizes in (in_a, in_b))
    batch_shape = np.broadcast_shapes(a_batch, b_batch)
    sizes = in_a | in_b | dict(zip(batch, batch_shape, strict=True))
    m, n, k = (math.prod(sizes[label] for label in group) for group in (rows, columns, summed))
    terms = [label for label in a if label in summed]  # In this order they often merge for free.
    return Contraction(
        tuple(sizes[label] for label in result),
        batch_shape,
        m,
        n,
        k,
        a_order=tuple(map(a.index, batch + rows + terms)),
        b_order=tuple(map(b.index, batch + terms + columns)),
        result_order=tuple(map(result.index, batch + rows + columns)),
        a_shape=(*a_batch, m, k),
        b_shape=(*b_batch, k, n),
        axes=[[labels.find(label) for label in (*result, *summed)] for labels in (a, b, result)],
    )
