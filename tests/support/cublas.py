"""The real cuBLAS, through ctypes: the copy that came with PyTorch or CuPy."""

import ctypes

import numpy as np
import pytest

from support.blas_calls import address_of

_SYMBOLS = {
    "hgemm": "cublasHgemm",
    "sgemm": "cublasSgemm_v2",
    "dgemm": "cublasDgemm_v2",
    "cgemm": "cublasCgemm_v2",
    "zgemm": "cublasZgemm_v2",
    "gemm_ex": "cublasGemmEx",
    "gemm_strided_batched_ex": "cublasGemmStridedBatchedEx",
    "gemm_batched_ex": "cublasGemmBatchedEx",
}
_POINTERS = "a", "b", "c", "a_array", "b_array", "c_array", "alpha", "beta"


class Cublas:
    def __init__(self):
        finder = pytest.importorskip("cuda.pathfinder")
        try:
            self._library = ctypes.CDLL(finder.load_nvidia_dynamic_lib("cublas").abs_path)
        except finder.DynamicLibNotFoundError:
            pytest.skip("no cuBLAS")
        self._handle = ctypes.c_void_p()
        assert self._library.cublasCreate_v2(ctypes.byref(self._handle)) == 0

    def close(self):
        assert self._library.cublasDestroy_v2(self._handle) == 0

    def bind(self, call, arguments):
        """A function that makes the call, with the arguments of `Call`, and returns its status."""
        assert self._library.cublasSetPointerMode_v2(self._handle, len(call.on_device) // 2) == 0
        values = []
        for name, value in arguments.items():
            if name in ("alpha", "beta") and not call.on_device:
                values.append(np.array(value, call.types[2]).tobytes())
            elif name in _POINTERS:
                values.append(ctypes.c_void_p(value if type(value) is int else address_of(value)))
            else:
                values.append(ctypes.c_int64(value) if name.startswith("stride") else value)
        function = getattr(self._library, _SYMBOLS[call.function])
        return lambda: function(self._handle, *values)

    def run(self, call, target):
        """As `Call.run`."""
        arguments, arrays = call.arguments(target)
        return self.bind(call, arguments)(), target.get(arrays[2][0])
