"""The kernels on tensor cores, with the priors of their timings."""

import re
from dataclasses import dataclass, replace
from itertools import chain, product

from tilewise.core.dtypes import (
    BFLOAT16,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT32,
    UINT64,
    DType,
)
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import structs
from tilewise.gpu.products.kernels import (
    BOX_LINES,
    CXX_NAMES,
    LINE_BYTES,
    STRIP_ROWS,
    ProductKernel,
)
from tilewise.gpu.timings.figures import Prior, Row, Timing
from tilewise.gpu.timings.rates import Unit

WARP = 32
WIDTH_STEP = 16
BARRIER_BYTES = 1024
MOST_FRAGMENT_WARPS = 16

GROUP_THREADS = 4 * WARP
HOPPER_SHARED_MEMORY = 227 << 10
_COPIED_LINE_BYTES = LINE_BYTES + 16
_HALVES, _FLOATS = (FLOAT16, BFLOAT16), (FLOAT32, COMPLEX64)
_LAYOUTS = "nt", "nn", "tt", "tn"  # In the kernels' order, which see b as n × k.
WIDEST_NARROW = 128
_LINE_TERMS = {Unit.TENSOR_INT8: 128, Unit.TENSOR_FLOAT16: 64, Unit.TENSOR_FLOAT64: 16}
_SUM_ITEMSIZES = {Unit.TENSOR_INT8: 0, Unit.TENSOR_FLOAT16: 4, Unit.TENSOR_FLOAT64: 8}

# For a step of one line of 16-bit floats: by the rows of a tile on mma, and for 128×256 on Hopper.
_MMA = {
    256: Timing(2.00, 3.00, 0.010, 3.00, 1.20, 1, 4.50),
    128: Timing(4.01, 2.61, 0.010, 2.43, 0.71, 1, 2.50),
}
_BY_TMA = Timing(5, 0.8, 0.06, 2.5, 0.59, 1, 2, scattered=1.03)
_BY_THREADS = Timing(5, 1.5, 0.3, 2.5, 1.6, 1.3, 2, fetch=0.001)


@dataclass(frozen=True)
class RingKernel:
    """A kernel for Hopper, and the tiles that a plan may give its blocks."""

    name: str
    kernels: tuple[Kernel, ...]  # One for all layouts or one for each; for each range of widths.
    heights: tuple[int, ...]
    narrowest: int
    widest: int  # In both, a complex column counts twice.
    parts: int  # Real columns in one of the result.
    prior: Prior  # For the largest tile.
    sum_itemsize: int  # 0 if it has no stream-K.
    layout: structs.RingLayout | None = None  # Where threads fill the ring.
    pairs_low_tiles: bool = True
    buffers: int = 2  # Of each warp, for a line of each of its rows of the result.
    widest_indirect: int | None = None  # If the kernels for wider tiles are only_direct.

    @property
    def resident_blocks(self) -> int:
        return self.kernels[0].resident_blocks

    @property
    def shared_memory(self) -> int:
        return self.kernels[0].shared_memory

    def kernel(self, width: int, a_transposed: bool, b_transposed: bool) -> Kernel:
        is_wide = self.widest_indirect is not None and bool(width > self.widest_indirect)
        own = [each for each in self.kernels if each.only_direct == is_wide]
        return own[2 * a_transposed + b_transposed] if len(own) > 1 else own[0]

    def row(self, height: int) -> Row:
        name = re.sub("b?float16", "16_bit", self.name)  # Both types take the same time.
        if height == self.heights[0]:
            return Row(name, self.prior)
        timing, unit = self.prior.timing.weighted(0.55, 0.7), self.prior.unit
        return Row(f"{name} low", Prior(timing, unit, self.prior.multiply_adds / 2))


