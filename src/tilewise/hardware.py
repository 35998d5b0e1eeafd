"""The devices that tilewise can run on, and their names."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilewise import cpu
from tilewise.arrays.view import HOST, device_name
from tilewise.errors import DeviceError

if TYPE_CHECKING:
    from tilewise.ops.problem import Backend


@dataclass(frozen=True)
class Device:
    """One entry of `devices()`."""

    name: str
    """What `device=` takes: "cpu", "cuda:0", ..."""
    model: str
    """The maker's name for it."""
    tier: str
    """The best family of kernels in use on it, such as "avx2" or "wgmma"."""
    processors: int
    """Threads in use on the CPU; multiprocessors on a GPU."""
    memory: int
    """Bytes in all."""


def devices() -> list[Device]:
    """List the CPU, then each usable GPU."""
    from tilewise import gpu

    host = cpu.description()
    found = [Device("cpu", host.model, host.isa, cpu.get_num_threads(), host.memory)]
    try:
        count = gpu.device_count()
    except DeviceError:
        return found
    for index in range(count):
        card = gpu.description(index)
        if card.usable:
            found.append(
                Device(device_name(index), card.model, card.tier, card.multiprocessors, card.memory)
            )
    return found


def parse_device(device: object, homes: tuple[int, ...]) -> int:
    """Read a `device=` argument. Plain "cuda" is the GPU that holds an array, or else the first."""
    match = re.fullmatch(r"cpu|cuda(?::([0-9]+))?", str(device))
    if match is None:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<index>', not {device!r}")
    if match[0] == "cpu":
        return HOST
    if match[1] is not None:
        return int(match[1])
    return next((home for home in homes if home != HOST), 0)


def backend(device: int) -> "Backend":
    if device == HOST:
        return cpu
    from tilewise import gpu

    return gpu.backend(device)
