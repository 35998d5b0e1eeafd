"""Whom we are compared with, and how each contestant is called."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import tilewise
from tilewise.bench import cccl, pointers
from tilewise.bench.cases import ArraySpec, Peer, Work
from tilewise.bench.libraries import Library
from tilewise.core import platforms
from tilewise.core.dtypes import FLOAT32
from tilewise.gpu import float_float

Call = Callable[[], Any]

_NUMPY_CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "@": operator.matmul,
    "dot": np.dot,
    "einsum": partial(np.einsum, "ij,jk->ik"),
    "matrix_power": lambda a, same: np.linalg.matrix_power(a, 2),
}


def called_by_name(work: Work) -> Work:
    return replace(work, numpy_call=None)


def _in_float32(work: Work) -> Work:
    operands = tuple(replace(operand, dtype=FLOAT32) for operand in work.operands)
    return replace(work, operands=operands, dtype=None)


def _unquantized(work: Work) -> Work:
    return replace(work, operands=tuple(replace(each, format=None) for each in work.operands))


def _scaled_mm(torch: Any, a: Any, b: Any) -> Call:
    """It wants `a` by rows, and all else by columns."""
    b_codes, *scales = (each.T.contiguous().T for each in (b.codes, a.scales, b.scales))
    return partial(torch._scaled_mm, a.codes, b_codes, *scales, out_dtype=torch.bfloat16)


def _grouped_mm(torch: Any, a: Any, b: Any, ends: Any) -> Any:
    return torch._grouped_mm(a, b, offs=ends)


def _flint(numpy: Any, a: Any, b: Any, modulus: int) -> Call:
    matrix = import_module("flint").nmod_mat
    return partial(operator.mul, matrix(a.tolist(), modulus), matrix(b.tolist(), modulus))


def _through_float64(numpy: Any, a: Any, b: Any) -> Any:
    return (a.astype(numpy.float64) @ b.astype(numpy.float64)).astype(a.dtype)


def _with_tf32(torch: Any, a: Any, b: Any) -> Any:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision(before)


def _round_trip(torch: Any, *operands: Any) -> Any:
    arrays = [operand.cuda() for operand in operands]
    return (arrays[0] @ arrays[1] if len(arrays) == 2 else arrays[0].sum()).cpu()


NUMPY = Peer("NumPy", "NumPy")
NUMPY_FLOAT32 = Peer("NumPy float32", "NumPy", substitute=_in_float32)
NUMPY_DETOUR = Peer("NumPy via float64", "NumPy", _through_float64)
NUMPY_UNQUANTIZED = Peer("NumPy float32", "NumPy", substitute=_unquantized)
FLINT = Peer("python-flint", "NumPy", bind=_flint, gives_array=False)
DASK = Peer("Dask", "NumPy")
PYTORCH = Peer("PyTorch", "PyTorch")
PYTORCH_FLOAT32 = Peer("PyTorch float32", "PyTorch", substitute=_in_float32)
PYTORCH_INT8 = Peer("PyTorch _int_mm", "PyTorch", lambda torch, a, b: torch._int_mm(a, b))
PYTORCH_SCALED = Peer("PyTorch _scaled_mm", "PyTorch", bind=_scaled_mm)
PYTORCH_GROUPED = Peer("PyTorch _grouped_mm", "PyTorch", _grouped_mm)
PYTORCH_TF32 = Peer("PyTorch TF32", "PyTorch", _with_tf32)
PYTORCH_ROUND_TRIP = Peer("PyTorch round trip", "PyTorch", _round_trip)
CUPY = Peer("CuPy", "CuPy")
CUBLAS = Peer("cuBLAS (PyTorch)", "PyTorch")
CUBLAS_UNQUANTIZED = Peer("cuBLAS bfloat16", "PyTorch", substitute=_unquantized)
CUBLAS_IN_CUPY = Peer("cuBLAS (CuPy)", "CuPy")
CUBLAS_BY_POINTERS = Peer("cublasGemmBatchedEx", "PyTorch")
CUB = Peer("CUB", "CuPy", cccl.cub_sum)
THRUST = Peer("Thrust", "CuPy", cccl.thrust_sum)
OUR_FLOAT32 = Peer("our float32", "tilewise", substitute=_in_float32)
OUR_MATMUL = Peer("our matmul", "tilewise", substitute=called_by_name)
OUR_PLAIN_PRODUCT = Peer(
    "our plain product",
    "tilewise",
    substitute=lambda work: replace(work, bias=False, activation=None, modulus=0),
)
OUR_SUM = Peer(
    "our sum", "tilewise", substitute=lambda work: replace(work, function="sum", skip_nan=False)
)
OUR_WHOLE_SUM = Peer(
    "our whole sum", "tilewise", substitute=lambda work: replace(work, axes=None), by_rate=True
)

# On ROCm these are missing, or another library would run under their names.
_NVIDIAS = CUBLAS, CUBLAS_UNQUANTIZED, CUBLAS_IN_CUPY, CUBLAS_BY_POINTERS, CUB, THRUST


def _axis(work: Work) -> dict[str, Any]:
    if work.axes is None:
        return {}
    return {"axis": work.axes[0] if len(work.axes) == 1 else work.axes}


def _bind(function: Callable[..., Any], work: Work, arrays: Sequence[Any], **keywords: Any) -> Call:
    if work.out:  # Each contestant has its own, in which an element that it skips is wrong.
        keywords["out"] = (arrays[0] @ arrays[1]) * math.nan
    if work.chunks is None:
        return partial(function, *work.scalars, *arrays, **keywords)
    lazy = [import_module("dask.array").from_array(array, work.chunks) for array in arrays]
    return lambda: function(*lazy, **keywords).compute()


def our_block(work: Work, device: str | None = None) -> AbstractContextManager[Any]:
    """What our call runs in. It may be entered many times."""
    if work.float_float is not None:
        return float_float.Forced(work.float_float)
    return tilewise.accelerate("numpy", device=device) if work.numpy_call else nullcontext()


def our_call(work: Work, operands: Sequence[Any], device: str | None = None) -> Call:
    """Pass only the keywords that differ from the defaults, as a user would."""
    if work.by_pointers:
        return pointers.our_call(*operands)
    if work.numpy_call:
        return partial(_NUMPY_CALLS[work.numpy_call], *operands)
    if work.function == "quantize":
        return partial(tilewise.quantize, operands[0], "int8")
    if work.copies > 1:
        (a, b), single = operands, replace(work, copies=1)
        copies = [tilewise.to_host(b) for _ in range(work.copies)]
        calls = itertools.cycle([our_call(single, (a, each), device) for each in copies])
        return lambda: next(calls)()
    keywords = _axis(work)
    if work.dtype is not None:
        keywords["dtype"] = work.dtype.name
    if work.precision != "full":
        keywords["precision"] = work.precision
    if work.modulus:
        keywords["modulus"] = work.modulus
    if work.squared:
        keywords["squared"] = True
    if work.skip_nan:
        keywords["skip_nan"] = True
    if work.kernel is not None:
        keywords["kernel"] = work.kernel
    if work.bias:
        *operands, keywords["bias"] = operands
    if work.activation is not None:
        keywords["activation"] = work.activation
    if device is not None:
        keywords["device"] = device
    function = tilewise.grouped_matmul if work.grouped else getattr(tilewise, work.function)
    if work.subscripts:
        return partial(function, work.subscripts, *operands, **keywords)
    return _bind(function, work, operands, **keywords)


def _usual_function(library: Library, work: Work) -> Callable[..., Any]:
    """The library's fastest plain way to do the work."""
    if work.numpy_call:
        return _NUMPY_CALLS[work.numpy_call]
    if work.subscripts:
        return partial(library.einsum, work.subscripts)
    xp = library.xp
    functions: dict[str, Callable[..., Any]] = {
        "matmul": xp.matmul if work.out else operator.matmul,
        "sum": xp.sum,
        "norm": xp.linalg.norm,
        "vecdot": xp.vdot,
        "axpy": lambda alpha, x, y: xp.add(y, alpha * x, out=y),
    }
    if library.name == "PyTorch":
        functions["axpy"] = lambda alpha, x, y: y.add_(x, alpha=alpha)
    return functions[work.function]


def _plain(array: Any, operand: ArraySpec) -> Any:
    """In the order in memory that it had before it was quantised."""
    if not isinstance(array, tilewise.Quantized):
        return array
    return array.mT.dequantize().mT if operand.transposed else array.dequantize()


def peer_call(peer: Peer, library: Library, work: Work, operands: Sequence[Any]) -> Call:
    """Conversions for a substitute's sake happen here, outside the timing."""
    if peer in _NVIDIAS:
        platforms.require(platforms.CUDA, peer.name)
    if peer.bind is not None:
        return peer.bind(library.xp, *operands, *filter(None, [work.modulus]))
    arrays = [
        library.convert(library.adopt(_plain(array, operand)), operand.dtype)
        for array, operand in zip(operands, work.arrays, strict=False)  # It may do without a bias.
    ]
    if peer.library == "tilewise":
        return our_call(work, arrays)
    if peer is CUBLAS_BY_POINTERS:
        return pointers.cublas_call(*arrays)
    if peer.function is not None:
        return partial(peer.function, library.xp, *arrays)
    return _bind(_usual_function(library, work), work, arrays, **_axis(work))
