"""Checks all that does not depend on addresses or scalars, in cuBLAS's order."""

from numbers import Integral
from typing import Any, NamedTuple, cast

from tilewise.blas import enums
from tilewise.blas.enums import COMPUTATIONS, DTYPES, ComputeType, DataType, Op
from tilewise.blas.operands import Extent
from tilewise.blas.status import BlasError, Status
from tilewise.core import _native
from tilewise.core.caching import recent
from tilewise.core.dtypes import UINT64, DType, Kind
from tilewise.core.overlap import overlaps_itself
from tilewise.core.problem import Precision
from tilewise.core.sizes import maximum, where
from tilewise.core.view import HOST, MAX_ALIGNMENT, Encoding, Layout

_LONGEST_SPAN = 1 << 48  # Bytes. No process has more addresses.


class Geometry(NamedTuple):
    k: int
    tabled: bool
    layouts: tuple[Layout, ...]  # Of op(a), op(b) and c, as count × rows × columns.
    extents: tuple[Extent, ...]
    result_extents: tuple[Extent, ...]  # If a and b are not read.
    scalar_type: DType
    precision: Precision


def _integer(name: str, value: Any, least: int | None = None, meaning: str = "") -> int:
    if not isinstance(value, _native.Symbol | Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = cast(int, value) if isinstance(value, _native.Symbol) else int(value)
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}{meaning}, not {number}")
    if not -(2**63) <= number < 2**63:
        raise BlasError(Status.DIMENSION_OVERFLOW, f"{name} = {number} does not fit 64 bits")
    return number


def _op(name: str, value: Any) -> Op:
    if isinstance(value, str) and value.upper() in Op.__members__:
        return Op[value.upper()]
    if isinstance(value, Integral) and int(value) in tuple(Op):
        return Op(int(value))
    raise ValueError(f"{name} must be Op.N, Op.T or Op.C, not {value!r}")


def _name_of(code: int) -> str:
    return next((known.name for known in (*DataType, *ComputeType) if known == code), str(code))


def _check_types(a_type: Any, b_type: Any, c_type: Any, compute_type: Any) -> None:
    for name, code in (("a_type", a_type), ("b_type", b_type), ("c_type", c_type)):
        if not isinstance(code, Integral) or int(code) not in enums.CUBLAS_DATA_TYPES:
            raise ValueError(f"{name} must be a DataType, not {code!r}")
    known = COMPUTATIONS.get(_integer("compute_type", compute_type))
    options = [signatures for signatures, _ in ([known] if known else COMPUTATIONS.values())]
    if a_type != b_type or not any((a_type, c_type) in signatures for signatures in options):
        raise BlasError(
            Status.NOT_SUPPORTED,
            "there is no product of {} and {} to {} with compute type {}".format(
                *map(_name_of, (a_type, b_type, c_type, compute_type))
            ),
        )


def _layout(
    name: str, op: Op, shape: tuple[int, int, int], dtype: DType, ld: Any, stride: Any
) -> Layout:
    """The layout of op(matrix), which has this `shape`."""
    stored_rows = shape[1] if op is Op.N else shape[2]
    ld = _integer(f"ld{name}", ld, maximum(stored_rows, 1), f", for the rows of {name} as stored")
    steps = _integer(f"stride_{name}", stride), *((1, ld) if op is Op.N else (ld, 1))
    strides = tuple(
        where(size > 1, step * dtype.itemsize, 0) for size, step in zip(shape, steps, strict=True)
    )
    encoding = Encoding(dtype, conjugated=op is Op.C and dtype.kind is Kind.COMPLEX)
    return Layout(shape, strides, encoding, HOST, MAX_ALIGNMENT)


def _extent(name: str, layout: Layout, tabled: bool, touched: bool) -> Extent:
    low, high = layout.span if touched else (0, 0)
    entries = layout.shape[0] * UINT64.itemsize if high else 0
    if maximum(high - low, entries) > _LONGEST_SPAN:
        raise BlasError(
            Status.DIMENSION_OVERFLOW,
            f"the sizes of {name} span {max(high - low, entries):,} bytes, which no memory has",
        )
    if tabled:
        return Extent(f"{name}_array", UINT64, 0, entries)
    return Extent(name, layout.dtype, low, high, written=name == "c")


def scalar_type_of(*options: Any) -> DType:
    """The type of alpha and beta, for options that have passed `check_geometry`."""
    _, _, a_type, _, c_type, compute_type, _, _ = options
    signatures, _ = COMPUTATIONS[compute_type]
    return DTYPES[signatures[a_type, c_type]]


def check_geometry(
    transa: Any, transb: Any, a_type: Any, b_type: Any, c_type: Any,
    compute_type: Any, algo: Any, tabled: bool,
    m: Any, n: Any, k: Any, lda: Any, ldb: Any, ldc: Any, count: Any = 1, *strides: Any,
) -> Geometry:  # fmt: skip
    """The arguments up to `tabled` are a call's options, and the others its sizes."""
    _check_types(a_type, b_type, c_type, compute_type)
    ops = _op("transa", transa), _op("transb", transb)
    m, n, k = _integer("m", m, 0), _integer("n", n, 0), _integer("k", k, 0)
    count = _integer("batch_count", count, 0)
    stride_a, stride_b, stride_c = strides or (0, 0, 0)
    a = _layout("a", ops[0], (count, m, k), DTYPES[a_type], lda, stride_a)
    b = _layout("b", ops[1], (count, k, n), DTYPES[b_type], ldb, stride_b)
    c = _layout("c", Op.N, (count, m, n), DTYPES[c_type], ldc, stride_c)
    if _integer("algo", algo) not in enums.ALGORITHMS:
        raise ValueError(f"algo must be -1 (the default), 0 to 23, 99 to 115 or 999, not {algo}")
    if compute_type not in COMPUTATIONS:
        # cuBLAS's batched functions give another status for this than cublasGemmEx does.
        status = Status.INVALID_VALUE if tabled or strides else Status.NOT_SUPPORTED
        raise BlasError(status, f"compute_type must be a ComputeType, not {compute_type}")
    signatures, precision = COMPUTATIONS[compute_type]

    works = 0 not in c.shape
    extents, result_extents = (
        (
            _extent("a", a, tabled, reads),
            _extent("b", b, tabled, reads),
            _extent("c", c, tabled, works),
        )
        for reads in (works, False)
    )
    if works and not tabled and overlaps_itself(c):
        raise BlasError(
            Status.DIMENSION_OVERLAP,
            f"results of {m}×{n} with ldc = {ldc} overlap when they are {stride_c} elements apart",
        )
    scalar_type = DTYPES[signatures[a_type, c_type]]
    return Geometry(k, tabled, (a, b, c), extents, result_extents, scalar_type, precision)


geometry_of = recent(check_geometry)
