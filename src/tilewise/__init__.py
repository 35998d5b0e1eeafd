"""Matrix products and reductions for every number type, on the CPU and on NVIDIA GPUs.

The names in `__all__` are the public interface, with those of `blas` and `compat`. Every other
submodule is private.
"""

from importlib import import_module
from types import ModuleType

from tilewise.cpu import get_num_threads, set_num_threads
from tilewise.errors import DeviceError
from tilewise.hardware import devices
from tilewise.integrations import accelerate
from tilewise.ops.copies import to_device, to_host
from tilewise.ops.defaults import defaults
from tilewise.ops.explanation import explain
from tilewise.ops.ladder import kernels
from tilewise.ops.products import gemm, matmul
from tilewise.ops.reductions import norm, sum, vecdot
from tilewise.ops.updates import axpy
from tilewise.resources import pinned_empty, release

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "accelerate",
    "axpy",
    "defaults",
    "devices",
    "explain",
    "gemm",
    "get_num_threads",
    "kernels",
    "matmul",
    "norm",
    "pinned_empty",
    "release",
    "set_num_threads",
    "sum",
    "to_device",
    "to_host",
    "vecdot",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("blas", "compat"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
