"""Each framework's own arithmetic, which only `kernel="vendor"` calls."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tilewise.core.caching import memoized
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import numpy_dtype


class VendorLibrary(NamedTuple):
    module: Any  # Has NumPy's sum, linalg.norm, moveaxis and zeros_like.
    matmul: Callable[..., Any]  # Returns its keyword `out` if it wrote there.
    dtype: Callable[[DType], Any]
    cast: Callable[[Any, DType], Any]  # Copies only if the type changes.
    scope: Callable[[int], AbstractContextManager[Any]]  # To enter around calls on a device.
    multiplies_integers_on_gpu: bool = True


def _astype(array: Any, dtype: DType) -> Any:
    return array.astype(numpy_dtype(dtype), copy=False)


def _numpy() -> VendorLibrary:
    from tilewise.core._native_numpy import set_bypassed

    @contextmanager
    def unaltered(device: int) -> Iterator[None]:
        """`accelerate` would send a call back to our kernels."""
        was_bypassed = set_bypassed(True)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            set_bypassed(was_bypassed)

    return VendorLibrary(np, np.matmul, numpy_dtype, _astype, unaltered)


def _cupy() -> VendorLibrary:
    import cupy

    def matmul(a: Any, b: Any, out: Any = None) -> Any:
        if a.dtype.name == "bfloat16" and max(a.ndim, b.ndim) > 2:  # CuPy has no batches of it.
            return cupy.matmul(a.astype("float32"), b.astype("float32"))
        return cupy.matmul(a, b, out=out)

    return VendorLibrary(cupy, matmul, numpy_dtype, _astype, cupy.cuda.Device)


def _torch() -> VendorLibrary:
    import torch

    def torch_dtype(dtype: DType) -> Any:
        return getattr(torch, dtype.name)

    @contextmanager
    def unaltered(device: int) -> Iterator[None]:
        """`accelerate` would send a call back here, and autocast would narrow its operands."""
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
            yield

    def cast(tensor: Any, dtype: DType) -> Any:
        return tensor.to(torch_dtype(dtype))

    return VendorLibrary(
        torch, torch.matmul, torch_dtype, cast, unaltered, multiplies_integers_on_gpu=False
    )


def _jax() -> VendorLibrary:
    import jax
    import jax.numpy as jnp

    def held_type(dtype: DType) -> Any:
        return jax.dtypes.canonicalize_dtype(numpy_dtype(dtype))

    def matmul(a: Any, b: Any, out: None = None) -> Any:
        return jnp.matmul(a, b, precision="highest")

    return VendorLibrary(
        jnp, matmul, held_type, lambda x, dtype: x.astype(held_type(dtype)), nullcontext
    )


_LIBRARIES = {"NumPy": _numpy, "CuPy": _cupy, "PyTorch": _torch, "JAX": _jax}


@memoized
def library_of(framework_name: str) -> VendorLibrary | None:
    return _LIBRARIES[framework_name]() if framework_name in _LIBRARIES else None
