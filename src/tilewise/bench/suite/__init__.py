"""The rows of `tilewise bench --suite`: each case with its peers, its floor and its goal.

`gpu` and `cpu` list each device's rows, and take some from the modules that are named for a topic.
Shapes are m, n, k. Sizes between the round ones keep the kernels from being tuned to a few.
"""

from tilewise.bench.cases import Row
from tilewise.bench.suite.cpu import CPU_ROWS
from tilewise.bench.suite.gpu import GPU_ROWS

__all__ = ["CPU_ROWS", "GPU_ROWS", "rows_for"]


def rows_for(device: str) -> list[Row]:
    return CPU_ROWS if device == "cpu" else GPU_ROWS
