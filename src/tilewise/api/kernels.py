"""`kernels`."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from tilewise.api.vendor import VENDOR
from tilewise.ops.backends import parse_device
from tilewise.ops.ladder import RUNGS, rungs_on
from tilewise.ops.operation import Family

_FAMILIES: dict[str, list[Family]] = {
    "matmul": ["products"],
    "gemm": ["products"],
    "grouped_matmul": [],
    "quantize": [],
    "sum": ["reductions"],
    "vecdot": ["reductions"],
    "norm": ["reductions"],
    "einsum": [],
    "tensordot": [],
    "mean": [],
    "var": [],
    "axpy": [],
}


def kernels(op: Callable[..., Any] | str | None = None, device: Any = None) -> list[str]:
    """List the names that `kernel=` takes, from the simplest kernel up, and then "vendor".

    "tiled" and "shared" also take a tile size, as in "shared:16".

    Args:
        op: A function of tilewise, or its name. None stands for any.
        device: "cpu", "cuda" or "cuda:<index>". None stands for any.
    """
    name = op if isinstance(op, str) else getattr(op, "__name__", None)
    is_ours = (
        isinstance(op, str) or str(getattr(op, "__module__", "")).partition(".")[0] == "tilewise"
    )
    if op is not None and not (is_ours and name in _FAMILIES):
        raise ValueError(f"op must be one of tilewise's {', '.join(_FAMILIES)}, not {op!r}")
    families = list(RUNGS) if name is None else _FAMILIES[name]
    rungs: Iterable[str]
    if device is None:
        rungs = (rung for family in families for rung in chain(*RUNGS[family]))
    else:
        number = parse_device(device, ())
        rungs = (rung for family in families for rung in rungs_on(family, number))
    return [*dict.fromkeys(rungs), VENDOR] if families else []
