"""The element types, apart from any framework."""

from dataclasses import dataclass
from enum import IntEnum


class Kind(IntEnum):
    """Ordered: a value may be cast to its own kind or a higher one."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class DType:
    """There is one instance per type, so they compare and hash by identity."""

    name: str
    code: int  # The value of `enum class Type` in the CPU and GPU kernels.
    kind: Kind
    itemsize: int
    signed: bool = True

    @property
    def real_itemsize(self) -> int:
        """The size of one component."""
        return self.itemsize // 2 if self.kind is Kind.COMPLEX else self.itemsize

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return named, (self.name,)


ALL = (
    BOOL := DType("bool", 0, Kind.BOOL, 1, signed=False),
    INT8 := DType("int8", 1, Kind.INTEGER, 1),
    INT16 := DType("int16", 2, Kind.INTEGER, 2),
    INT32 := DType("int32", 3, Kind.INTEGER, 4),
    INT64 := DType("int64", 4, Kind.INTEGER, 8),
    UINT8 := DType("uint8", 5, Kind.INTEGER, 1, signed=False),
    UINT16 := DType("uint16", 6, Kind.INTEGER, 2, signed=False),
    UINT32 := DType("uint32", 7, Kind.INTEGER, 4, signed=False),
    UINT64 := DType("uint64", 8, Kind.INTEGER, 8, signed=False),
    FLOAT16 := DType("float16", 9, Kind.FLOAT, 2),
    BFLOAT16 := DType("bfloat16", 10, Kind.FLOAT, 2),
    FLOAT32 := DType("float32", 11, Kind.FLOAT, 4),
    FLOAT64 := DType("float64", 12, Kind.FLOAT, 8),
    COMPLEX64 := DType("complex64", 13, Kind.COMPLEX, 8),
    COMPLEX128 := DType("complex128", 14, Kind.COMPLEX, 16),
)

FLOAT8 = (
    FLOAT8_E4M3 := DType("float8_e4m3fn", 15, Kind.FLOAT, 1),
    FLOAT8_E5M2 := DType("float8_e5m2", 16, Kind.FLOAT, 1),
)
"""Only operands have these, so they are not among ALL."""

BY_CODE = *ALL, *FLOAT8
BY_NAME = {dtype.name: dtype for dtype in BY_CODE}
REAL_TYPES = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}


def named(name: str) -> DType:
    try:
        return BY_NAME[name]
    except KeyError:
        raise TypeError(f"type {name} is not supported; use one of {', '.join(BY_NAME)}") from None
