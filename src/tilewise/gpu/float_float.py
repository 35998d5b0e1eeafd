"""When narrow floats are added up in pairs of float32, to spare a card's slow float64."""

from dataclasses import dataclass

from tilewise.core.caching import forget_plans
from tilewise.gpu.card import Card
from tilewise.gpu.timings.rates import Unit

DESCRIPTION = "terms are first added in float-float, which spares float64 operations"

_SLOW = 16  # A card's float64 is slow if its float32 is at least this many times faster.
_BUSIEST = 0.75  # The share of the float64 unit's peak that a kernel can reach.

_forcing: list[bool] = []


@dataclass(frozen=True)
class Forced:
    """Take float-float wherever it can run, or nowhere, in the whole process. It is for checks."""

    taken: bool = True

    def __enter__(self) -> None:
        _forcing.append(self.taken)
        forget_plans()

    def __exit__(self, *error: object) -> None:
        _forcing.pop()
        forget_plans()


def is_considered(card: Card) -> bool:
    """Whether the card's float64 is slow. This needs no sizes, and so adds no guard to a tape."""
    if _forcing:
        return _forcing[-1]
    return card.rates.multiply_adds(Unit.FLOAT32) >= _SLOW * card.rates.multiply_adds(Unit.FLOAT64)


def is_wanted(card: Card, operations_per_byte: float, is_large: bool = True) -> bool:
    """Whether a kernel's float64 operations and conversions would hold it below memory's rate."""
    if _forcing:
        return _forcing[-1]
    if not is_considered(card):
        return False
    per_second = card.multiprocessors * card.rates.multiply_adds(Unit.FLOAT64) * 1e6
    return operations_per_byte * card.bandwidth > _BUSIEST * per_second and bool(is_large)
