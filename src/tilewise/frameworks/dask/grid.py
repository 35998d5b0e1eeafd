"""The operands of a call, checked as a whole and cut into blocks that line up.

Chunks depend on the operands' chunks and on the constants here, never on the cluster or on Dask's
settings. So does the order of every sum.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import dask.array as da
from dask.array.utils import meta_from_array

from tilewise.core.dtypes import DType
from tilewise.core.sizes import ceil_div
from tilewise.core.view import HOST, Layout
from tilewise.frameworks.dask.blocks import as_declared
from tilewise.frameworks.dask.tasks import Chunks, Labels
from tilewise.frameworks.foreign.adapter import FRAMEWORK as FOREIGN
from tilewise.ops.partials import Whole, allow_pieces, check_whole
from tilewise.ops.registry import check_bare, common_framework, framework_of

BLOCK_BYTES = 128 << 20
"""Joining chunks makes no larger block, unless the array had one."""


class Operands:
    """Dask arrays, and any plain arrays beside them."""

    def __init__(self, arrays: Sequence[Any], device: Any) -> None:
        samples = list(map(_sample, arrays))
        self.framework = common_framework(*map(type, samples))
        if self.framework.name not in ("NumPy", "CuPy"):
            raise TypeError(f"Dask blocks must be NumPy's or CuPy's, not {self.framework.name}'s")
        views = [self.framework.operand(sample) for sample in samples]
        self.arrays = [
            array if isinstance(array, da.Array) else view.array
            for array, view in zip(arrays, views, strict=True)
        ]
        self.layouts = [
            Layout.dense(_known_shape(array), view.layout.dtype, view.layout.device)
            for array, view in zip(self.arrays, views, strict=True)
        ]
        self.types = tuple(layout.dtype for layout in self.layouts)
        self.home = self.layouts[0].device
        self.device = None if device is None else str(device)

    def checked(self, operation: Whole) -> tuple[Whole, Layout]:
        return check_whole(operation, self.framework, self.layouts, self.device)

    def empty(self, dtype: DType, shape: tuple[int, ...] = (0,)) -> Any:
        """An array like the blocks. Dask takes one as the `meta` of a result."""
        return self.framework.empty(shape, dtype, self.home)[0]


class Grid:
    """The chunks of each named axis. The `summed` ones may be joined, and the others split."""

    def __init__(self, operands: Operands, labels: Sequence[Labels], summed: Labels) -> None:
        self._operands, self._labels, self._summed = operands, labels, summed
        self.chunks = {
            label: self._finest_chunks(label) for label in dict.fromkeys(sum(labels, ()))
        }
        self._natural = dict(self.chunks)

    @property
    def is_whole(self) -> bool:
        """Whether one task sees all the terms of a sum."""
        return all(len(self.chunks[label]) == 1 for label in self._summed)

    def join(self, terms: int) -> None:
        """Give each task this many terms of a sum, or all of them."""
        for label in reversed(self._summed):
            others = self._volume([other for other in self._summed if other != label])
            self.chunks[label] = _joined(self.chunks[label], ceil_div(terms, max(others, 1)))
        for array, labels in zip(self._operands.arrays, self._labels, strict=True):
            own = math.prod(map(max, array.chunks)) if isinstance(array, da.Array) else 0
            spanned = [label for label, size in zip(labels, array.shape, strict=True) if size > 1]
            self.split(spanned, max(own, BLOCK_BYTES // array.dtype.itemsize))

    def join_all(self, operation: Whole) -> Whole:
        """Put each sum in one block if that fits.

        If not, return the operation without its kernel.
        """
        return operation if self.try_to_join_all() else allow_pieces(operation, self._terms)

    def try_to_join_all(self) -> bool:
        size = self._terms * max(dtype.itemsize for dtype in self._operands.types)
        if fits := self.is_whole or size <= BLOCK_BYTES:
            self.join(self._terms)
        return fits

    @property
    def _terms(self) -> int:
        return math.prod(sum(self.chunks[label]) for label in self._summed)

    def split(self, labels: Collection[str], elements: int) -> None:
        """Halve chunks until a block with these axes has at most `elements`, if that can be
        done."""
        kept = [label for label in labels if label not in self._summed]
        while self._volume(labels) > elements and self._volume(kept) > 1:
            label = max(kept, key=lambda label: max(self.chunks[label]))
            longest = ceil_div(max(self.chunks[label]), 2)
            self.chunks[label] = tuple(
                piece
                for size in self.chunks[label]
                for piece in ((size,) if size <= longest else (size - size // 2, size // 2))
            )

    def blocks(self) -> list[tuple[Any, Labels]]:
        """The operands as Dask arrays of these chunks."""
        operands, aligned = self._operands, []
        for array, dtype, labels in zip(operands.arrays, operands.types, self._labels, strict=True):
            axes = zip(labels, array.shape, strict=True)
            chunks = tuple((1,) if size == 1 else self.chunks[label] for label, size in axes)
            if array.size == 0:  # Dask cannot rechunk every empty array.
                array = operands.empty(dtype, array.shape)
            if not isinstance(array, da.Array):
                array = da.from_array(array, chunks)
            elif array.chunks != chunks:
                # Joined blocks would all take the first one's type, and might lose their class.
                array = array.map_blocks(as_declared, dtype.name, meta=meta_from_array(array))
            aligned.append((rechunk(array, chunks), labels))
        return aligned

    def restore(self, result: Any, labels: Labels) -> Any:
        """Undo `split`, so that the result is chunked as its operands were."""
        if result.size == 0:
            return result
        chunks = ((1,) if label in self._summed else self._natural[label] for label in labels)
        return rechunk(result, tuple(chunks))

    def _finest_chunks(self, label: str) -> Chunks:
        """The finest chunks that one operand has along an axis.

        A mix of several would leave slivers.
        """
        axes = [
            (array, labels.index(label))
            for array, labels in zip(self._operands.arrays, self._labels, strict=True)
            if label in labels
        ]
        size = next((array.shape[axis] for array, axis in axes if array.shape[axis] != 1), 1)
        offers = [
            tuple(map(int, filter(None, array.chunks[axis])))
            for array, axis in axes
            if isinstance(array, da.Array) and array.shape[axis] == size > 0
        ]
        return min(offers, key=max, default=(int(size),))

    def _volume(self, labels: Collection[str]) -> int:
        return math.prod(max(self.chunks[label]) for label in labels)


def _sample(array: Any) -> Any:
    """An array of the blocks' class and type. Another library's host array is seen as NumPy's."""
    if isinstance(array, da.Array):
        check_bare(array)
        array = meta_from_array(array)
    framework = framework_of(type(array))
    if framework is FOREIGN and (view := FOREIGN.operand(array)).layout.device == HOST:
        return view.array
    return array


def rechunk(array: Any, chunks: tuple[Chunks, ...]) -> Any:
    """By plain tasks, which take CuPy blocks and survive the loss of a worker."""
    return array.rechunk(chunks, method="tasks")


def _joined(chunks: Chunks, shortest: int) -> Chunks:
    joined = [0]
    for size in chunks:
        if joined[-1] >= max(shortest, 1):
            joined.append(0)
        joined[-1] += size
    if joined[-1] < shortest:
        joined[-2:] = [sum(joined[-2:])]
    return tuple(joined)


def _known_shape(array: Any) -> tuple[int, ...]:
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"the chunk sizes of a Dask array of shape {array.shape} are unknown; "
            "call its compute_chunk_sizes() first"
        )
    return tuple(map(int, array.shape))
