"""The plain `tilewise bench`: one shape in a few types, beside every installed peer."""

from collections.abc import Sequence

from tilewise.bench.cases import Case, Peer, Row, product, streaming
from tilewise.bench.peers import CUPY, NUMPY, PYTORCH, PYTORCH_INT8, PYTORCH_TF32
from tilewise.dtypes import FLOAT16, FLOAT32, INT8, INT64, DType, Kind
from tilewise.ops.problem import Precision

DEFAULT_SIZES = 1024, 512, 2048
_DEFAULT_TYPES = FLOAT32, FLOAT16, INT8, INT64
_SUM_LENGTH = 2**26


def _pytorch(dtype: DType, precision: Precision, device: str) -> Peer:
    if dtype is INT8:
        return PYTORCH_INT8
    return PYTORCH_TF32 if (dtype, precision) == (FLOAT32, "fast") and device != "cpu" else PYTORCH


def quick_row(
    sizes: Sequence[int], types: Sequence[DType], precision: Precision, device: str
) -> Row:
    """N×K by K×M in the given types; with none given, in the default types, and a sum."""
    rows, depth, columns = sizes
    defaults = [t for t in _DEFAULT_TYPES if precision != "exact" or t.kind is Kind.INTEGER]
    cases = []
    for dtype in types or defaults:
        wide_integer = dtype.kind is Kind.INTEGER and dtype.itemsize > 1
        has_blas = dtype.kind >= Kind.FLOAT and dtype.itemsize >= 4
        for values in ("random", "byte values") if wide_integer else ("random",):
            work = product(dtype.name, (rows, columns, depth), values=values, precision=precision)
            peers = NUMPY, _pytorch(dtype, precision, device), CUPY
            cases.append(Case(work, peers, may_shorten=not has_blas))
    if not types:
        work = streaming("sum", "float32", _SUM_LENGTH, precision=precision)
        cases.append(Case(work, (NUMPY, PYTORCH, CUPY)))
    return Row(device, "", cases)
