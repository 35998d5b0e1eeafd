"""GPU plans for products by residues and exact ones, which need no GPU."""

import pytest

from tilewise.core import dtypes
from tilewise.core.view import Layout
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.gpu import Gpu
from tilewise.gpu.arguments import encode_struct, layout_of
from tilewise.gpu.card import TIERS, Card
from tilewise.gpu.catalogue import KERNELS
from tilewise.ops.products import matmul_operation

CARDS = (
    Card(0, "H100", (9, 0), 132, 80 << 30, 227 << 10, "wgmma"),
    Card(0, "RTX 4090", (8, 9), 128, 24 << 30, 99 << 10, "mma"),
    Card(0, "T400", (7, 5), 6, 4 << 30, 64 << 10, "portable"),
)
NAMES = {kernel.name for kernel in KERNELS}


def plan(card, dtype, m, n, k, precision="exact", **options):
    operation = matmul_operation(None, precision, None, **options)
    operands = [Layout.dense(shape, dtypes.named(dtype), 0) for shape in ((m, k), (k, n))]
    shape, result = operation.check(operands, None, NUMPY)
    return operation.plan(operands, Layout.dense(shape, result, 0), Gpu(card))


def assert_launchable(found, card):
    for launch in found.launches:
        assert launch.kernel.name in NAMES
        assert TIERS.index(launch.kernel.tier) <= TIERS.index(card.tier)
        assert 0 < launch.blocks < 2**31
        assert encode_struct(launch.arguments)[0] <= 4096


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.tier)
@pytest.mark.parametrize(
    "sizes", [(4096,) * 3, (9000, 7000, 99), (200, 70, 2**17), (10**6, 5, 500), (2000, 2000, 2**15)]
)
@pytest.mark.parametrize(
    ("dtype", "modulus"), [("int64", 2**63), ("float32", None), ("float8_e5m2", None)]
)
def test_the_workspace_is_limited(card, sizes, dtype, modulus):
    found = plan(card, dtype, *sizes, modulus=modulus)
    assert found.workspace <= min(2 << 30, card.memory // 8)
    assert_launchable(found, card)


@pytest.mark.parametrize("card", CARDS[:2], ids=lambda card: card.tier)
@pytest.mark.parametrize(
    "sizes",
    [(4096,) * 3, (16384,) * 3, (5100, 4900, 4000), (50001, 5003, 4099), (4096, 4096, 2**17 + 1)],
)
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64"])
def test_large_products_take_residues_in_an_eighth_of_the_card(card, sizes, dtype):
    found = plan(card, dtype, *sizes, "full")
    assert f"{card.tier}_residues" in {launch.kernel.name for launch in found.launches}
    assert found.workspace <= card.memory // 8
    assert_launchable(found, card)


@pytest.mark.parametrize(
    ("card", "dtype", "sizes"),
    [
        (CARDS[0], "float64", (1500,) * 3),
        (CARDS[0], "float64", (8192, 8192, 256)),
        (CARDS[0], "float64", (300, 300, 2**20)),
        (CARDS[0], "int64", (512,) * 3),
        (CARDS[0], "int16", (4096,) * 3),
        (CARDS[1], "float64", (4096, 8, 4096)),
        (CARDS[2], "float64", (4096,) * 3),
    ],
)
def test_others_take_none(card, dtype, sizes):
    assert not any(
        "residues" in each.kernel.name for each in plan(card, dtype, *sizes, "full").launches
    )


@pytest.mark.parametrize(
    ("dtype", "modulus", "k", "moduli"),
    [
        ("int64", 256, 4096, 0),
        ("int8", 2**63, 4096, 0),
        ("int64", 2**31 - 1, 4096, 10),
        ("int64", 2**61 - 1, 4096, 18),
        ("int64", 2**63, 2**20, 19),
    ],
)
def test_the_number_of_moduli(dtype, modulus, k, moduli):
    arguments = plan(CARDS[0], dtype, 8, 8, k, modulus=modulus).launches[-1].arguments
    assert arguments.moduli_count == moduli
    assert len(arguments.weights) <= len(layout_of(type(arguments))().weights)
