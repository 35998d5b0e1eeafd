"""The functions of the CUDA and OpenMP Python starter kit, under the names that it gives them."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tilewise
from tilewise.core.dtypes import Kind
from tilewise.core.numpy_types import encoding_of
from tilewise.frameworks.numpy.conversion import as_bare_array
from tilewise.ops.ladder import TILE_SIZES

__all__ = [
    "log_cuda_devices",
    "matmul_cuda",
    "matmul_openmp",
    "reduce_cuda",
    "reduce_openmp",
    "supports_cuda",
]

_WIDE_SUMS = {Kind.FLOAT: "float64", Kind.COMPLEX: "complex128"}


class _TileSizeError(ValueError, RuntimeError):
    """The kit raises a RuntimeError, and the rest of tilewise a ValueError."""


def _reduce(x: ArrayLike, device: str) -> Any:
    array = as_bare_array(x)
    dtype = _WIDE_SUMS.get(encoding_of(array.dtype).dtype.kind)
    return tilewise.sum(array, dtype=dtype, device=device).item()


def _matmul(a: ArrayLike, b: ArrayLike, rung: str, tile_size: int, device: str) -> Any:
    sizes = TILE_SIZES[rung]
    if not isinstance(tile_size, numbers.Integral) or tile_size not in sizes:
        raise _TileSizeError(
            f"tile_size must be an integer from {sizes[0]} to {sizes[-1]}, not {tile_size!r}"
        )
    kernel = f"{rung}:{int(tile_size)}"
    return tilewise.matmul(as_bare_array(a), as_bare_array(b), device=device, kernel=kernel)


def reduce_openmp(x: ArrayLike) -> Any:
    """Add up all of `x` on the CPU, into a Python number: in 64-bit integers, or in float64."""
    return _reduce(x, "cpu")


def reduce_cuda(x: ArrayLike) -> Any:
    """As `reduce_openmp`, on the first GPU."""
    return _reduce(x, "cuda")


def matmul_openmp(a: ArrayLike, b: ArrayLike, *, tile_size: int = 16) -> NDArray[Any]:
    """Return `a @ b` from the CPU's rung "tiled". Integers give 64 bits."""
    return np.asarray(_matmul(a, b, "tiled", tile_size, "cpu"))


def matmul_cuda(a: ArrayLike, b: ArrayLike, *, tile_size: int = 16) -> NDArray[Any]:
    """As `matmul_openmp`, from the first GPU's rung "shared"."""
    return np.asarray(_matmul(a, b, "shared", tile_size, "cuda"))


def supports_cuda() -> bool:
    """Whether there is a GPU that `reduce_cuda` and `matmul_cuda` can use."""
    from tilewise.gpu.properties import survey

    found = survey()
    return bool((found.nvrtc or found.hip) and found.gpus and found.gpus[0].tier)


def log_cuda_devices() -> None:
    """Print a line for each GPU, and why one cannot be used. `tilewise info` says more."""
    from tilewise.gpu.properties import survey

    found = survey()
    for card in found.gpus:
        nvidias = (
            f"compute capability {card.compute_capability}, "
            f"{card.multiprocessors} SMs, {card.cuda_cores} CUDA cores"
        )
        amds = f"{card.architecture}, {card.multiprocessors} multiprocessors"
        print(
            f"{card.name}: {card.model}, {nvidias if card.compute_capability else amds}, "
            f"{card.memory / 2**30:.1f} GiB, {card.shared_memory_per_block // 1024} KiB of shared "
            f"memory and {card.threads_per_block} threads for a block, warps of {card.warp_size}"
        )
    for problem in found.problems:
        print(f"CUDA: {problem}")
