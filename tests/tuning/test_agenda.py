"""What `tilewise tune` sets out to measure."""

from collections import Counter
from dataclasses import replace
from itertools import islice

from support.simulated_card import CARD, items, row_of
from tilewise.gpu.products import kernels, plan_product
from tilewise.gpu.timings.table import Table
from tilewise.tuning.agenda import agenda, options_of
from tilewise.tuning.fit import FEWEST_SAMPLES
from tilewise.tuning.recording import method_name


def fitted_products_by_row(found):
    fitted = [item for item in found if not item.held_out]
    return Counter(name for item in fitted for name in {row_of(o).name for o in item.options})


def test_every_product_kernel_is_run_on_some_tier():
    launched = set()
    for tier, count in ("wgmma", 1000), ("mma", 300):
        card, ways = replace(CARD, tier=tier), {}
        for shape, _, options in items(count, tier):
            for option in options:
                split = option.part_k < shape.k, getattr(option.method, "copies", False)
                ways[row_of(option).name, shape.dtype, shape.layout, split] = shape, option
        for shape, option in ways.values():
            plan = plan_product(shape.problem(), card, lambda *_, option=option: option)
            launched |= {launch.kernel.name for launch in plan.launches}
    general = {name.split("_bare")[0] for name in launched}
    assert {kernel.name for kernel in kernels.ALL} - general == set()


def test_each_row_is_soon_run_on_enough_products():
    counts = fitted_products_by_row(items())
    offered = {row_of(o).name for item in items()[:300] for o in options_of(item.shape, CARD)}
    assert {name for name in offered if counts[name] < FEWEST_SAMPLES} == set()


def test_so_is_one_that_is_believed_to_be_slow():
    name = "tiled_large_float32"
    card = replace(CARD, tuned=Table(CARD.rates, {}, {name: {"launch": 2000.0}}))
    assert fitted_products_by_row(islice(agenda(card), 200))[name] >= 30


def test_it_is_seeded_and_no_product_comes_twice():
    shapes = [item.shape for item in items()]
    assert [item.shape for item in islice(agenda(CARD), 50)] == shapes[:50]
    assert len(set(shapes)) == len(shapes)
    assert 50 < sum(item.held_out for item in items()) < 150


def test_the_candidates_of_a_product_have_different_names():
    for item in items()[:200]:
        options = options_of(item.shape, CARD)
        names = {(method_name(o.method, o.subproblem), o.part_k) for o in options}
        assert len(names) == len(options), item.shape
