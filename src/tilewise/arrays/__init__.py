"""The only package that knows array frameworks: it turns their arrays into Views."""

from importlib import import_module

from tilewise.arrays.framework import Framework
from tilewise.caching import memoized

# An array class, as "<top-level package>.<name>", and the module that adapts it and its subclasses.
# An adapter is imported when its first array arrives, so never before its framework.
_ADAPTERS = {
    "numpy.ndarray": "numpy_adapter",
    "numpy.generic": "numpy_adapter",
    "torch.Tensor": "torch_adapter",
    "cupy.ndarray": "cupy_adapter",
    **{
        f"builtins.{name}": "numpy_adapter"
        for name in ("list", "tuple", "range", "int", "float", "complex", "str")
    },
}


@memoized
def framework_of(array_type: type) -> Framework:
    for base in array_type.__mro__:
        full_name = f"{base.__module__}.{base.__name__}"
        if base.__name__ in ("MaskedArray", "MaskedTensor"):
            raise TypeError(f"masked arrays are not supported ({full_name}); fill the gaps first")
        if "sparse" in base.__module__.split("."):
            raise TypeError(f"sparse arrays are not supported ({full_name}); make it dense first")
        adapter = _ADAPTERS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}")
        if adapter is not None:
            framework: Framework = import_module(f"{__name__}.{adapter}").FRAMEWORK
            return framework
    raise TypeError(
        "expected a NumPy, PyTorch or CuPy array, or a list, "
        f"not {array_type.__module__}.{array_type.__name__}"
    )


@memoized
def common_framework(*array_types: type) -> Framework:
    first, *others = map(framework_of, array_types)
    for other in others:
        if other is not first:
            raise TypeError(
                f"arrays of two frameworks were given, {first.name} and {other.name}; "
                "convert one to the other"
            )
    return first
