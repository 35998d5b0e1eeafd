"""DLPack, both ways, for every type and with no CUDA package.

Nothing here owns a capsule's memory. One that is read is kept, and not consumed, so its own
destructor frees it. One that is written is NumPy's, with the device and the type put right.
"""

import ctypes
from typing import Any

from tilewise import dtypes
from tilewise.arrays.numpy_types import array_at
from tilewise.arrays.view import HOST, Encoding, Layout, View, make_view
from tilewise.dtypes import DType

DEFAULT_STREAM = 1
"""The number of CUDA's legacy default stream, here and in the CUDA array interface."""

CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_OTHER_DEVICES = {4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 11: "ROCm", 14: "oneAPI"}
_READ_ONLY, _COPIED = 1, 2
# By type code. The last are floats of 8, 6 and 4 bits.
_FAMILIES = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"] + ["float"] * 11


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("family", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("steps", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor inside, and its flags."""
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), 0
    if name != b"dltensor_versioned":
        raise TypeError(f"__dlpack__ gave a capsule named {name!r}, which is no unused tensor")
    versioned = _Versioned.from_address(_capsule_pointer(capsule, name))
    if versioned.major != 1:
        raise TypeError(f"DLPack {versioned.major}.{versioned.minor} is not supported, only 1.x")
    return versioned.tensor, versioned.flags


def _device(device_type: int, index: int) -> int:
    if device_type in (CPU, _PINNED):
        return HOST
    if device_type in (_CUDA, _MANAGED):
        return int(index)
    name = _OTHER_DEVICES.get(device_type, f"DLPack's type {int(device_type)}")
    raise ValueError(f"arrays on a device of {name} are not supported, only on the CPU and CUDA")


def _dtype(tensor: _Tensor) -> DType:
    known = tensor.family < len(_FAMILIES)
    name = f"{_FAMILIES[tensor.family] if known else 'unknown'}{tensor.bits}"
    if tensor.lanes != 1:
        name += f"x{tensor.lanes}"
    return dtypes.named("bool" if name == "bool8" else name)


def read(array: Any) -> tuple[View, bool]:
    """A View that is ready for work on the default stream, and whether writes reach the array."""
    on_gpu = hasattr(array, "__dlpack_device__") and _device(*array.__dlpack_device__()) != HOST
    options = {"stream": DEFAULT_STREAM} if on_gpu else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # From before version 1.
        capsule = array.__dlpack__(**options)
    tensor, flags = _open(capsule)
    device, dtype = _device(tensor.device_type, tensor.device_id), _dtype(tensor)
    shape = tuple(tensor.shape[: tensor.rank])
    if tensor.steps:
        # CuPy has divided negative strides as unsigned numbers, which this wrapping undoes.
        steps = tensor.steps[: tensor.rank]
        strides = tuple(ctypes.c_int64(step * dtype.itemsize).value for step in steps)
    else:
        strides = Layout.dense(shape, dtype, device).strides
    pointer = tensor.data + tensor.byte_offset
    view = make_view((array, capsule), pointer, shape, strides, Encoding(dtype), device)
    return view, not flags & (_READ_ONLY | _COPIED)


def locate(capsule: Any) -> tuple[int, int]:
    """The address and the device, for a caller who knows the rest."""
    tensor, _ = _open(capsule)
    return tensor.data + tensor.byte_offset, _device(tensor.device_type, tensor.device_id)


def device_pair(device: int) -> tuple[int, int]:
    """What `__dlpack_device__` returns."""
    return (CPU, 0) if device == HOST else (_CUDA, device)


def write(view: View, max_version: tuple[int, int] | None, copied: bool = False) -> Any:
    """A capsule that keeps `view.array` alive."""
    layout = view.layout
    carried = dtypes.UINT16 if layout.dtype is dtypes.BFLOAT16 else layout.dtype
    # NumPy 2.0 raises a TypeError for a version, which tells the consumer to ask without one.
    options: Any = {} if max_version is None else {"max_version": max_version}
    carrier = view._replace(layout=layout._replace(encoding=Encoding(carried)))
    capsule = array_at(carrier).__dlpack__(**options)
    tensor, _ = _open(capsule)
    tensor.data = view.pointer
    tensor.device_type, tensor.device_id = device_pair(layout.device)
    if carried is not layout.dtype:
        tensor.family = _FAMILIES.index("bfloat")
    if copied and (name := _capsule_name(capsule)) != b"dltensor":
        _Versioned.from_address(_capsule_pointer(capsule, name)).flags |= _COPIED
    return capsule
