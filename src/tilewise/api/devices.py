"""The devices that tilewise can run on."""

from dataclasses import dataclass

from tilewise import cpu
from tilewise.core.errors import DeviceError
from tilewise.core.view import device_name


@dataclass(frozen=True)
class Device:
    """One entry of `devices()`."""

    name: str
    """What `device=` takes: "cpu", "cuda:0", ..."""
    model: str
    """The maker's name for it."""
    tier: str
    """The CPU's instruction set or the GPU's tier of kernels, such as "avx2" or "wgmma"."""
    processors: int
    """Threads in use on the CPU; multiprocessors on a GPU."""
    memory: int
    """Its total memory, in bytes."""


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
