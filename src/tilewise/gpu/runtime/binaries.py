"""From a Kernel to code on a device: through the disk cache, and the compiler if need be."""

import hashlib
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache

from tilewise.core import _native
from tilewise.gpu import runtime
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import HEADERS, Kernel
from tilewise.gpu.runtime import disk_cache

_loaded: dict[tuple[Kernel, int], _native.LoadedKernel] = {}


@cache
def _toolchain_digest() -> bytes:
    digest = hashlib.sha256(runtime.compiler().settings().encode())
    for header in sorted(HEADERS.rglob("*.cuh")):
        digest.update(header.read_bytes())
    return digest.digest()


def binary_for(kernel: Kernel, architecture: str) -> bytes:
    digest = hashlib.sha256(_toolchain_digest() + kernel.source().encode()).hexdigest()
    key = f"{kernel.name}-{architecture}-{digest[:32]}"
    binary = disk_cache.read(key)
    if binary is None:
        binary, _ = runtime.compiler().compile_kernel(kernel, architecture)
        disk_cache.write(key, binary)
    return binary


def binaries_for(kernels: list[Kernel], architecture: str) -> list[bytes]:
    """Compile in parallel. The caller's thread takes the first, and any that get no thread."""
    futures = {}
    with ExitStack() as stack:
        # No thread starts under a limit on threads or memory, or while Python shuts down.
        with suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor()
            stack.callback(pool.shutdown, cancel_futures=True)
            for kernel in kernels[1:]:
                futures[kernel] = pool.submit(binary_for, kernel, architecture)
        own = {each: binary_for(each, architecture) for each in kernels if each not in futures}
        return [own[each] if each in own else futures[each].result() for each in kernels]


def load(kernels: Iterable[Kernel], card: Card) -> dict[Kernel, _native.LoadedKernel]:
    found = {kernel: _loaded.get((kernel, card.index)) for kernel in kernels}
    loaded = {kernel: code for kernel, code in found.items() if code is not None}
    if missing := [kernel for kernel in found if kernel not in loaded]:
        binaries = binaries_for(missing, card.architecture)
        for kernel, binary in zip(missing, binaries, strict=True):
            code = _native.LoadedKernel(card.index, binary, kernel.name, kernel.shared_memory)
            loaded[kernel] = _loaded.setdefault((kernel, card.index), code)
            if loaded[kernel] is not code:  # Another thread was first.
                code.release()
    return loaded


def loaded_names(device: int) -> set[str]:
    return {kernel.name for kernel, index in list(_loaded) if index == device}


def release() -> None:
    """Each kernel leaves its GPU once no plan holds it."""
    for key in list(_loaded):
        if code := _loaded.pop(key, None):
            code.release()
