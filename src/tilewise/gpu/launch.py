"""A GPU plan: launches in order on one stream, and the workspace that they share."""

import ctypes
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tilewise.arrays.framework import Resources
from tilewise.gpu.arguments import (
    WORKSPACE_SLOT,
    Address,
    Scalars,
    TensorMap,
    round_up,
    slot_and_offset,
)
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.ops.problem import Scalar

_WORD = 8  # Bytes. Every field that is completed at launch is made of whole words.
_LAUNCHES_SHOWN = 8

_functions: dict[tuple[Kernel, int], Any] = {}
_in_graphs: dict[int, Any] = {}  # A graph may be replayed at any time, so its functions stay.


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    blocks: int
    arguments: ctypes.Structure
    fewer_threads: int | None = None  # Than the kernel is compiled for.

    @property
    def threads(self) -> int:
        return self.fewer_threads or self.kernel.threads

    def __str__(self) -> str:
        return f"{self.kernel.name}: {self.blocks} blocks of {self.threads} threads"


@dataclass(frozen=True)
class LaunchPlan:
    card: Card
    launches: tuple[Launch, ...]
    workspace: int
    notes: tuple[str, ...]  # What method this is, and why it was chosen.

    def describe(self) -> list[str]:
        lines = [*self.notes, *map(str, self.launches[:_LAUNCHES_SHOWN])]
        if len(self.launches) > _LAUNCHES_SHOWN:
            lines.append(f"and {len(self.launches) - _LAUNCHES_SHOWN} more launches")
        return [*lines, f"workspace: {self.workspace:,} bytes"]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        self._runner(pointers, scalars, resources)

    @cached_property
    def _runner(self) -> Callable[[Sequence[int], Sequence[Scalar], Resources], None]:
        from tilewise.gpu import driver

        device, workspace = self.card.index, self.workspace
        current = driver.Current(device)
        with current:
            functions = _load({launch.kernel for launch in self.launches}, self.card)
        steps = [_step(launch, functions[launch.kernel]) for launch in self.launches]
        by_identity = {id(function): function for function in functions.values()}

        def run(pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
            if workspace:
                _owner, address = resources.workspace(workspace, device)
                pointers = (*pointers, address)
            packed = b"".join(map(_pack_scalar, scalars)) if scalars else b""
            stream = resources.stream(device)
            if stream and driver.is_capturing(stream):
                _in_graphs.update(by_identity)
            if current.is_needless():
                for step in steps:
                    step(pointers, packed, stream)
            else:
                with current:
                    for step in steps:
                        step(pointers, packed, stream)

        return run


def _pack_scalar(scalar: Scalar) -> bytes:
    if isinstance(scalar, int):
        return struct.pack("=QQ", scalar, 0)
    return struct.pack("=dd", scalar.real, scalar.imag)


def loaded_kernels(device: int) -> set[str]:
    """A plan loads its kernels when it first runs."""
    return {kernel.name for kernel, index in _functions if index == device}


def forget_kernels() -> None:
    """Each leaves its GPU once no plan holds it."""
    _functions.clear()


def _load(kernels: set[Kernel], card: Card) -> dict[Kernel, Any]:
    from tilewise.gpu import compiler, driver

    found = {kernel: _functions.get((kernel, card.index)) for kernel in kernels}
    if missing := [kernel for kernel, function in found.items() if function is None]:
        with ThreadPoolExecutor() as pool:
            cubins = pool.map(lambda kernel: compiler.cubin_for(kernel, card.architecture), missing)
        for kernel, cubin in zip(missing, cubins, strict=True):
            function = driver.load_function(cubin, kernel.name, kernel.shared_memory)
            found[kernel] = _functions[kernel, card.index] = function
    return found


@lru_cache
def _late_fields(field_type: Any, start: int = 0) -> tuple[tuple[type, int], ...]:
    """The type and byte position of each field that is completed at launch."""
    if field_type in (Address, Scalars, TensorMap):
        return ((field_type, start),)
    return tuple(
        found
        for member, offset in _members(field_type)
        for found in _late_fields(member, start + offset)
    )


def _members(field_type: Any) -> Iterator[tuple[Any, int]]:
    if issubclass(field_type, ctypes.Structure):
        for name, member, *_ in field_type._fields_:
            yield member, getattr(field_type, name).offset
    elif issubclass(field_type, ctypes.Array) and _late_fields(field_type._type_):
        step = ctypes.sizeof(field_type._type_)
        yield from ((field_type._type_, at) for at in range(0, ctypes.sizeof(field_type), step))


def _map_encoder(description: TensorMap) -> Callable[[int], bytes]:
    from tilewise.gpu import driver

    geometry = tuple(description.sizes), tuple(description.strides), tuple(description.box)

    @lru_cache(maxsize=64)  # Allocators hand out the same few addresses again and again.
    def encode(address: int) -> bytes:
        return driver.encode_tensor_map(address, description.itemsize, *geometry)

    return encode


def _base_and_offset(placeholder: int) -> tuple[int, int]:
    """A step's bases are the addresses of the call's arrays, and last that of the workspace."""
    slot, offset = slot_and_offset(placeholder)
    return -1 if slot == WORKSPACE_SLOT else slot, offset


def _step(launch: Launch, function: Any) -> Callable[[Sequence[int], bytes, int], None]:
    """Do once all that does not depend on the call."""
    from tilewise.gpu import driver

    kernel, blocks, threads = launch.kernel, launch.blocks, launch.threads
    # The C++ struct may end in padding. After it comes the one-entry table of parameters.
    table = round_up(ctypes.sizeof(launch.arguments), 64)
    template = array("Q", bytes(launch.arguments).ljust(table + _WORD, b"\0"))

    addresses, maps, scalar_positions = [], [], []
    for field_type, position in _late_fields(kernel.arguments):
        at = position // _WORD
        placeholder = template[at]
        if field_type is Scalars:
            scalar_positions.append(at)
        elif placeholder and (field_type is Address or kernel.tier != "wgmma"):
            # A tier without a copy engine reads a TensorMap as it is.
            addresses.append((at, *_base_and_offset(placeholder)))
        elif placeholder:
            encode = _map_encoder(TensorMap.from_buffer_copy(template, position))
            maps.append((at, *_base_and_offset(placeholder), encode))

    def step(bases: Sequence[int], scalars: bytes, stream: int) -> None:
        data = template[:]
        for at, slot, offset in addresses:
            data[at] = bases[slot] + offset
        for at, slot, offset, encode in maps:
            data[at : at + 128 // _WORD] = array("Q", encode(bases[slot] + offset))
        if scalars:
            for at in scalar_positions:
                data[at : at + len(scalars) // _WORD] = array("Q", scalars)
        start = data[-1] = data.buffer_info()[0]
        driver.launch(function, blocks, threads, kernel.shared_memory, stream, start + table)

    return step
