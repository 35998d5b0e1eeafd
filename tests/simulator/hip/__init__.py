"""Simulated AMD cards. ROCM_PATH must hold hiprtc, and HIP's headers; .ci/hip sets that up.

The real hiprtc compiles each kernel, and library.cpp checks that its binary is for this card. What
then runs is the same source, compiled for the host.
"""

import ctypes
import os
from functools import cache
from pathlib import Path

from simulator import compiler
from tilewise.gpu.arguments import layout_of
from tilewise.gpu.runtime import binaries

ELF_NUMBERS = {"gfx90a": 0x3F, "gfx942": 0x4C, "gfx1100": 0x41}


@cache
def library():
    path = compiler.build_hip(Path(os.environ["ROCM_PATH"], "include"))
    return ctypes.CDLL(path, os.RTLD_GLOBAL)


def insert(card, numbers):
    os.environ["TILEWISE_GPU_PLATFORM"] = "rocm"
    library().insert_card(numbers, card.gfx.encode(), ELF_NUMBERS[card.gfx])
    real_binary_for = binaries.binary_for

    def binary_for(kernel, architecture):
        size = ctypes.c_size_t(ctypes.sizeof(layout_of(kernel.arguments)))
        library().provide(kernel.name.encode(), bytes(compiler.build_kernel(kernel, card)), size)
        return real_binary_for(kernel, architecture)

    binaries.binary_for = binary_for