@dataclass(frozen=True)
class _Method:
    name: str
    cxx: str
    parts: int = 1
    unit: Unit = Unit.TENSOR_FLOAT16

    def _prior(self, timing: Timing, sums: int, products: float = 1) -> Prior:
        """For a block with this many real sums, and this many products of lines in a step."""
        weight = 1.6 if self.unit is Unit.TENSOR_FLOAT64 else 1
        return Prior(timing.weighted(weight), self.unit, sums * _LINE_TERMS[self.unit] * products)

    def on_mma(self, strips: int, columns: int = 128, grouped: bool = False) -> ProductKernel:
        """The arguments give one warp's part of the tile."""
        rows = 8 * columns // 128 * strips * STRIP_ROWS
        kernel = Kernel(
            f"mma_{self.name}",
            "mma/product.cuh",
            f"mma_product<{self.cxx}, {strips}, {columns}>",
            structs.TensorArguments,
            threads=256,
            tier="mma",
            shared_memory=3 * (rows + 128) * LINE_BYTES,  # Or two stages, on a card with less.
            grouped=grouped,
        )
        return ProductKernel(kernel, rows, 128 // self.parts, self._prior(_MMA[rows], rows * 128))

    def _ring_kernel(
        self, name: str, engine: str, feeder: str, feeders: int, rows: int, shared_memory: int
    ) -> Kernel:
        consumers, blocks = rows // BOX_LINES, HOPPER_SHARED_MEMORY // shared_memory
        return Kernel(
            name,
            "wgmma/product.cuh",
            f"wgmma_product<{self.cxx}, {engine}, {feeder}, {consumers}, {blocks}>",
            structs.TensorArguments,
            threads=(feeders + consumers) * GROUP_THREADS,
            tier="wgmma",
            resident_blocks=blocks,
            shared_memory=shared_memory,
            waits_itself=True,
        )

    def _on_ring(
        self,
        name: str,
        feeder: str,
        feeders: int,
        rows: int,
        narrowest: int,
        widest: int,
        shared_memory: int,
    ) -> tuple[Kernel, ...]:
        """One kernel with a loop for each width in each layout would take too long to compile."""

        def kernel(suffix: str, engine: str) -> Kernel:
            return self._ring_kernel(name + suffix, engine, feeder, feeders, rows, shared_memory)

        if narrowest == widest:
            return (kernel("", f"WgmmaEngine<{widest}, {widest}, kAnyLayout>"),)
        layouts = list(enumerate(_LAYOUTS))
        if self.unit is Unit.TENSOR_FLOAT64:
            return tuple(kernel(f"_{layout}", f"DoubleEngine<{code}>") for code, layout in layouts)
        ranges = ("narrow", narrowest, WIDEST_NARROW), ("wide", WIDEST_NARROW + WIDTH_STEP, widest)
        return tuple(
            replace(
                kernel(f"_{size}_{layout}", f"WgmmaEngine<{most}, {least}, {code}>"),
                only_direct=size == "wide",
                grouped=layout[0] == "n",  # A group's rows could start anywhere in a line.
            )
            for size, least, most in ranges
            for code, layout in layouts
        )

    def by_tma(
        self, narrowest: int, widest: int, lowest: int = 64, feeder_registers: int = 40
    ) -> RingKernel:
        name, size = f"wgmma_{self.name}", widest / 256
        kernels = self._on_ring(
            name, f"TmaFeeder<{feeder_registers}>", 1, 128, narrowest, widest, HOPPER_SHARED_MEMORY
        )
        timing = _BY_TMA.weighted(size * (2.4 if self.unit is Unit.TENSOR_FLOAT64 else 1), size)
        heights, prior = tuple(range(128, lowest - 1, -64)), self._prior(timing, 128 * widest)
        ring = RingKernel(
            name, kernels, heights, narrowest, widest, self.parts, prior, _SUM_ITEMSIZES[self.unit]
        )
        if kernels[-1].only_direct:
            ring = replace(ring, widest_indirect=WIDEST_NARROW)
        # Clusters of low 16-bit tiles seldom gain, and some lose a third.
        return replace(ring, pairs_low_tiles=self.unit is not Unit.TENSOR_FLOAT16)

    def in_tall_tiles(self, dtype: DType) -> RingKernel:
        """Three consumers have registers for 192 columns, and room for one buffer each. It takes
        only a model's layers: `a @ w.T`, with their epilogue."""
        name, side, narrowest = f"wgmma_{self.name}_tall", 3 * BOX_LINES, 96
        engine = f"WgmmaEngine<{side}, {narrowest}, 0, 1>"
        kernel = self._ring_kernel(name, engine, "TmaFeeder<32>", 1, side, HOPPER_SHARED_MEMORY)
        kernel = replace(kernel, bare=CXX_NAMES[dtype], layer=True, only_direct=True)
        size = side * side / (128 * 256)
        prior = self._prior(_BY_TMA.weighted(size, size), side * side)
        widths = narrowest, side
        ring = RingKernel(name, (kernel,), (side,), *widths, 1, prior, FLOAT32.itemsize, buffers=1)
        return replace(ring, widest_indirect=0)

    def by_threads(
        self, dtype: DType, rows: int, width: int, stages: int, depth: int, feeders: int
    ) -> RingKernel:
        """`depth` steps are on their way to the `stages` of the ring."""
        name, in_pieces = f"wgmma_{self.name}_{rows}x{width}", dtype is FLOAT32
        stage = width * 3 * LINE_BYTES // 2 if in_pieces else (rows + width) * LINE_BYTES
        copies = depth * (width if in_pieces else rows + width) * _COPIED_LINE_BYTES
        memory = BARRIER_BYTES + stages * stage + rows * RingKernel.buffers * LINE_BYTES + copies
        layout = structs.RingLayout(rows, width, stages, stage, width * LINE_BYTES, cluster=1)
        if in_pieces:  # The floats of a stay where they land, until their stage is done.
            slots = structs.Boxes(depth + stages, rows, rows * LINE_BYTES)
            layout = layout._replace(a_start=memory, a=slots)
            memory += slots.number * slots.bytes
        boxes = f"{rows // BOX_LINES}, {width // BOX_LINES}"
        registers = 64 if rows == width == 128 and in_pieces else 72
        feeder = f"ThreadFeeder<{CXX_NAMES[dtype]}, {boxes}, {depth}, {feeders}, {registers}>"
        kernels = self._on_ring(name, feeder, feeders, rows, width, width, memory)
        step = (rows + width) / 384 * (1.1 if in_pieces else 0.75)
        timing = _BY_THREADS.weighted(step, rows * width / (128 * 256))
        prior = self._prior(timing, rows * width, 3 if in_pieces else 1)
        return RingKernel(name, kernels, (rows,), width, width, 1, prior, FLOAT32.itemsize, layout)


@dataclass(frozen=True)
class Engines:
    """The kernels that run one method."""

    mma: ProductKernel
    ring: RingKernel | None


def _half(dtype: DType) -> _Method:
    return _Method(dtype.name, f"HalfMethod<{CXX_NAMES[dtype]}>")


def _double(dtype: DType) -> _Method:
    cxx = f"DoubleMethod<{CXX_NAMES[dtype]}>"
    return _Method(dtype.name, cxx, dtype.itemsize // 8, Unit.TENSOR_FLOAT64)


def _split(dtype: DType, with_low: bool) -> Engines:
    """With several sums for each element, the registers hold half as large a tile."""
    name = f"{'split' if with_low else 'rounded'}_{dtype}"
    method = _Method(name, f"SplitMethod<{CXX_NAMES[dtype]}, {int(with_low)}>", dtype.itemsize // 4)
    width = 128 if with_low else 256
    return Engines(method.on_mma(width // 128), method.by_tma(width, width, lowest=128))


_BYTES_32 = _Method("bytes_32", "ByteMethod<i32>", unit=Unit.TENSOR_INT8)
_BYTES_64 = _Method("bytes_64", "ByteMethod<i64>", unit=Unit.TENSOR_INT8)
_PIECES = _Method("pieces", "PieceMethod<false>")
_PIECES_ALONE = _Method("pieces_alone", "PieceMethod<true>")

PLAIN = {
    **{
        dtype: Engines(
            _half(dtype).on_mma(4, 64, grouped=True), _half(dtype).by_tma(WIDTH_STEP, 256)
        )
        for dtype in _HALVES
    },
    FLOAT64: Engines(
        _double(FLOAT64).on_mma(1, grouped=True), _double(FLOAT64).by_tma(WIDTH_STEP, 128)
    ),
    COMPLEX128: Engines(_double(COMPLEX128).on_mma(1, grouped=True), None),
}
TALL = {dtype: _half(dtype).in_tall_tiles(dtype) for dtype in _HALVES}
SPLIT = {(dtype, low): _split(dtype, low) for dtype, low in product(_FLOATS, (True, False))}
BYTES = {
    UINT32: Engines(_BYTES_32.on_mma(4, 64), _BYTES_32.by_tma(256, 256)),
    UINT64: Engines(_BYTES_64.on_mma(1), _BYTES_64.by_tma(128, 128, feeder_registers=24)),
}
# fmt: off
# Rows, columns, stages, depth and feeders. One of those has a warp for each scheduler, which keeps
# up only with little to do.
BY_THREADS = {
    dtype: [method.by_threads(dtype, *sizes) for sizes in tiles]
    for dtype, method, tiles in (
        *((dtype, _half(dtype), [(128, 128, 2, 3, 2), (64, 128, 3, 4, 2), (64, 64, 2, 3, 1)])
          for dtype in _HALVES),
        (FLOAT32, _PIECES, [(128, 128, 2, 3, 1), (128, 64, 4, 3, 2), (64, 64, 2, 3, 1)]),
    )
}
# fmt: on


def _for_groups(ring: RingKernel) -> RingKernel:
    return replace(ring, kernels=tuple(replace(each, grouped=True) for each in ring.kernels))


# For "invariant", and for groups.
PIECES_ALONE = [
    _for_groups(_PIECES_ALONE.by_threads(FLOAT32, *sizes))
    for sizes in ((128, 64, 4, 3, 2), (64, 64, 2, 3, 1))
]


def _fragments(dtype: DType, side: int) -> ProductKernel:
    kernel = Kernel(
        f"fragments_{dtype}_{side}",
        "mma/fragments.cuh",
        f"fragment_product<{CXX_NAMES[dtype]}, {side // 8}>",
        structs.FragmentArguments,
        threads=MOST_FRAGMENT_WARPS * WARP,
        tier="mma",
        resident_blocks=32 // side,
        shared_memory=MOST_FRAGMENT_WARPS * side * side * FLOAT32.itemsize,
        grouped=dtype in _HALVES and side == 32,
    )
    terms, products = (16, 6) if dtype is FLOAT32 else (side, 1)
    # For four warps.
    timing = Timing(4.5, 1, 0.6, 0.2, 0.15, 2, scattered=1).weighted(
        (side / 32) ** 1.5 * products**0.4, side / 32
    )
    prior = Prior(timing, Unit.TENSOR_FLOAT16, 4 * side * side * terms * products)
    return ProductKernel(kernel, side, side, prior, terms)


FRAGMENTS = {dtype: [_fragments(dtype, side) for side in (32, 16)] for dtype in (*_HALVES, FLOAT32)}

_ENGINES = *PLAIN.values(), *SPLIT.values(), *BYTES.values()
ALL = (
    *(engines.mma.kernel for engines in _ENGINES),
    *(kernel for engines in _ENGINES if engines.ring for kernel in engines.ring.kernels),
    *(kernel for ring in chain(*BY_THREADS.values()) for kernel in ring.kernels),
    *(kernel for ring in TALL.values() for kernel in ring.kernels),
    *(tile.kernel for tile in chain(*FRAGMENTS.values())),
)
