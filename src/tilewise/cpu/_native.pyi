from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewise.arrays.box import Box
from tilewise.arrays.framework import Resources
from tilewise.arrays.view import Encoding
from tilewise.cpu import ladder
from tilewise.cpu.products.kernels import Kernel
from tilewise.cpu.products.schedule import Schedule
from tilewise.cpu.products.vector import VectorSchedule
from tilewise.cpu.reduction import Tiling
from tilewise.cpu.update import Runs
from tilewise.ops.problem import Axis, Product, Reduction, Scalar, Update

def array_address(array: np.ndarray[Any, Any], /) -> int: ...
def available_isas() -> list[str]: ...
def openmp_thread_limit() -> int: ...
def usable_processors() -> int: ...

# Copies. `dense` holds `size` bytes of the box, from byte `start` of its dense order.

def gather(box: Box, dense: int, start: int, size: int, threads: int, /) -> None: ...
def scatter(box: Box, dense: int, start: int, size: int, threads: int, /) -> None: ...

# Reductions

class Reducer:
    def __init__(self, problem: Reduction, tiling: Tiling, isa: str, /) -> None: ...
    def run(self, pointers: Sequence[int], threads: int, /) -> None: ...

class Updater:
    def __init__(self, problem: Update, runs: Runs, isa: str, /) -> None: ...
    def run(self, pointers: Sequence[int], alpha: Scalar, threads: int, /) -> None: ...

# Products

class Multiplier:
    def __init__(
        self, problem: Product, kernel: Kernel, schedule: Schedule, isa: str, /
    ) -> None: ...
    def run(
        self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources, /
    ) -> None: ...

class VectorMultiplier:
    def __init__(self, problem: Product, schedule: VectorSchedule, isa: str, /) -> None: ...
    def run(
        self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources, /
    ) -> None: ...

class LadderMultiplier:
    def __init__(self, problem: Product, schedule: ladder.Schedule, isa: str, /) -> None: ...
    def run(
        self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources, /
    ) -> None: ...

def product_kernels(isa: str, /) -> list[tuple[str, bool, int, int, int, int, int, int, int]]: ...
def integer_range(
    address: int, encoding: Encoding, axes: Sequence[Axis], isa: str, threads: int, /
) -> tuple[int, int]: ...
