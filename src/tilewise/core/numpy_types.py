"""Translation to and from NumPy's dtypes, which CuPy uses too."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewise.core import dtypes
from tilewise.core.dtypes import DType
from tilewise.core.view import Encoding, View

_NOT_NUMBERS = {
    "O": "object",
    "S": "string",
    "T": "string",
    "U": "string",
    "M": "datetime",
    "m": "timedelta",
}


@cache
def encoding_of(dtype: np.dtype[Any]) -> Encoding:
    kind = "structured" if dtype.names is not None else _NOT_NUMBERS.get(dtype.kind)
    if kind is not None:
        raise TypeError(f"{kind} arrays are not supported (dtype {dtype})")
    return Encoding(dtypes.named(dtype.name), swapped=not dtype.isnative)


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is dtypes.BFLOAT16 or dtype in dtypes.FLOAT8:
        import ml_dtypes

        narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.name))
        return narrow
    return np.dtype(dtype.name)


def array_at(view: View) -> np.ndarray[Any, Any]:
    """An array over the view's memory, which keeps `view.array` alive."""
    layout, dtype = view.layout, numpy_dtype(view.layout.dtype)
    interface = {
        "version": 3,
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{dtype.itemsize}",
        "data": (view.pointer or 1, False),  # An empty array's may be null, which NumPy misreads.
    }
    raw = np.asarray(SimpleNamespace(__array_interface__=interface, owner=view.array))
    return raw.view(dtype.newbyteorder() if layout.encoding.swapped else dtype)


def parse_dtype(dtype: Any) -> DType:
    """Read a `dtype=` argument: a name, or a type of NumPy or PyTorch."""
    if isinstance(dtype, str) and dtype in dtypes.BY_NAME:
        return dtypes.BY_NAME[dtype]
    if type(dtype).__module__ == "torch":
        return dtypes.named(str(dtype).removeprefix("torch."))
    encoding = encoding_of(np.dtype(dtype))
    if encoding.swapped:
        raise TypeError(f"dtype={dtype!r} is not in native byte order; pass such an array as out")
    return encoding.dtype
