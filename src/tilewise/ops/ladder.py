"""The names that `kernel=` takes, and where each applies. docs/kernels.md explains the rungs."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from tilewise import hardware
from tilewise.arrays.framework import Framework
from tilewise.arrays.view import HOST, Layout, device_name
from tilewise.dtypes import DType, Kind
from tilewise.errors import DeviceError

if TYPE_CHECKING:
    from tilewise.ops.defaults import Choice

Family = Literal["products", "reductions"]

VENDOR = "vendor"

# For the CPU, and for a GPU. Slowest first.
_RUNGS: dict[Family, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "products": (("naive", "tiled", "packed"), ("naive", "shared", "register", "warp", "tensor")),
    "reductions": (("tuned",), ("blocks", "warps", "tuned")),
}
TILE_SIZES = {"tiled": range(1, 65), "shared": range(4, 33)}
"""What may follow a rung's name and a colon."""

_FAMILIES: dict[str, list[Family]] = {
    "matmul": ["products"],
    "gemm": ["products"],
    "sum": ["reductions"],
    "vecdot": ["reductions"],
    "norm": ["reductions"],
    "axpy": [],
}


def kernels(op: Callable[..., Any] | str | None = None, device: Any = None) -> list[str]:
    """List the names that `kernel=` takes, from the simplest rung up, and then "vendor".

    "tiled" and "shared" also take a tile size, as in "shared:16".

    Args:
        op: A function of tilewise, or its name. None stands for any.
        device: "cpu", "cuda" or "cuda:<index>". None stands for any.
    """
    name = op if isinstance(op, str) else getattr(op, "__name__", None)
    is_ours = isinstance(op, str) or str(getattr(op, "__module__", "")).startswith("tilewise.")
    if op is not None and not (is_ours and name in _FAMILIES):
        raise ValueError(f"op must be one of tilewise's {', '.join(_FAMILIES)}, not {op!r}")
    families = list(_RUNGS) if name is None else _FAMILIES[name]
    rungs: Iterable[str]
    if device is None:
        rungs = (rung for family in families for rung in chain(*_RUNGS[family]))
    else:
        number = hardware.parse_device(device, ())
        rungs = (rung for family in families for rung in _rungs_on(family, number))
    return [*dict.fromkeys(rungs), VENDOR] if families else []


def _rungs_on(family: Family, device: int) -> list[str]:
    rungs = _RUNGS[family][device != HOST]
    return [rung for rung in rungs if rung != "tensor" or not _lacks_tensor_cores(device)]


def _lacks_tensor_cores(device: int) -> bool:
    from tilewise import gpu

    try:
        return gpu.description(device).tier == "portable"
    except DeviceError:  # The names can be listed without a card.
        return False


_NAMES = frozenset(
    [*kernels(), *(f"{rung}:{size}" for rung, sizes in TILE_SIZES.items() for size in sizes)]
)


def check_kernel(kernel: str) -> str:
    """Refuse a name that no operation has on any device."""
    if not isinstance(kernel, str) or kernel not in _NAMES:
        sized = (f"'{rung}:{s[0]}' to '{rung}:{s[-1]}'" for rung, s in TILE_SIZES.items())
        known = ", ".join([*map(repr, kernels()), *sized])
        raise ValueError(f"there is no kernel named {kernel!r}; the names are {known}")
    return kernel


def split_name(kernel: str) -> tuple[str, int | None]:
    """The rung, and its tile size if the name has one."""
    rung, _, size = kernel.partition(":")
    return rung, int(size) if size else None


class Site(NamedTuple):
    """Where a call is to run, and on what."""

    device: int
    framework: Framework
    arrays: Sequence[Layout]  # The operands, and the output if there is one.
    result: DType


@runtime_checkable
class Chooser(Protocol):
    """An Operation that takes `kernel=`."""

    @property
    def choice(self) -> "Choice": ...

    def settled(self, site: Site) -> Self:
        """With the choice that `settle` leaves."""


def settle(choice: "Choice", family: Family, site: Site) -> "Choice":
    """Keep the kernel if it can take this call. If not, drop it; or refuse, if the call insists."""
    if choice.kernel is None:
        return choice
    obstacle = _obstacle(split_name(choice.kernel)[0], choice, family, site)
    if obstacle is None:
        return choice
    if choice.insists:
        raise ValueError(f"kernel={choice.kernel!r} {obstacle}")
    return choice._replace(kernel=None)


def _obstacle(rung: str, choice: "Choice", family: Family, site: Site) -> str | None:
    offered = [*_rungs_on(family, site.device), VENDOR]
    if rung not in offered:
        return (
            f"is not among those for {family} on {device_name(site.device)}: {', '.join(offered)}"
        )
    promises_bits = choice.precision in ("reproducible", "exact") and site.result.kind >= Kind.FLOAT
    if promises_bits and rung in ("tensor", VENDOR):
        return f"cannot give the bits that precision={choice.precision!r} promises for floats"
    return _vendor_obstacle(family, site) if rung == VENDOR else None


def _vendor_obstacle(family: Family, site: Site) -> str | None:
    library, name = site.framework.library, site.framework.name
    if library is None:
        return f"has no library to hand {name} arrays to"
    if any(array.device != site.device for array in site.arrays):
        return f"hands {name} the arrays where they are, not on {device_name(site.device)}"
    if site.device == HOST:
        return None
    if any(array.encoding.swapped or not array.aligned for array in site.arrays):
        return f"cannot hand {name} an unaligned or byte-swapped array on a GPU"
    integers = family == "products" and site.result.kind <= Kind.INTEGER
    if integers and not library.multiplies_integers_on_gpu:
        return f"hands the call to {name}, which cannot multiply integers on a GPU"
    return None
