"""Gets a GPU to launch all its kernels, most of which small calls would never choose."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from tilewise import gpu
from tilewise.core.errors import DeviceError
from tilewise.core.system import SYSTEM
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import TIERS, Card
from tilewise.gpu.catalogue import KERNELS
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import by_residues, choice, residue_product, split_k
from tilewise.gpu.runtime import binaries

T = TypeVar("T")


def runnable(card: Card) -> list[Kernel]:
    return [kernel for kernel in KERNELS if TIERS.index(kernel.tier) <= TIERS.index(card.tier)]


def unreached(card: Card) -> list[str]:
    launched = binaries.loaded_names(card.index)
    return [kernel.name for kernel in runnable(card) if kernel.name not in launched]


def compile_all(card: Card) -> Iterator[None]:
    """Fill the disk cache on all cores. Yields as each kernel is done."""

    def compile_one(kernel: Kernel) -> None:
        with suppress(DeviceError):  # The calls that need it will report this.
            binaries.binary_for(kernel, card.architecture)

    pool = ThreadPoolExecutor(len(SYSTEM.allowed_cores()))
    try:
        for done in as_completed([pool.submit(compile_one, each) for each in runnable(card)]):
            yield done.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _way(option: choice.Option) -> str:
    launches = split_k.launches(option.subproblem, option.method, option.part_k, Workspace())
    return " + ".join(each.kernel.name for each in launches) + " with stream-K" * option.is_streamed


def in_every_way(attempt: Callable[[], T], card: Card) -> Iterator[tuple[str, T]]:
    """Run a product with each set of kernels that can take it, on each tier of the card."""
    tried: set[str] = set()
    fresh: dict[str, choice.Option] = {}
    offered: list[choice.Option] = []

    def choose(options: list[choice.Option]) -> choice.Option:
        offered[:] = options
        fresh.clear()
        fresh.update((way, option) for option in options if (way := _way(option)) not in tried)
        return next(iter(fresh.values()), options[0])

    for tier in TIERS[: TIERS.index(card.tier) + 1]:
        more = True
        while more:
            fresh.clear()
            with gpu.capped(tier), choice.steered(choose):
                outcome = attempt()
            for way in list(fresh)[:1]:
                tried.add(way)
                yield way, outcome
            more = len(fresh) > 1
        with gpu.capped(tier), residue_product.forced():
            if not (offered and by_residues(offered[0], replace(card, tier=tier))):
                continue
            outcome = attempt()
        yield f"{tier}_residues", outcome
