"""The names that `kernel=` takes, and where each applies. docs/kernels.md explains the rungs.

A rung is a back end that wraps the device's own. Any other name belongs to a Delegate.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Protocol

from tilewise import cpu
from tilewise.core.dtypes import FLOAT8, DType, Kind
from tilewise.core.errors import DeviceError
from tilewise.core.plan import Backend
from tilewise.core.view import HOST, Layout, device_name
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice, Expression, Family, Operation

# For the CPU, and for a GPU. Slowest first.
RUNGS: dict[Family, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "products": (("naive", "tiled", "packed"), ("naive", "shared", "register", "warp", "tensor")),
    "reductions": (("tuned",), ("blocks", "warps", "tuned")),
}
TILE_SIZES = {"tiled": range(1, 65), "shared": range(4, 33)}
"""What may follow a rung's name and a colon."""

_RUNG_NAMES = dict.fromkeys(rung for devices in RUNGS.values() for rung in chain(*devices))
_SIZED_NAMES = {f"{rung}:{size}" for rung, sizes in TILE_SIZES.items() for size in sizes}


class Placement(NamedTuple):
    """Where a call is to run, and on what."""

    device: int
    framework: Framework
    arrays: Sequence[Layout]  # The operands, and the output if there is one.
    result: DType


class Delegate(Protocol):
    """Hands calls to arithmetic that is not ours, and so promises no bits."""

    def obstacle(self, operation: Operation, placement: Placement) -> str | None:
        """Why it cannot take a call, as words that follow its name."""

    def express(
        self, operation: Operation, framework: Framework, operands: Sequence[Layout], result: Layout
    ) -> Expression: ...


DELEGATES: dict[str, Delegate] = {}


def rungs_on(family: Family, device: int) -> list[str]:
    rungs = RUNGS[family][device != HOST]
    return [rung for rung in rungs if rung != "tensor" or not _lacks_tensor_cores(device)]


def _lacks_tensor_cores(device: int) -> bool:
    from tilewise import gpu

    try:
        return gpu.description(device).tier == "portable"
    except DeviceError:  # The names can be listed without a card.
        return False


def check_kernel(kernel: str) -> str:
    """Refuse a name that no operation has on any device."""
    if isinstance(kernel, str) and any(
        kernel in at for at in (_RUNG_NAMES, _SIZED_NAMES, DELEGATES)
    ):
        return kernel
    sized = (f"'{rung}:{sizes[0]}' to '{rung}:{sizes[-1]}'" for rung, sizes in TILE_SIZES.items())
    known = ", ".join([*map(repr, (*_RUNG_NAMES, *DELEGATES)), *sized])
    raise ValueError(f"there is no kernel named {kernel!r}; the names are {known}")


def split_name(kernel: str) -> tuple[str, int | None]:
    """The rung, and its tile size if the name has one."""
    rung, _, size = kernel.partition(":")
    return rung, int(size) if size else None


def settle(operation: Operation, placement: Placement) -> Choice:
    """Keep the kernel if it can take this call. If not, drop it; or refuse, if the call insists."""
    choice = operation.choice
    if choice.kernel is None or operation.family is None:
        return choice
    obstacle = _obstacle(split_name(choice.kernel)[0], operation, operation.family, placement)
    if obstacle is None:
        return choice
    if choice.insists:
        raise ValueError(f"kernel={choice.kernel!r} {obstacle}")
    return choice._replace(kernel=None)


def _obstacle(name: str, operation: Operation, family: Family, placement: Placement) -> str | None:
    choice = operation.choice
    offered = [*rungs_on(family, placement.device), *DELEGATES]
    if name not in offered:
        device = device_name(placement.device)
        return f"is not among those for {family} on {device}: {', '.join(offered)}"
    if not operation.streams or any(array.dtype in FLOAT8 for array in placement.arrays):
        return "takes no FP8 or Quantized operand"
    if getattr(operation, "modulus", 0):
        return "takes no modulus"
    is_float = placement.result.kind >= Kind.FLOAT
    promises_bits = is_float and choice.precision not in ("full", "fast")
    needs_the_planner = family == "products" and choice.precision in ("invariant", "exact")
    if promises_bits and (needs_the_planner or name == "tensor" or name in DELEGATES):
        return f"cannot give the bits that precision={choice.precision!r} promises for floats"
    return DELEGATES[name].obstacle(operation, placement) if name in DELEGATES else None


def on_rung(base: Backend, kernel: str) -> Backend:
    if isinstance(base, cpu.Cpu):
        from tilewise.cpu.ladder import CpuRung

        return CpuRung(base, *split_name(kernel))
    from tilewise.gpu import Gpu
    from tilewise.gpu.ladder import GpuRung

    assert isinstance(base, Gpu)
    return GpuRung(base, *split_name(kernel))
