"""The GPU back end. Importing it loads no CUDA library, and creates no context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING

from tilewise.caching import forget_plans
from tilewise.errors import DeviceError
from tilewise.gpu.card import OLDEST_CAPABILITY, TIERS, Card

if TYPE_CHECKING:
    from tilewise.ops.problem import Plan, Product, Reduction, Update

_tier_cap: str | None = None


def cap_tier(tier: str | None) -> None:
    """Do what TILEWISE_GPU_TIER does, at run time. None gives the choice back to it."""
    global _tier_cap
    _tier_cap = tier
    forget_plans()


@contextmanager
def capped(tier: str | None) -> Iterator[None]:
    cap_tier(tier)
    try:
        yield
    finally:
        cap_tier(None)


def device_count() -> int:
    """Raises DeviceError, which says what to install, where there is no GPU to use."""
    try:
        import_module("cuda.bindings.driver")
    except ImportError as error:
        raise DeviceError(
            "no GPU support is installed; install tilewise with its cuda13 extra "
            "(or cuda12, for a driver older than 580)"
        ) from error
    from tilewise.gpu import driver

    return driver.device_count()


def description(index: int) -> Card:
    count = device_count()
    if index >= count:
        raise DeviceError(f"there is no cuda:{index}; this process sees {count} GPU(s)")
    from tilewise.gpu import driver

    card = driver.describe(index)
    cap = _tier_cap or os.environ.get("TILEWISE_GPU_TIER") or TIERS[-1]
    if cap not in TIERS:
        raise ValueError(f"TILEWISE_GPU_TIER must be one of {TIERS}, not {cap!r}")
    return replace(card, tier=min(card.tier, cap, key=TIERS.index))


@dataclass(frozen=True)
class Backend:
    card: Card

    def plan_product(self, problem: "Product") -> "Plan":
        from tilewise.gpu.products import plan_product

        if problem.kernel:
            from tilewise.gpu.ladder.products import options

            return plan_product(problem, self.card, options)
        return plan_product(problem, self.card)

    def plan_reduction(self, problem: "Reduction") -> "Plan":
        from tilewise.gpu.reductions import plan_reduction

        if problem.kernel in ("blocks", "warps"):
            from tilewise.gpu.ladder.sums import rung_pass

            return plan_reduction(problem, self.card, rung_pass)
        return plan_reduction(problem, self.card)

    def plan_update(self, problem: "Update") -> "Plan":
        from tilewise.gpu.reductions.update import plan_update

        return plan_update(problem, self.card)


def backend(index: int) -> Backend:
    card = description(index)
    if not card.usable:
        raise DeviceError(
            "cuda:{} ({}) has compute capability {}.{}; tilewise needs {}.{} or more".format(
                index, card.model, *card.capability, *OLDEST_CAPABILITY
            )
        )
    return Backend(card)
