"""How the work of one launch is divided among threads and blocks. See kernels/reduce/engine.cuh."""

from collections.abc import Callable
from typing import NamedTuple

from tilewise.core.sizes import ceil_div, maximum, minimum, subroutine
from tilewise.gpu.reductions.kernels import THREADS

_THREAD_BITS = THREADS.bit_length() - 1
_COALESCING_BITS = 5
_PASSES_PER_THREAD = 4  # Fewer, and merging costs as much as adding.


class RoleExtent(NamedTuple):
    """What one role has to cover, counted in what a thread takes at a time."""

    size: int
    even: int  # How many of those follow each other ...
    spacing: float  # ... at this distance in memory.


class Portion(NamedTuple):
    shift: int  # The role has these bits of the thread's index.
    bits: int
    blocks: int


class WorkDivision(NamedTuple):
    outputs: Portion
    runs: Portion
    along: Portion

    @property
    def slices(self) -> int:
        return self.runs.blocks * self.along.blocks


_OUTPUTS, _RUNS, _ALONG = range(3)


def divide(
    outputs: RoleExtent,
    runs: RoleExtent,
    along: RoleExtent,
    most_outputs: int,
    slices_for: Callable[[int], int],
) -> WorkDivision:
    """`slices_for(tiles)` is how many blocks should share each tile of outputs, work allowing."""
    extents = outputs, runs, along
    order = sorted(range(3), key=lambda role: extents[role].spacing)
    bits = _share_threads(extents, tuple(order), most_outputs)
    tiles, runs_left, along_left = (
        ceil_div(extent.size, 1 << own) for extent, own in zip(extents, bits, strict=True)
    )
    slices = minimum(slices_for(tiles), maximum(runs_left * along_left // _PASSES_PER_THREAD, 1))
    run_slices = minimum(slices, runs_left)
    blocks = tiles, run_slices, slices // run_slices
    shifts = {role: sum(bits[before] for before in order[:at]) for at, role in enumerate(order)}
    return WorkDivision(*(Portion(shifts[role], bits[role], blocks[role]) for role in range(3)))


@subroutine
def _share_threads(
    extents: tuple[RoleExtent, ...], order: tuple[int, ...], most_outputs: int
) -> tuple[int, ...]:
    """The bits of a thread's index that each role gets."""
    bits = [0, 0, 0]

    def left(role: int) -> int:
        return ceil_div(extents[role].size, 1 << bits[role])

    def has_room(role: int) -> bool:
        return role != _OUTPUTS or 1 << bits[role] < most_outputs

    # Neighbouring threads read neighbouring memory.
    for role in order:
        while (
            sum(bits) < _COALESCING_BITS and 1 << bits[role] < extents[role].even and has_room(role)
        ):
            bits[role] += 1
    # The others join the same outputs while there is work to share, and then take more outputs.
    while sum(bits) < _THREAD_BITS:
        plenty = left(_RUNS) * left(_ALONG) >= 2 * _PASSES_PER_THREAD
        if has_room(_OUTPUTS) and left(_OUTPUTS) > 1 and not plenty:
            bits[_OUTPUTS] += 1
        else:
            bits[
                _RUNS if left(_RUNS) > 1 and left(_ALONG) < 2 * _PASSES_PER_THREAD else _ALONG
            ] += 1
    return tuple(bits)
