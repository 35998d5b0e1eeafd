"""The Compiler: NVRTC, which needs neither a GPU nor a toolkit."""

import os
from typing import Any

from tilewise.core.errors import DeviceError
from tilewise.gpu.kernel import HEADERS, Kernel

_OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # So that every fused multiply-add is one that the source spells out.
    "--device-as-default-execution-space",
    "--ptxas-options=--verbose",
)


def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except Exception as error:  # The class depends on the version of the CUDA packages.
        raise DeviceError(
            f"NVRTC cannot be loaded ({error}); install tilewise with its cuda13 or cuda12 extra"
        ) from error
    return major, minor


def settings() -> str:
    return "{}.{} {}".format(*version(), _OPTIONS)


def _output(nvrtc: Any, program: Any, kind: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
    buffer = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
    return bytes(buffer)


def compile_kernel(kernel: Kernel, architecture: str) -> tuple[bytes, str]:
    """By the bindings, since cuda-core's Program would add most of a second to a first call."""
    version()
    from cuda.bindings import nvrtc

    options = *_OPTIONS, f"--gpu-architecture={architecture}", f"--include-path={HEADERS}"
    source, name = kernel.source().encode(), f"{kernel.name}.cu".encode()
    status, program = nvrtc.nvrtcCreateProgram(source, name, 0, [], [])
    if status:
        raise DeviceError(f"cannot compile {kernel.name}: {status.name}")
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        report = _output(nvrtc, program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            cause = f"{status.name}\n{report}"
            raise DeviceError(f"cannot compile {kernel.name} for {architecture}: {cause}")
        return _output(nvrtc, program, "CUBIN"), report
    finally:
        nvrtc.nvrtcDestroyProgram(program)
