"""The formats of quantised codes, and how they lie in memory.

Codes of 8 bits are plain bytes. Those of 4 bits come in chunks of 32, which are eight 16-bit words:
bits 4j to 4j + 3 of word h hold code 8j + h. So one shift and one mask give a CPU eight neighbours,
and a GPU thread the pair that tensor cores want of it. An int4 is stored with 8 added.
"""

from dataclasses import dataclass

from tilewise.core import dtypes
from tilewise.core.dtypes import DType

CHUNK_BYTES = 16


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Format:
    name: str
    code: int  # The value of `enum class Format` in the CPU and GPU kernels.
    bits: int
    largest: float  # `quantize` gives this code to a block's largest magnitude.
    dtype: DType  # Of one code, as the caller sees it.

    @property
    def is_integer(self) -> bool:
        return self.dtype is dtypes.INT8

    @property
    def per_chunk(self) -> int:
        return 8 * CHUNK_BYTES // self.bits

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return named, (self.name,)


ALL = (
    INT8 := Format("int8", 0, 8, 127, dtypes.INT8),
    INT4 := Format("int4", 1, 4, 7, dtypes.INT8),
    E4M3 := Format("float8_e4m3fn", 2, 8, 448, dtypes.FLOAT8_E4M3),
    E5M2 := Format("float8_e5m2", 3, 8, 57344, dtypes.FLOAT8_E5M2),
    E2M1 := Format("float4_e2m1fn", 4, 4, 6, dtypes.UINT8),
)

BY_NAME = {format.name: format for format in ALL}


def named(name: str) -> Format:
    if not isinstance(name, str) or name not in BY_NAME:
        raise ValueError(f"format must be one of {tuple(BY_NAME)}, not {name!r}")
    return BY_NAME[name]
