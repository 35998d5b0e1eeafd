"""The adapter. Calls on JAX's arrays run inside XLA, so this serves copies and checks."""

from functools import cache
from typing import Any, NamedTuple, NoReturn

import jax

from tilewise.core import dtypes, platforms
from tilewise.core.dtypes import DType
from tilewise.core.view import HOST, Layout, View
from tilewise.frameworks.foreign.adapter import ForeignAdapter
from tilewise.ops.framework import Framework

SHARDED = (
    "JAX arrays that are sharded or replicated over several devices are not supported; "
    "call tilewise on each shard with jax.shard_map, or gather them with jax.device_put"
)


def _is_narrowed(dtype: DType) -> bool:
    return dtype.real_itemsize == 8 and not jax.enable_x64.value


def check_sums(dtype: DType) -> None:
    if _is_narrowed(dtype):
        raise TypeError(
            f"the sums between these operands are {dtype}, which JAX lacks until x64 is on; "
            "convert the integers to floats, or call jax.config.update('jax_enable_x64', True)"
        )


def check_result(dtype: DType) -> None:
    if _is_narrowed(dtype):
        raise TypeError(
            f"the result is {dtype}, which JAX lacks until x64 is on; choose a smaller type with "
            "dtype=, or call jax.config.update('jax_enable_x64', True)"
        )


@cache
def _parse(dtype: Any) -> DType:
    return dtypes.named(dtype.name)


def dtype_of(array: Any) -> DType:
    return _parse(array.dtype)


def check_operand(array: Any) -> None:
    if not isinstance(array, jax.Array):
        raise TypeError(f"expected a JAX array, not {jax.typeof(array)}; read a Ref with [...]")
    if _is_narrowed(dtype := dtype_of(array)):
        raise TypeError(f"JAX would narrow this {dtype} array, since x64 is off; turn it on again")


def number_of(device: Any) -> int:
    if device.platform == "cpu":
        return HOST
    if "cuda" not in device.client.platform_version.lower():
        raise ValueError(f"JAX arrays on {device!r} are not supported, only on the CPU and CUDA")
    platforms.require(platforms.CUDA, "JAX on a GPU", ValueError)
    return int(device.local_hardware_id)


def device_of(array: Any) -> Any:
    """The JAX device of an array that is not being traced."""
    if array.is_deleted():
        raise ValueError(f"a JAX array of shape {array.shape} has been deleted or donated")
    device, *others = array.devices()
    if others:
        raise ValueError(SHARDED)
    return device


class JaxOutline(NamedTuple):
    """Stands for an array in `explain`, which reads no memory."""

    layout: Layout


class JaxAdapter(ForeignAdapter):
    name = "JAX"

    def takes(self, other: Framework) -> bool:
        return False

    def operand(self, array: Any) -> View:
        if isinstance(array, JaxOutline):
            return View(0, array.layout, None)
        if isinstance(array, jax.core.Tracer):
            raise TypeError("this JAX array has no memory of its own: it is being traced")
        dtype_of(array)
        number_of(device_of(array))
        return super().operand(array)

    def output(self, array: Any, role: str) -> NoReturn:
        raise ValueError(
            f"{role} is read-only: JAX arrays cannot be written to, so out=, gemm and axpy do not "
            "take them; use the result of a function such as matmul"
        )


FRAMEWORK = JaxAdapter()
