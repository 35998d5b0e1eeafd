"""The kernels that read or write codes, with the priors of their timings."""

from tilewise.core.conversion import Step
from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import structs, tensor_kernels
from tilewise.gpu.products.kernels import (
    CXX_NAMES,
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

_HALVES = FLOAT16, BFLOAT16
_THIN_COLUMNS, _THIN_TERMS = 32, 512


def _ring(
    name: str, method: str, narrow: DType, widths: tuple[int, int], timing: Timing, unit: Unit
) -> RingKernel:
    """`narrow` is the type, beside float32, that it stores from its registers."""
    (narrowest, widest), of_weights = widths, unit is Unit.TENSOR_FLOAT16
    parts = f"{method}<{CXX_NAMES[narrow]}>", f"ScaledEngine<{widest}, {narrowest}>"
    registers = 40 if widest < 256 else 24  # Of the feeder.
    kernel = Kernel(
        f"wgmma_{name}_{narrow}",
        "wgmma/product.cuh",
        f"wgmma_product<{', '.join(parts)}, TmaFeeder<{registers}, {int(of_weights)}>, 2, 1>",
        structs.TensorArguments,
        threads=3 * tensor_kernels.GROUP_THREADS,
        tier="wgmma",
        shared_memory=tensor_kernels.HOPPER_SHARED_MEMORY,
        waits_itself=True,
        grouped=True,
    )
    prior = Prior(timing, unit, 128 * widest * STEP_TERMS)
    sum_itemsize = 0 if method == "ScaledByteMethod" else FLOAT32.itemsize
    return RingKernel(kernel.name, (kernel,), (128, 64), narrowest, widest, 1, prior, sum_itemsize)


# A step's wait is that of decoding, or of scaling, and then of the instructions.
_OF_WEIGHTS = Timing(5, 0.8, 0.28, 1.5, 0.62, 1, 2, fetch=0.004, turned=0.6)
_OF_BYTES = Timing(5, 0.8, 0.06, 3, 0.64, 1, 2)

WEIGHTS = {
    dtype: _ring(
        "weights", "WeightMethod", dtype, (WIDTH_STEP, 128), _OF_WEIGHTS, Unit.TENSOR_FLOAT16
    )
    for dtype in _HALVES
}
FLOAT8 = {
    dtype: [
        _ring(f"float8_{width}", "Float8Method", dtype, (width, width), timing, Unit.TENSOR_INT8)
        for width, timing in ((256, _OF_BYTES), (128, _OF_BYTES.weighted(0.55, 0.5)))
    ]
    for dtype in _HALVES
}
SCALED_BYTES = {
    dtype: _ring("scaled_bytes", "ScaledByteMethod", dtype, (256, 256), _OF_BYTES, Unit.TENSOR_INT8)
    for dtype in _HALVES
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

_RINGS = *WEIGHTS.values(), *FLOAT8[FLOAT16], *FLOAT8[BFLOAT16], *SCALED_BYTES.values()
ALL = (
    *(ring.kernels[0] for ring in _RINGS),
    *(tile.kernel for tile in THIN.values()),
    COPY_BYTES,
    *CONVERSIONS.values(),
)
