"""The kernels that read or write codes, with the priors of their timings."""

from dataclasses import replace

from tilewise.core import formats
from tilewise.core.conversion import Step
from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tilewise.core.formats import Format
from tilewise.core.sizes import round_up
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import structs, tensor_kernels
from tilewise.gpu.products.kernels import (
    BOX_LINES,
    CXX_NAMES,
    LINE_BYTES,
    PREPASS_TILE,
    THREADS,
    ProductKernel,
    fma_prior,
)
from tilewise.gpu.products.tensor_kernels import WIDTH_STEP, RingKernel
from tilewise.gpu.timings.figures import Prior, Timing
from tilewise.gpu.timings.rates import Unit

STEP_TERMS = 128  # On tensor cores.
CHUNK_CODES = 32
FLOAT8_COLUMNS = 128  # Of one instruction, which share a scale that follows k.
WIDEST_FOR_SHORT_BLOCKS = 64  # Those that end within a step.
MOST_FEW_ROWS = 64
HALVES = FLOAT16, BFLOAT16

_HEIGHTS = 128, 64
_THIN_COLUMNS, _THIN_TERMS = 32, 512


def _kernel(
    name: str, method: str, engine: str, narrow: DType, format: Format | None = None
) -> Kernel:
    """`narrow` is the type, beside float32, that it stores from its registers. Only weights have a
    `format`."""
    types = CXX_NAMES[narrow] + (f", Format({format.code})" if format else "")
    feeder = f"ScaledFeeder<40, {int(bool(format))}>"
    return Kernel(
        f"wgmma_{name}_{format}_{narrow}" if format else f"wgmma_{name}_{narrow}",
        "wgmma/product.cuh",
        f"wgmma_product<{method}<{types}>, {engine}, {feeder}, 2, 1>",
        structs.TensorArguments,
        threads=3 * tensor_kernels.GROUP_THREADS,
        tier="wgmma",
        shared_memory=tensor_kernels.HOPPER_SHARED_MEMORY,
        waits_itself=True,
        grouped=True,
    )


def _for_weights(name: str, kernels: tuple[Kernel, ...], widest: int, timing: Timing) -> RingKernel:
    """They store through one buffer."""
    prior = Prior(timing, Unit.TENSOR_FLOAT16, 128 * widest * STEP_TERMS)
    return RingKernel(
        name, kernels, _HEIGHTS, WIDTH_STEP, widest, 1, prior, FLOAT32.itemsize, buffers=1
    )


def _weights(format: Format, narrow: DType) -> RingKernel:
    """One kernel with a loop for each width would take too long to compile."""

    def kernel(name: str, least: int, most: int) -> Kernel:
        engine = f"ScaledEngine<{round_up(most, BOX_LINES)}, {least}, 1>"
        return _kernel(name, "WeightMethod", engine, narrow, format)

    middle, widest = WIDEST_FOR_SHORT_BLOCKS, 160
    wide = replace(kernel("weights_wide", middle + WIDTH_STEP, widest), only_direct=True)
    kernels = kernel("weights", WIDTH_STEP, middle), wide
    ring = _for_weights(f"wgmma_weights_{format.bits}", kernels, widest, _OF_WEIGHTS)
    return replace(ring, widest_indirect=middle)


def _few_rows(format: Format, narrow: DType) -> RingKernel:
    kernel = _kernel("few_rows", "FewRowsMethod", "FewRowsEngine", narrow, format)
    kernel = replace(kernel, bare=CXX_NAMES[narrow], grouped=False)
    return _for_weights(f"wgmma_few_rows_{format.bits}", (kernel,), MOST_FEW_ROWS, _OF_FEW_ROWS)


def _for_bytes(name: str, method: str, narrow: DType, width: int, timing: Timing) -> RingKernel:
    """Codes in both operands. The buffers have room for a whole strip."""
    buffers = width * narrow.itemsize // LINE_BYTES
    kernel = _kernel(name, method, f"ScaledEngine<{width}, {width}, {buffers}>", narrow)
    prior = Prior(timing, Unit.TENSOR_INT8, 128 * width * STEP_TERMS)
    sum_itemsize = 0 if method == "ScaledByteMethod" else FLOAT32.itemsize
    return RingKernel(
        f"wgmma_{name}", (kernel,), _HEIGHTS, width, width, 1, prior, sum_itemsize, buffers=buffers
    )


def _float8(narrow: DType) -> list[RingKernel]:
    wide = _for_bytes("float8_256", "Float8Method", narrow, 256, _OF_BYTES)
    wide = replace(wide, kernels=(replace(wide.kernels[0], only_direct=True),), widest_indirect=0)
    timing = _OF_BYTES.weighted(0.55, 0.5)
    return [wide, _for_bytes("float8_128", "Float8Method", narrow, 128, timing)]


# A step's wait is that of decoding, or of scaling, and then of the instructions.
_OF_WEIGHTS = Timing(9, 0.8, 0.28, 1.9, 0.85, 1, 2, fetch=0.004, turned=0.6)
_OF_FEW_ROWS = Timing(6, 0.5, 0.2, 0.5, 0.35, 1, 0, fetch=0.004)
_OF_BYTES = Timing(5, 0.8, 0.06, 3, 0.64, 1, 2)

WEIGHTS = {(format, dtype): _weights(format, dtype) for format in formats.ALL for dtype in HALVES}
FEW_ROWS = {
    (format, dtype): _few_rows(format, dtype)
    for format in (formats.INT8, formats.INT4)
    for dtype in HALVES
}
FLOAT8 = {dtype: _float8(dtype) for dtype in HALVES}
SCALED_BYTES = {
    dtype: _for_bytes("scaled_bytes", "ScaledByteMethod", dtype, 256, _OF_BYTES) for dtype in HALVES
}


def _thin(vectors: int) -> ProductKernel:
    kernel = Kernel(
        f"coded_thin_{vectors}",
        "codes/thin.cuh",
        f"coded_thin_product<{vectors}>",
        structs.CodedThinArguments,
        threads=128,
        resident_blocks=3,
        grouped=True,
    )
    timing = Timing(5, 1, 1.2, 0.2, 0.4 + 0.08 * vectors, narrow_loads=8)
    prior = fma_prior(timing, FLOAT32, vectors * _THIN_COLUMNS * _THIN_TERMS)
    return ProductKernel(kernel, vectors, _THIN_COLUMNS, prior, _THIN_TERMS)


THIN = {vectors: _thin(vectors) for vectors in (1, 8)}

COPY_BYTES = Kernel(
    "copy_bytes",
    "planes/copy.cuh",
    "copy_bytes",
    structs.PrepassArguments,
    THREADS,
    tier="mma",
    resident_blocks=4,
    shared_memory=PREPASS_TILE * (PREPASS_TILE + 1) * 4,
    bare="u8",
)

CONVERSIONS = {
    step: Kernel(
        name, "codes/conversion.cuh", name, structs.ConversionArguments, THREADS, resident_blocks=3
    )
    for step, name in zip(Step, ("find_scales", "encode_values", "decode_values"), strict=True)
}

_RINGS = (
    *FEW_ROWS.values(),
    *WEIGHTS.values(),
    *FLOAT8[FLOAT16],
    *FLOAT8[BFLOAT16],
    *SCALED_BYTES.values(),
)
PRODUCTS = (
    *(kernel for each in _RINGS for kernel in each.kernels),
    *(tile.kernel for tile in THIN.values()),
    COPY_BYTES,
)
