"""Random products, of the kinds that programs compute."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from tilewise.core import dtypes, formats
from tilewise.core.dtypes import DType
from tilewise.core.formats import Format
from tilewise.core.problem import Axis, Matrix, Precision, Product
from tilewise.core.view import MAX_ALIGNMENT, Encoding, Layout
from tilewise.ops.promotion import product_accumulator
from tilewise.ops.scheme import Scheme

MOST_BYTES = 256 << 20
"""Of the two operands together, and of the result."""

# The operands' type, the result's, and the precision; each with its share of the draws.
_TYPES: dict[tuple[str, str, Precision], int] = {
    ("bfloat16", "bfloat16", "full"): 6,
    ("float16", "float16", "full"): 5,
    ("float32", "float32", "full"): 7,
    ("float32", "float32", "fast"): 1,
    ("float64", "float64", "full"): 3,
    ("complex64", "complex64", "full"): 1,
    ("complex64", "complex64", "fast"): 1,
    ("complex128", "complex128", "full"): 1,
    ("int8", "int32", "full"): 2,
    ("int8", "int64", "full"): 1,
    ("int32", "int32", "full"): 1,
    ("int64", "int64", "full"): 1,
}
# The type or the format of `a`, and the format of the weights in `b`.
_CODES = [
    ("bfloat16", "int4"),
    ("bfloat16", "int8"),
    ("float32", "int4"),
    ("float8_e4m3fn", "float8_e4m3fn"),
    ("int8", "int8"),
]
_SHARE_OF_CODES, _SHARE_OF_LAYERS = 0.1, 0.15
_BLOCK_OF_4_BITS = 128
_LAYOUTS = "nn", "nt", "tn", "tt"
_WIDTHS = 512, 768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 8192, 11008, 14336


def _matrix(dtype: DType, rows: int, columns: int, order: str) -> Matrix:
    row_step, column_step = (columns, 1) if order == "n" else (1, rows)
    strides = row_step * dtype.itemsize * (rows > 1), column_step * dtype.itemsize * (columns > 1)
    return Matrix(Encoding(dtype), *strides, MAX_ALIGNMENT)


def _codes(format: Format, rows: int, k: int) -> Matrix:
    """With a scale for each row, or for each block of it if they have 4 bits."""
    scheme = Scheme(format, (1, _BLOCK_OF_4_BITS if format.bits == 4 else None))
    scheme = scheme._replace(padding=-k % format.per_chunk)
    return scheme.matrix(
        Layout.dense(scheme.codes_shape((rows, k)), dtypes.UINT8, 0),
        Layout.dense(scheme.scales_shape((rows, k)), dtypes.FLOAT32, 0),
    )


class Shape(NamedTuple):
    """A product of dense arrays."""

    dtype: str
    result: str
    precision: Precision
    layout: str  # For each operand, "n" if it is row-major, else "t".
    m: int
    n: int
    k: int
    batch: int
    format: str = ""  # Of `b`, if it has codes. There is then no batch, and the layout is "nt".

    @property
    def fits(self) -> bool:
        operands = (self.m + self.n) * self.k * dtypes.named(self.dtype).itemsize
        result = self.m * self.n * dtypes.named(self.result).itemsize
        return self.batch * max(operands, result) <= MOST_BYTES

    def problem(self) -> Product:
        dtype, result = dtypes.named(self.dtype), dtypes.named(self.result)
        m, n, k = self.m, self.n, self.k
        strides = m * k * dtype.itemsize, k * n * dtype.itemsize, m * n * result.itemsize
        a, b = _matrix(dtype, m, k, self.layout[0]), _matrix(dtype, k, n, self.layout[1])
        if self.format:
            a = _codes(formats.named(self.dtype), m, k) if self.dtype == self.format else a
            b = _codes(formats.named(self.format), n, k).transposed()
        return Product(
            m,
            n,
            k,
            (Axis(self.batch, strides),) if self.batch > 1 else (),
            a,
            b,
            _matrix(result, m, n, "n"),
            product_accumulator(dtype, dtype, result),
            self.precision,
        )

    def __str__(self) -> str:
        sizes = f"{self.batch} × " * (self.batch > 1) + f"{self.m}×{self.n}×{self.k}"
        types = " ".join(filter(None, [self.dtype, self.format]))
        return f"{types}→{self.result} {self.precision} {self.layout} {sizes}"


_Sizes = tuple[int, int, int, int]
_Side = Callable[[int, int], int]


def _between(source: Random, least: int, most: int) -> int:
    """Each doubling is as likely as any other."""
    return round(float(least * (most / least) ** source.random()))


def _general(source: Random, side: _Side) -> _Sizes:
    return side(16, 8192), side(16, 8192), side(16, 8192), 1


def _any(source: Random, side: _Side) -> _Sizes:
    return side(1, 8192), side(1, 8192), side(1, 8192), 1


def _middling(source: Random, side: _Side) -> _Sizes:
    return side(256, 6144), side(256, 6144), side(64, 6144), 1


def _few_lines(source: Random, side: _Side) -> _Sizes:
    few, many = source.choice([1, _between(source, 2, 64), side(2, 64)]), side(64, 65536)
    m, n = source.choice([(few, many), (many, few)])
    return m, n, side(16, 32768), 1


def _vector(source: Random, side: _Side) -> _Sizes:
    return 1, side(16, 16384), side(16, 16384), 1


def _layer(source: Random, side: _Side) -> _Sizes:
    return side(1, 8192), source.choice(_WIDTHS), source.choice(_WIDTHS), 1


def _long_k(source: Random, side: _Side) -> _Sizes:
    return side(2, 512), side(2, 512), side(4096, 2**21), 1


def _batch(source: Random, side: _Side) -> _Sizes:
    m, n, k = source.choice([[side(2, 256)] * 3, [side(2, 256) for _ in range(3)]])
    return m, n, k, max(_between(source, 2**16, 2**25) // (m * n + m * k + k * n), 2)


_KINDS = (
    _any,
    _any,
    _general,
    _middling,
    _middling,
    _few_lines,
    _vector,
    _layer,
    _layer,
    _long_k,
    _batch,
    _batch,
)


def draw(source: Random) -> Shape:
    """It may not fit."""
    (types,) = source.choices(list(_TYPES), list(_TYPES.values()))
    grain = source.choice([1, 16, 64])

    def side(least: int, most: int) -> int:
        size = _between(source, least, most)
        step = min(grain, 1 << size.bit_length() - 1)
        return round(size / step) * step

    if source.random() < _SHARE_OF_CODES:
        dtype, format = source.choice(_CODES)
        sizes = source.choice([_layer, _few_lines])(source, side)
        return Shape(
            dtype, "float32" if dtype == "float32" else "bfloat16", "full", "nt", *sizes, format
        )
    if source.random() < _SHARE_OF_LAYERS:  # The commonest products of all.
        n, k = (64 * source.randint(16, 256) for _ in range(2))
        return Shape("bfloat16", "bfloat16", "full", "nt", _between(source, 8, 2048), n, k, 1)
    return Shape(*types, source.choice(_LAYOUTS), *source.choice(_KINDS)(source, side))


def near(shape: Shape, source: Random) -> Shape:
    """One that the same kernels are likely to take."""

    def varied(size: int) -> int:
        return source.choice([size, size, 2 * size, size // 2]) if size > 1 else 1

    layout = (
        shape.layout if shape.format else source.choice([shape.layout, source.choice(_LAYOUTS)])
    )
    m, n, k, batch = map(varied, (shape.m, shape.n, shape.k, shape.batch))
    return shape._replace(layout=layout, m=m, n=n, k=k, batch=batch)
