"""How TMA reaches an array: where it lies, or as planes that the pre-pass writes."""

from typing import Any, NamedTuple, Self

from tilewise.core.problem import Matrix
from tilewise.core.sizes import ceil_div, gcd, maximum, minimum, where
from tilewise.core.view import MAX_ALIGNMENT, Encoding
from tilewise.gpu.arguments import TensorMap, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.kernels import BOX_LINES, LINE_BYTES, PREPASS_TILE
from tilewise.gpu.products.subproblem import Array, operand_struct

_LARGEST_STRIDE = 2**40
_LARGEST_COORDINATE = 2**31
_TASKS_PER_MULTIPROCESSOR = 16
_MOST_CHUNKS = 256
_MOST_CHUNK_TILES = 4096  # A thread counts its entries of a row in 16 bits.


class TmaOperand(NamedTuple):
    map: TensorMap
    batch_steps: tuple[int, ...]  # Along the map's outermost axis, for each batch axis.
    transposed: bool = False
    side: structs.Side = structs.Side()  # Has no tasks if read in place.

    @classmethod
    def without_map(cls, array: Array) -> Self:
        """For a kernel that reads it by itself, and so counts in bytes."""
        return cls(
            TensorMap(), tuple(stride for _, stride in array.batch), not array.has_dense_rows
        )

    @property
    def rows_in_a_line(self) -> int:
        """Or 0, if a line runs along k."""
        return self.map.box[0] if self.transposed and self.map.box else 0

    def in_boxes(self, boxes: structs.Boxes) -> "TmaOperand":
        if not self.map.box:
            return self
        return self._replace(map=self.map._replace(box=(self.map.box[0], boxes.rows, 1)))

    def copy_of(self, source: Array) -> Array:
        """Its one plane, which the pre-pass has copied from `source`."""
        pitch, size = self.map.strides
        matrix = Matrix(Encoding(source.dtype), pitch, source.dtype.itemsize, MAX_ALIGNMENT)
        steps = zip(source.batch, self.batch_steps, strict=True)
        batch = tuple((count, step * size) for (count, _), step in steps)
        return Array(self.map.address, matrix, source.rows, source.columns, batch)

    def with_side(self, **fields: Any) -> "TmaOperand":
        return self._replace(side=self.side._replace(**fields))


def _tensor_map(
    address: int,
    itemsize: int,
    sizes: tuple[int, int, int],
    strides: tuple[int, int],
    box_lines: int,
) -> TensorMap:
    return TensorMap(address, itemsize, sizes, strides, (LINE_BYTES // itemsize, box_lines, 1))


def in_place(array: Array, box_lines: int = BOX_LINES) -> TmaOperand | None:
    """The array as it lies, if TMA can walk its rows."""
    if array.matrix.tabled or array.matrix.modes:
        return None
    row_bytes = array.columns * array.dtype.itemsize
    pitch = where(array.rows > 1, array.matrix.row_stride, ceil_div(row_bytes, 16) * 16)
    strides = [stride for _, stride in array.batch]
    if not array.has_aligned_rows or pitch < row_bytes or any(stride < 0 for stride in strides):
        return None
    # However many batch axes there are, every matrix lies at a multiple of this.
    common = gcd(0, *strides)
    unit = where(common, common, pitch)
    matrices = 1 + sum((size - 1) * stride for size, stride in array.batch) // unit
    if maximum(pitch, unit) >= _LARGEST_STRIDE or matrices >= _LARGEST_COORDINATE:
        return None
    itemsize = array.dtype.real_itemsize
    sizes = row_bytes // itemsize, array.rows, matrices
    tensor_map = _tensor_map(array.address, itemsize, sizes, (pitch, unit), box_lines)
    return TmaOperand(tensor_map, tuple(stride // unit for stride in strides))


def band_count(operand: Array, band_rows: int = PREPASS_TILE) -> int:
    return operand.matrix_count * ceil_div(operand.rows, band_rows)


class Prepass(NamedTuple):
    """Divides one or both operands into tasks: bands of rows over chunks of k."""

    card: Card
    k: int
    chunk_tiles: int
    band_rows: int = PREPASS_TILE

    @classmethod
    def over(cls, operands: list[Array], k: int, card: Card) -> Self:
        bands = maximum(sum(map(band_count, operands)), 1)
        wanted = ceil_div(_TASKS_PER_MULTIPROCESSOR * card.multiprocessors, bands)
        chunk_tiles = ceil_div(k, PREPASS_TILE * minimum(wanted, _MOST_CHUNKS))
        return cls(card, k, minimum(chunk_tiles, _MOST_CHUNK_TILES))

    @classmethod
    def of_whole_rows(cls, k: int, card: Card, band_rows: int) -> Self:
        return cls(card, k, ceil_div(k, PREPASS_TILE), band_rows)

    @property
    def chunks(self) -> int:
        return ceil_div(self.k, PREPASS_TILE * self.chunk_tiles)

    def planes(
        self,
        operand: Array,
        workspace: Workspace,
        *,
        itemsize: int,
        items_per_value: int = 1,
        planes: int = 1,
        doubled: bool = False,
    ) -> TmaOperand:
        """Reserve planes of `itemsize`-byte items, with one matrix for each distinct one."""
        line = ceil_div(self.k, PREPASS_TILE) * PREPASS_TILE * items_per_value
        rows, matrices = operand.rows << doubled, operand.matrix_count
        pitch = line * itemsize
        address = workspace.reserve(planes * matrices * rows * pitch)
        side = structs.Side(
            source=operand_struct(operand, operand.dtype),
            table=operand.table,
            rows=operand.rows,
            doubled=doubled,
            bands=ceil_div(operand.rows, self.band_rows),
            tasks=band_count(operand, self.band_rows) * self.chunks,
            planes=address,
            pitch=pitch,
            plane_size=matrices * rows * pitch,
            axis_count=len(operand.distinct_batch),
            axes=[structs.SourceAxis(*axis) for axis in reversed(operand.distinct_batch)],
        )
        steps, step = [], 1
        for size, stride in reversed(operand.batch):
            steps.append(step if stride else 0)
            step *= size if stride else 1
        sizes = line, rows, planes * matrices
        tensor_map = _tensor_map(address, itemsize, sizes, (pitch, rows * pitch), BOX_LINES)
        return TmaOperand(tensor_map, tuple(reversed(steps)), side=side)

    def launch(self, kernel: Kernel, a: TmaOperand, b: TmaOperand, **fields: Any) -> Launch:
        arguments = structs.PrepassArguments(
            self.k, self.chunks, self.chunk_tiles, sides=(a.side, b.side), **fields
        )
        return Launch(kernel, a.side.tasks + b.side.tasks, arguments)
