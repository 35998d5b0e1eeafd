"""A simulated GPU, which runs the real kernels on the CPU. `pytest --simulate` uses it.

In a script, with tests/ on the path:

    import simulator
    simulator.start("wgmma")
    tilewise.matmul(a, b, device="cuda")

translation  turns a kernel's source into plain C++, whose asm statements call the interpreter
compiler     builds the kernels and the machine with g++, and keeps them on disk
arrays       the arrays that tests get in place of a framework's
device/      what CUDA and HIP give a kernel: keywords, intrinsics, mathematics
machine/     the driver, memory, and the threads with their barriers
hip/         AMD's runtime library, in place of that driver
ptx/         the interpreter. To add an instruction, define a Handler (ptx/instruction.h)
"""

import ctypes
import os
from typing import NamedTuple

from simulator import compiler, hip
from tilewise.gpu.runtime import binaries


class Card(NamedTuple):
    major: int
    minor: int
    lanes: int
    shared_memory: int
    gfx: str = ""


CARDS = {
    "wgmma": Card(9, 0, 32, 227 << 10),
    "mma": Card(8, 9, 32, 99 << 10),
    "portable": Card(7, 5, 32, 64 << 10),
    "portable64": Card(7, 5, 64, 64 << 10),  # Its kernels are compiled as for HIP.
    "gfx90a": Card(0, 0, 64, 64 << 10, "gfx90a"),
    "gfx1100": Card(0, 0, 32, 64 << 10, "gfx1100"),
}

card = None


def start(name="wgmma", multiprocessors=4, seed=0):
    """Make this process's GPUs simulated ones. Each seed runs the warps in another order."""
    global card
    assert card is None, "a process has one card"
    card = CARDS[name]
    numbers = (ctypes.c_int * 6)(*card[:4], multiprocessors, seed)
    if card.gfx:
        return hip.insert(card, numbers)
    driver = ctypes.CDLL(compiler.build_driver(), os.RTLD_GLOBAL)
    driver.insert_card(numbers)
    binaries.binary_for = lambda kernel, _: bytes(compiler.build_kernel(kernel, card)) + b"\0"


def set_patience(seconds):
    """Once kernels have run for so long from now on, launches fail as "out of patience"."""
    driver = hip.library() if card.gfx else ctypes.CDLL("libcuda.so.1")
    driver.set_patience(ctypes.c_double(seconds))
