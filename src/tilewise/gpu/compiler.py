"""Compiles kernels with NVRTC, which needs neither a GPU nor a toolkit."""

import hashlib
import io
import threading
from functools import cache
from pathlib import Path

from tilewise.errors import DeviceError
from tilewise.gpu import disk_cache
from tilewise.gpu.kernel import Kernel

HEADERS = Path(__file__).with_name("kernels")

# Contraction is off, so that every fused multiply-add is one that the source spells out.
_OPTIONS = {
    "std": "c++17",
    "fma": False,
    "device_as_default_execution_space": True,
    "ptxas_options": "--verbose",
}

_importing = threading.Lock()  # cuda-core fails to load if two threads import it at once.


def nvrtc_version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except Exception as error:  # The class depends on the version of the CUDA packages.
        raise DeviceError(
            f"NVRTC cannot be loaded ({error}); install tilewise with its cuda13 or cuda12 extra"
        ) from error
    return major, minor


@cache
def _toolchain_digest() -> bytes:
    major, minor = nvrtc_version()
    digest = hashlib.sha256(f"{major}.{minor} {_OPTIONS}".encode())
    for header in sorted(HEADERS.rglob("*.cuh")):
        digest.update(header.read_bytes())
    return digest.digest()


def compile_kernel(kernel: Kernel, architecture: str) -> tuple[bytes, str]:
    """The cubin, and the compiler's report of registers and spills."""
    try:
        with _importing:
            from cuda.core import Program, ProgramOptions
    except ImportError as error:
        raise DeviceError(
            "cuda-core 1.2 or later is missing; install tilewise with its cuda13 or cuda12 extra"
        ) from error
    options = ProgramOptions(arch=architecture, include_path=str(HEADERS), **_OPTIONS)
    report = io.StringIO()
    try:
        code = Program(kernel.source(), "c++", options).compile("cubin", logs=report)
    except Exception as error:  # cuda-core exports no class for a failed compilation.
        raise DeviceError(f"cannot compile {kernel.name} for {architecture}: {error}") from error
    return bytes(code.code), report.getvalue()


def cubin_for(kernel: Kernel, architecture: str) -> bytes:
    digest = hashlib.sha256(_toolchain_digest() + kernel.source().encode()).hexdigest()
    key = f"{kernel.name}-{architecture}-{digest[:32]}"
    cubin = disk_cache.read(key)
    if cubin is None:
        cubin, _ = compile_kernel(kernel, architecture)
        disk_cache.write(key, cubin)
    return cubin
