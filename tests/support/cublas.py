"""The real cuBLAS, through ctypes: the copy that came with PyTorch or CuPy."""

import ctypes

import pytest

from support.c_library import c_arguments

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
        values = list(c_arguments(arguments, call.types[2], ctypes.c_int))
        function = getattr(self._library, _SYMBOLS[call.function])
        return lambda: function(self._handle, *values)

    def run(self, call, target):
        """As `Call.run`."""
        arguments, arrays = call.arguments(target)
        return self.bind(call, arguments)(), target.get(arrays[2][0])
