"""Matrix products and reductions for every number type, on the CPU and on NVIDIA GPUs.

The names in `__all__` are the public interface, with those of `blas` and `compat`. Every other
submodule is private.
"""

from importlib import import_module
from types import ModuleType

from tilewise.api import pickles as _pickles
from tilewise.api.accelerate import accelerate
from tilewise.api.contractions import einsum, tensordot
from tilewise.api.copies import to_device, to_host
from tilewise.api.devices import Device as _Device
from tilewise.api.devices import devices
from tilewise.api.explanation import explain
from tilewise.api.kernels import kernels
from tilewise.api.products import gemm, grouped_matmul, matmul
from tilewise.api.quantization import Quantized, quantize
from tilewise.api.reductions import norm, sum, vecdot
from tilewise.api.resources import pinned_empty, release
from tilewise.api.statistics import mean, var
from tilewise.api.updates import axpy
from tilewise.core.errors import DeviceError
from tilewise.cpu import get_num_threads, set_num_threads
from tilewise.ops.defaults import defaults

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "Quantized",
    "accelerate",
    "axpy",
    "defaults",
    "devices",
    "einsum",
    "explain",
    "gemm",
    "get_num_threads",
    "grouped_matmul",
    "kernels",
    "matmul",
    "mean",
    "norm",
    "pinned_empty",
    "quantize",
    "release",
    "set_num_threads",
    "sum",
    "tensordot",
    "to_device",
    "to_host",
    "var",
    "vecdot",
]

_pickles.keep_names([globals()[name] for name in __all__], [_Device])


def __getattr__(name: str) -> ModuleType:
    if name in ("blas", "compat"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
