"""The Compiler: hiprtc, which needs neither a GPU nor HIP's headers."""

import ctypes
import os
from ctypes import byref

from tilewise.core.errors import DeviceError
from tilewise.gpu.kernel import HEADERS, Kernel
from tilewise.gpu.runtime.hip import libraries

_OPTIONS = (
    "-std=c++17",
    "-O3",
    "-ffp-contract=off",  # So that every fused multiply-add is one that the source spells out.
    "-fno-gpu-flush-denormals-to-zero",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-Wno-cuda-compat",
    "-Wno-pass-failed",  # Shared memory keeps some kernels below their resident blocks.
)


def version() -> tuple[int, int]:
    libraries.hiprtc()
    return libraries.release()[:2]


def settings() -> str:
    return f"HIP {libraries.release()} {_OPTIONS}"


def _output(program: ctypes.c_void_p, kind: str) -> bytes:
    hiprtc, size = libraries.hiprtc(), ctypes.c_size_t()
    hiprtc[f"hiprtcGet{kind}Size"](program, byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    hiprtc[f"hiprtcGet{kind}"](program, buffer)
    return buffer.raw[: size.value]


def compile_kernel(kernel: Kernel, architecture: str) -> tuple[bytes, str]:
    hiprtc, program = libraries.hiprtc(), ctypes.c_void_p()
    options = *_OPTIONS, f"--offload-arch={architecture}", f"-I{HEADERS}"
    listed = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    source, name = kernel.source().encode(), f"{kernel.name}.hip".encode()
    if status := hiprtc.hiprtcCreateProgram(byref(program), source, name, 0, None, None):
        raise DeviceError(f"cannot compile {kernel.name}: hiprtc's error {status}")
    try:
        failed = hiprtc.hiprtcCompileProgram(program, len(options), listed)
        report = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if failed:
            raise DeviceError(f"cannot compile {kernel.name} for {architecture}: {report}")
        return _output(program, "Code"), report
    finally:
        hiprtc.hiprtcDestroyProgram(byref(program))
