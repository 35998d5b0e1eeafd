"""The kernels that read or write codes, with the priors of their timings."""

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

_THIN_COLUMNS, _THIN_TERMS = 32, 512


def _ring(
    name: str,
    method: str,
    narrow: DType,
    widths: tuple[int, int],
    timing: Timing,
    format: Format | None = None,
) -> RingKernel:
    """`narrow` is the type, beside float32, that it stores from its registers. Only weights have a
    `format`. They mostly store through one buffer, and the others have room for a whole strip."""
    narrowest, widest = widths
    buffers = 1 if format else widest * narrow.itemsize // LINE_BYTES
    types = CXX_NAMES[narrow] + (f", Format({format.code})" if format else "")
    is_few = method == "FewRowsMethod"
    parts = (
        f"{method}<{types}>",
        "FewRowsEngine"
        if is_few
        else f"ScaledEngine<{round_up(widest, BOX_LINES)}, {narrowest}, {buffers}>",
        f"ScaledFeeder<40, {int(bool(format))}>",
    )
    kernel = Kernel(
        f"wgmma_{name}_{format}_{narrow}" if format else f"wgmma_{name}_{narrow}",
        "wgmma/product.cuh",
        f"wgmma_product<{', '.join(parts)}, 2, 1>",
        structs.TensorArguments,
        threads=3 * tensor_kernels.GROUP_THREADS,
        tier="wgmma",
        shared_memory=tensor_kernels.HOPPER_SHARED_MEMORY,
        waits_itself=True,
        bare=CXX_NAMES[narrow] if is_few else "",
        grouped=not is_few,
    )
    unit = Unit.TENSOR_FLOAT16 if format else Unit.TENSOR_INT8
    prior = Prior(timing, unit, 128 * widest * STEP_TERMS)
    sum_itemsize = 0 if method == "ScaledByteMethod" else FLOAT32.itemsize
    row = f"wgmma_{name}_{format.bits}" if format else f"wgmma_{name}"  # For all types.
    return RingKernel(row, (kernel,), (128, 64), *widths, 1, prior, sum_itemsize, buffers=buffers)


# A step's wait is that of decoding, or of scaling, and then of the instructions.
_OF_WEIGHTS = Timing(9, 0.8, 0.28, 1.9, 0.85, 1, 2, fetch=0.004, turned=0.6)
_OF_FEW_ROWS = Timing(6, 0.5, 0.2, 0.5, 0.35, 1, 0, fetch=0.004)
_OF_BYTES = Timing(5, 0.8, 0.06, 3, 0.64, 1, 2)

WEIGHTS = {
    (format, dtype): _ring("weights", "WeightMethod", dtype, (WIDTH_STEP, 160), _OF_WEIGHTS, format)
    for format in formats.ALL
    for dtype in HALVES
}
FEW_ROWS = {
    (format, dtype): _ring(
        "few_rows", "FewRowsMethod", dtype, (WIDTH_STEP, MOST_FEW_ROWS), _OF_FEW_ROWS, format
    )
    for format in (formats.INT8, formats.INT4)
    for dtype in HALVES
}
FLOAT8 = {
    dtype: [
        _ring(f"float8_{width}", "Float8Method", dtype, (width, width), timing)
        for width, timing in ((256, _OF_BYTES), (128, _OF_BYTES.weighted(0.55, 0.5)))
    ]
    for dtype in HALVES
}
SCALED_BYTES = {
    dtype: _ring("scaled_bytes", "ScaledByteMethod", dtype, (256, 256), _OF_BYTES)
    for dtype in HALVES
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
    *(each.kernels[0] for each in _RINGS),
    *(tile.kernel for tile in THIN.values()),
    COPY_BYTES,
)
