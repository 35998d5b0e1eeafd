"""The reference loop, whose bits precision="reproducible" promises."""

import numpy as np

from support.data import COMPLEXES, FLOAT8, finfo, native
from support.rounding import fma, round_to

_NEED_FLOAT64 = {"int32", "int64", "uint32", "uint64", "float64", "complex128"}
_CANONICAL_NAN = {
    "float16": 0x7E00,
    "bfloat16": 0x7FC0,
    "float32": 0x7FC0_0000,
    "float64": 0x7FF8_0000_0000_0000,
}


def accumulator_of(*dtypes):
    """The real type that a float product of these operand and result types adds up in."""
    wide = any(np.dtype(dtype).name in _NEED_FLOAT64 for dtype in dtypes)
    return np.dtype(np.float64 if wide else np.float32)


def as_matrices(a, b):
    """A 1-D `a` as a row and a 1-D `b` as a column, and the axes that the product then drops."""
    a, b = native(a), native(b)
    dropped = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    return np.atleast_2d(a), b[:, None] if b.ndim == 1 else b, dropped


@np.errstate(all="ignore")
def components(values, dtype, count):
    """[real], or [real, imaginary]. A real value has the imaginary part +0."""
    values = native(values)
    if values.dtype.name in ("bfloat16", *FLOAT8):
        values = values.astype(np.float32)
    parts = [values.real, values.imag][:count]
    return [part.astype(dtype) for part in parts]


def _step(x, y, total):
    if len(total) == 1:
        return [fma(x[0], y[0], total[0])]
    real = fma(-x[1], y[1], fma(x[0], y[0], total[0]))
    return [real, fma(x[1], y[0], fma(x[0], y[1], total[1]))]


def _store(parts, dtype):
    real_type = finfo(dtype).dtype
    stored = round_to(np.stack(parts, axis=-1), real_type)
    bits = stored.view(f"u{real_type.itemsize}")
    bits[np.isnan(stored)] = _CANONICAL_NAN[real_type.name]
    return np.ascontiguousarray(stored).view(dtype)[..., 0]


@np.errstate(all="ignore")
def reference_product(a, b, dtype, *, alpha=None, beta=0, c=None):
    """The result of `matmul`; or, given `alpha`, of `gemm`. `dtype` is a float or complex type."""
    dtype = np.dtype(np.dtype(dtype).name)
    a, b, dropped = as_matrices(a, b)
    real_type = accumulator_of(a.dtype, b.dtype, dtype)
    count = 2 if dtype.name in COMPLEXES else 1

    def parts(values):
        return components(values, real_type, count)

    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    total = zero = parts(np.zeros(shape))
    left, right = parts(a), parts(b)
    for k in range(0 if alpha == 0 else a.shape[-1]):
        column, row = [x[..., :, k, None] for x in left], [y[..., k, None, :] for y in right]
        total = _step(column, row, total)

    if alpha is not None:
        addend = zero
        if beta != 0:
            factor, old = parts([complex(beta)]), parts(np.expand_dims(native(c), dropped))
            addend = [factor[0] * old[0]] if count == 1 else _step(factor, old, zero)
        total = _step(parts([complex(alpha)]), total, addend)
    return _store(total, dtype).squeeze(dropped)
