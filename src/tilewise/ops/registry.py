"""Finds the framework of an array, by the name of its class."""

import ctypes
from importlib import import_module
from typing import Any

import numpy as np

from tilewise.core.caching import memoized
from tilewise.ops import meaning
from tilewise.ops.framework import Framework

# A class of bare numbers, as "<top-level package>.<name>", and the package of frameworks/ for it
# and its subclasses. Its adapter is imported when the first array arrives, so never before the
# library.
_PACKAGES = {
    "numpy.ndarray": "numpy",
    "numpy.matrix": "numpy",
    "torch.Tensor": "torch",
    # These stand for plain tensors, in a program that is being compiled.
    "torch.FakeTensor": "torch",
    "torch.FunctionalTensor": "torch",
    "torch.AsyncCollectiveTensor": "torch",
    "cupy.ndarray": "cupy",
    "jax.Tracer": "jax",
    "jaxlib.ArrayImpl": "jax",
    "dask.Array": "dask",
    "tilewise.JaxOutline": "jax",
    "tilewise.DeviceArray": "device",
    **{
        f"builtins.{name}": "numpy"
        for name in ("list", "tuple", "range", "int", "float", "complex", "str", "bytes")
    },
    "builtins.bytearray": "foreign",
    "array.array": "foreign",
}

ONLY_IN_PRODUCTS = (
    "a Quantized can only be a or b of tilewise's matmul or grouped_matmul; dequantize() it"
)

NUMPY_INTERFACES = "__array_interface__", "__array_struct__"

_type_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)


def has_buffer(array_type: type) -> bool:
    """`collections.abc.Buffer` needs Python 3.12."""
    return bool(_type_slot(array_type, 1))  # Py_bf_getbuffer


def not_an_array(array_type: type) -> TypeError:
    return TypeError(
        "expected a NumPy, PyTorch, CuPy or JAX array, a list, or an object with a buffer, "
        "__dlpack__, __cuda_array_interface__ or __array__, "
        f"not {array_type.__module__}.{array_type.__name__}"
    )


def _is_numpys_number(base: type) -> bool:
    """Such as float32 or bfloat16, and not a subclass of theirs."""
    return issubclass(base, np.generic) and np.dtype(base).type is base


@memoized
def package_of(array_type: type) -> str | None:
    """None for a class that is not known. Refuses one with a meaning of its own."""
    for base in array_type.__mro__:
        if "sparse" in base.__module__.split("."):
            name = f"{base.__module__}.{base.__name__}"
            raise TypeError(f"sparse arrays are not supported ({name}); make it dense first")
        if package := _PACKAGES.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            break
        if _is_numpys_number(base):
            package = "numpy"
            break
    if package is None:
        meaning.check_unknown_class(array_type)
    elif package != "jax":  # A tracer's operators are those of its transformation.
        meaning.check_subclass(array_type, base)
    return package


def check_bare(array: Any) -> None:
    """Refuse an array with a meaning of its own, whatever its class."""
    if package_of(type(array)) is None:
        meaning.check_wrapper(array)
        for way in ("__dlpack__", "__array__"):  # It may pass on another array's method.
            exporter = getattr(getattr(array, way, None), "__self__", array)
            if exporter is not array:
                check_bare(exporter)


def _may_be_foreign(array_type: type) -> bool:
    """Whether the class has an array protocol, or its instances could have one as an attribute."""
    ways = "__dlpack__", "__cuda_array_interface__", "__array__", *NUMPY_INTERFACES, "__getattr__"
    has_protocol = has_buffer(array_type) or any(hasattr(array_type, way) for way in ways)
    return has_protocol or bool(array_type.__dictoffset__)


@memoized
def framework_of(array_type: type) -> Framework:
    if array_type.__module__ == "tilewise" and array_type.__name__ == "Quantized":
        raise TypeError(ONLY_IN_PRODUCTS)
    package = package_of(array_type)
    if package == "dask":
        raise TypeError(
            "only matmul, sum, vecdot, norm, mean and var take a Dask array; compute() it first"
        )
    if package is None and not _may_be_foreign(array_type):
        raise not_an_array(array_type)
    adapter = import_module(f"tilewise.frameworks.{package or 'foreign'}.adapter")
    framework: Framework = adapter.FRAMEWORK
    return framework


@memoized
def common_framework(*array_types: type) -> Framework:
    frameworks = {framework_of(array_type): array_type for array_type in array_types}
    common, *others = frameworks
    for other in others:
        if other.takes(common):
            common = other
        elif not common.takes(other):
            raise TypeError(
                f"arrays of two frameworks were given, {common.name} and {other.name}; "
                f"convert the {frameworks[other].__name__} or the {frameworks[common].__name__}"
            )
    return common
