"""Plans for cards that have no table, whose timings are scaled from those that do."""

from dataclasses import replace

import pytest

from planners.test_gpu_products import names, product
from tilewise.gpu.card import Card
from tilewise.gpu.products import choice
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.timings.figures import Prior, Row, Shared, Timing
from tilewise.gpu.timings.rates import H200, Unit
from tilewise.gpu.timings.table import Table, shipped

MHZ, GB = 10**6, 10**9
RTX_4090 = Card(
    0, "NVIDIA GeForce RTX 4090", (8, 9), 128, 24 << 30, 99 << 10, "mma", 2520 * MHZ, 1008 * GB
)
A100 = Card(0, "NVIDIA A100", (8, 0), 108, 40 << 30, 163 << 10, "mma", 1410 * MHZ, 1555 * GB)
B200 = Card(0, "NVIDIA B200", (10, 0), 148, 180 << 30, 227 << 10, "mma", 1965 * MHZ, 7700 * GB)
CARDS = pytest.mark.parametrize("card", [RTX_4090, A100, B200], ids=lambda card: card.model)

# From the data sheets, in TFLOP/s: bfloat16 with float32 sums, and float64.
PEAKS = {RTX_4090: (165, 1.29), A100: (312, 19.5), B200: (2250, 37)}


def predicted(problem, card):
    return choice.choose(Subproblem.whole(problem), card).time


def test_a_geforce_takes_fmas_where_others_split_float32():
    problem = product("float32", 4096, 4096, 1000)
    assert names(problem, RTX_4090) == ["tiled_large_float32"]
    for card in A100, B200:
        assert any("mma_split_float32" in name for name in names(problem, card))


@pytest.mark.parametrize("sizes", [(8192, 8, 8192), (8, 8192, 8192), (65536, 8, 1024)])
def test_a_geforce_wastes_no_float64_arithmetic_on_wide_tiles(sizes):
    problem = product("float64", *sizes)
    assert names(problem, RTX_4090)[0].startswith(("thin", "tiny"))


@pytest.mark.parametrize("card", [A100, B200], ids=lambda card: card.model)
def test_fast_float64_tensor_cores_are_used(card):
    assert names(product("float64", 4096, 4096, 256, "nt"), card) == ["mma_float64"]


@CARDS
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_large_products_are_predicted_below_the_peak_but_not_far(card, dtype):
    peak = PEAKS[card][dtype == "float64"]
    rate = 2 * 4096**3 / predicted(product(dtype, 4096, 4096, 4096, "nt"), card) / 1e6
    # Only Blackwell's own instructions reach its peak.
    assert (0.1 if card is B200 else 0.5) * peak < rate < 1.15 * peak


@CARDS
def test_a_matrix_times_a_vector_is_predicted_near_the_bandwidth(card):
    rate = 4 * 16384**2 / predicted(product("float32", 16384, 1, 16384), card) * 1e6
    assert 0.5 * card.bandwidth < rate < 1.1 * card.bandwidth


def test_what_a_table_lacks_keeps_its_prior_and_what_it_has_beyond_is_ignored():
    prior = Prior(Timing(5, 1, 1, 1, 1), Unit.FLOAT32, 1000)
    rows = {"known": {"launch": 9.0, "retired figure": 1.0}, "retired kernel": {"launch": 1.0}}
    card = Card(0, H200.model, (9, 0), 132, 80 << 30, 227 << 10, "wgmma")
    timings = replace(card, tuned=Table(H200, {"merge_launch": 1.0}, rows)).timings
    assert timings[Row("known", prior)] == pytest.approx(prior.timing._replace(launch=9))
    assert timings[Row("new", prior)] == pytest.approx(prior.timing)
    assert timings.shared == pytest.approx(Shared(merge_launch=1))


@pytest.mark.parametrize("table", shipped(), ids=lambda table: table.rates.model)
def test_each_shipped_table_serves_its_own_card(table):
    model, capability, clock, bandwidth, _ = vars(table.rates).values()
    card = Card(0, model, capability, 132, 80 << 30, 227 << 10, "wgmma", clock, bandwidth)
    assert card.timings.origin == "shipped for this card"
    assert A100.timings.origin.startswith("scaled from NVIDIA H")
