"""Runs a few lines of CUDA C++ as a kernel, on a simulated GPU or a real one."""

import ctypes
from typing import NamedTuple

import numpy as np

import tilewise as tw
from tilewise import gpu
from tilewise.gpu.runtime import binaries


class Snippet(NamedTuple):
    """The body has the words `in` and `out`, the bytes `shared`, and its thread's index `t`."""

    body: str
    threads: int
    name: str = "snippet"
    resident_blocks: int = 1

    def source(self):
        return f"""
            #include "mma/instructions.cuh"
            #include "wgmma/async.cuh"
            #include "wgmma/instruction.cuh"
            using namespace tw;
            struct Arrays {{ const u32* in; u32* out; }};
            extern "C" __global__ void snippet(const __grid_constant__ Arrays arrays) {{
              extern __shared__ __align__(1024) char shared[];
              const auto [in, out] = arrays;
              const u32 t = threadIdx.x;
              {self.body}
            }}
        """


def run(body, words=(0,), count=1, threads=32, blocks=1):
    """Return `count` words of `out`, which starts as zeros. A block has 16 KiB of shared memory."""
    from cuda.bindings import driver as cuda

    words = np.frombuffer(words, "u4") if isinstance(words, bytes) else np.array(words, "u4")
    arrays = tw.to_device(words), tw.to_device(np.zeros(count, "u4"))
    addresses = (ctypes.c_uint64 * 2)(*(x.__cuda_array_interface__["data"][0] for x in arrays))
    parameters = ctypes.c_void_p(ctypes.addressof(addresses))
    launch = cuda.CUlaunchConfig()
    launch.gridDimX, launch.blockDimX, launch.sharedMemBytes = blocks, threads, 16 << 10
    launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1
    binary = binaries.binary_for(Snippet(body, threads), gpu.description(0).architecture)
    with gpu.runtime.driver().current(0):
        _, module = cuda.cuModuleLoadData(binary)
        _, function = cuda.cuModuleGetFunction(module, b"snippet")
        (status,) = cuda.cuLaunchKernelEx(launch, function, ctypes.addressof(parameters), 0)
    if status:
        raise tw.DeviceError(cuda.cuGetErrorName(status)[1].decode())
    return tw.to_host(arrays[1])
