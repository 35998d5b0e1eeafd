"""Runs a product that was taken from NumPy."""

import cmath
from collections.abc import Callable

import numpy as np

from tilewise.core import _native_numpy as hooks
from tilewise.frameworks.numpy.subscripts import Array
from tilewise.ops.preparation import prepare_sum

Matmul = Callable[..., Array]

_LONG_BOOL_SUM = 2048


def multiply(matmul: Matmul, a: Array, b: Array, out: Array, device: str | None) -> None:
    k = a.shape[-1]
    if k >= _LONG_BOOL_SUM and out.dtype == bool and not _overlaps(out, a, b):
        # NumPy ends each sum at its first true term, which in dense operands comes early.
        multiply(matmul, a[..., : k // 16], b[..., : k // 16, :], out, None)
        if out.all():
            return
    matmul(a, b, out=out, device=device)


def _overlaps(out: Array, *operands: Array) -> bool:
    return any(np.may_share_memory(out, operand) for operand in operands)


def float_errors(a: Array, b: Array, out: Array) -> int:
    """Those that the result shows, for `numpy.errstate`. Our kernels keep no flags."""
    if out.dtype.kind not in "fc":
        return 0
    wide = "complex128" if out.dtype.kind == "c" else "float64"
    # On all threads, this is many times faster than `isfinite`.
    if cmath.isfinite(prepare_sum(out, None, False, None, wide, "full", None, None).run()):
        return 0

    def is_new(test: Callable[[Array], Array]) -> bool:
        """Whether an element passes the test, though nothing in its row and its column does."""
        rows, columns = test(a).any(-1, keepdims=True), test(b).any(-2, keepdims=True)
        return bool((test(out) & ~rows & ~columns).any())

    return hooks.OVERFLOW * is_new(_is_not_finite) | hooks.INVALID * is_new(np.isnan)


def _is_not_finite(array: Array) -> Array:
    return ~np.isfinite(array)
