"""The type of a result, and the type that its arithmetic is done in."""

from collections.abc import Sequence

from tilewise.core.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT8,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT32,
    UINT64,
    DType,
    Kind,
)


def _listed(operands: Sequence[DType]) -> str:
    return " and ".join(dtype.name for dtype in operands)


def _exceeds_float32(dtype: DType) -> bool:
    return dtype.itemsize > 2 if dtype.kind is Kind.INTEGER else dtype.real_itemsize > 4


def _float_type(kind: Kind, double: bool) -> DType:
    if kind is Kind.COMPLEX:
        return COMPLEX128 if double else COMPLEX64
    return FLOAT64 if double else FLOAT32


def default_result(operands: Sequence[DType], shuns_uint64: bool) -> DType:
    """The type of a sum of products of these operands. Bools are counted."""
    kind = max(dtype.kind for dtype in operands)
    if kind >= Kind.FLOAT:
        if len(set(operands)) == 1 and operands[0] not in FLOAT8:
            return operands[0]
        return _float_type(kind, any(map(_exceeds_float32, operands)))
    if any(dtype.signed for dtype in operands):
        if UINT64 in operands:
            raise TypeError(f"no integer type holds both {_listed(operands)}; choose with dtype=")
        return INT64
    if kind is Kind.BOOL or (shuns_uint64 and all(dtype.itemsize == 1 for dtype in operands)):
        return INT64
    return UINT64


def beside_quantized(other: DType) -> DType:
    """The result's type for a product of a Quantized and an array of type `other`."""
    return other if other.kind >= Kind.FLOAT and other not in FLOAT8 else FLOAT32


def residue_type(
    operands: Sequence[DType], named: DType | None, modulus: int, shuns_uint64: bool
) -> DType:
    if any(dtype.kind > Kind.INTEGER for dtype in operands):
        raise TypeError(f"a modulus is for integer operands, not {_listed(operands)}")
    if named is None:  # int64 holds every residue, also of uint64.
        is_signed = any(dtype.signed for dtype in operands)
        return INT64 if is_signed else default_result(operands, shuns_uint64)
    if named.kind is not Kind.INTEGER or modulus > 2 ** (8 * named.itemsize - named.signed):
        raise TypeError(
            f"the result must be of an integer type that holds {modulus - 1}, not {named}"
        )
    return named


def named_result(
    operands: Sequence[DType], requested: DType | None, out: DType | None
) -> DType | None:
    """The result type that the caller named, if any, once it is known to lose no kind."""
    if requested is not None and out is not None and requested is not out:
        raise TypeError(f"dtype={requested} contradicts out, which holds {out}")
    result = requested or out
    if result in FLOAT8:
        raise TypeError(f"a result cannot be {result}; tilewise.quantize rounds floats to that")
    if result is not None and any(dtype.kind > result.kind for dtype in operands):
        raise TypeError(f"cannot cast from {_listed(operands)} to {result}, which is a lower kind")
    return result


def product_accumulator(a: DType, b: DType, result: DType) -> DType:
    if result is BOOL:
        return BOOL
    if result.kind is Kind.INTEGER:
        # The low bits of a sum of products depend on the operands' low bits alone.
        return UINT64 if result.itemsize == 8 else UINT32
    return _float_type(result.kind, any(map(_exceeds_float32, (a, b, result))))
