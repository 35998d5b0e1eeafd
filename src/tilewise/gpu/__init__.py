"""The GPU back end. Importing it loads no driver, and creates no context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilewise.core.caching import forget_plans, plan_cache
from tilewise.core.contraction import Contraction, lowered
from tilewise.core.conversion import Conversion
from tilewise.core.errors import DeviceError
from tilewise.core.exact import dot_products, wants_dot_products
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Product, Reduction, Update
from tilewise.gpu import runtime
from tilewise.gpu.card import OLDEST_CAPABILITY, TIERS, Card
from tilewise.gpu.runtime import tuned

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
    return runtime.driver().device_count()


def description(index: int) -> Card:
    count = device_count()
    if index >= count:
        raise DeviceError(f"there is no cuda:{index}; this process sees {count} GPU(s)")
    card = runtime.driver().describe(index)
    cap = _tier_cap or os.environ.get("TILEWISE_GPU_TIER") or TIERS[-1]
    if cap not in TIERS:
        raise ValueError(f"TILEWISE_GPU_TIER must be one of {TIERS}, not {cap!r}")
    return replace(card, tier=min(card.tier, cap, key=TIERS.index), tuned=tuned.load(card))


class Gpu(Backend):
    def __init__(self, card: Card) -> None:
        self.card, self.device = card, card.index

    def plan_product(self, problem: Product) -> Plan:
        from tilewise.gpu.products import plan_product

        if wants_dot_products(problem):
            return self.plan_reduction(dot_products(problem))
        return plan_product(problem, self.card)

    def plan_contraction(self, problem: Contraction) -> Plan:
        from tilewise.gpu.products.contractions import plan_contraction

        found = lowered(problem)
        if isinstance(found, Reduction):
            return self.plan_reduction(found)
        return plan_contraction(problem, found, self.card, self.plan_product)

    def plan_reduction(self, problem: Reduction) -> Plan:
        from tilewise.gpu.reductions import plan_reduction

        return plan_reduction(problem, self.card)

    def plan_update(self, problem: Update) -> Plan:
        from tilewise.gpu.reductions.update import plan_update

        return plan_update(problem, self.card)

    def plan_conversion(self, problem: Conversion) -> Plan:
        from tilewise.gpu.products.conversions import plan_conversion

        return plan_conversion(problem, self.card)


@plan_cache
def backend(index: int) -> Gpu:
    card = description(index)
    if not card.usable:
        raise DeviceError(
            "cuda:{} ({}) has compute capability {}.{}; tilewise needs {}.{} or more".format(
                index, card.model, *card.capability, *OLDEST_CAPABILITY
            )
        )
    return Gpu(card)
