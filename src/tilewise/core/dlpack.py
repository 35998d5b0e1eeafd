"""DLPack, both ways, for every type and with no CUDA package.

Nothing here owns a capsule's memory. One that is read is kept, and not consumed, so its own
destructor frees it. One that is written is NumPy's, with the device and the type put right.
"""

from typing import Any

from tilewise.core import _native, dtypes, platforms
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import array_at
from tilewise.core.view import HOST, Encoding, Layout, View, make_view

CPU = 1
_PINNED = 3, 11  # By CUDA, and by ROCm.
_OTHER_DEVICES = {4: "OpenCL", 7: "Vulkan", 8: "Metal", 14: "oneAPI"}
_READ_ONLY, _COPIED = 1, 2
# By type code. `{}` stands for the bits.
_FAMILIES = (
    *("int{}", "uint{}", "float{}", "handle{}", "bfloat{}", "complex{}", "bool{}"),
    *("float{}_e3m4", "float{}_e4m3", "float{}_e4m3b11fnuz", "float{}_e4m3fn", "float{}_e4m3fnuz"),
    *("float{}_e5m2", "float{}_e5m2fnuz", "float{}_e8m0fnu", "float{}_e2m3fn", "float{}_e3m2fn"),
    "float{}_e2m1fn",
)
# The codes of the types that NumPy does not export.
_RELABELLED = {dtypes.BFLOAT16: 4, dtypes.FLOAT8_E4M3: 10, dtypes.FLOAT8_E5M2: 12}


def _device(device_type: int, index: int) -> int:
    if device_type in (CPU, *_PINNED):
        return HOST
    for platform in platforms.PLATFORMS.values():
        if device_type in platform.dlpack_types:
            platforms.require(platform, "this array", ValueError)
            return int(index)
    name = _OTHER_DEVICES.get(device_type, f"DLPack's type {int(device_type)}")
    raise ValueError(
        f"arrays on a device of {name} are not supported, only on the CPU, CUDA and ROCm"
    )


def _dtype(family: int, bits: int, lanes: int) -> DType:
    name = (_FAMILIES[family] if family < len(_FAMILIES) else "unknown{}").format(bits)
    if lanes != 1:
        name += f"x{lanes}"
    return dtypes.named("bool" if name == "bool8" else name)


def read(array: Any) -> tuple[View, bool]:
    """A View that is ready for work on the default stream, and whether writes reach the array."""
    on_gpu = hasattr(array, "__dlpack_device__") and _device(*array.__dlpack_device__()) != HOST
    options = {"stream": platforms.current().dlpack_stream} if on_gpu else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # From before version 1.
        capsule = array.__dlpack__(**options)
    pointer, place, element, shape, strides, flags = _native.describe_capsule(capsule)
    device, dtype = _device(*place), _dtype(*element)
    strides = strides or Layout.dense(shape, dtype, device).strides
    view = make_view((array, capsule), pointer, shape, strides, Encoding(dtype), device)
    return view, not flags & (_READ_ONLY | _COPIED)


def locate(capsule: Any) -> tuple[int, int]:
    """The address and the device, for a caller who knows the rest."""
    pointer, place, *_ = _native.describe_capsule(capsule)
    return pointer, _device(*place)


def device_pair(device: int) -> tuple[int, int]:
    """What `__dlpack_device__` returns."""
    return (CPU, 0) if device == HOST else (platforms.current().dlpack_types[0], device)


def write(view: View, max_version: tuple[int, int] | None, copied: bool = False) -> Any:
    """A capsule that keeps `view.array` alive."""
    layout = view.layout
    type_code = _RELABELLED.get(layout.dtype, 0)
    carried = dtypes.named(f"uint{8 * layout.dtype.itemsize}") if type_code else layout.dtype
    # NumPy 2.0 raises a TypeError for a version, which tells the consumer to ask without one.
    options: Any = {} if max_version is None else {"max_version": max_version}
    carrier = view._replace(layout=layout._replace(encoding=Encoding(carried)))
    capsule = array_at(carrier).__dlpack__(**options)
    place = device_pair(layout.device)
    _native.relabel_capsule(capsule, view.pointer, *place, type_code, _COPIED * copied)
    return capsule
