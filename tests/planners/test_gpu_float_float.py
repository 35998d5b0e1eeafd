"""Which cards and calls add in float-float."""

from dataclasses import replace

import pytest

from planners.test_gpu_cards import A100, B200, GB, MHZ, RTX_4090
from planners.test_gpu_products import H100, SLIVER, names, product
from planners.test_gpu_reductions import plan_for
from tilewise.core.problem import Term
from tilewise.gpu import float_float

RTX_5090 = replace(
    RTX_4090, capability=(12, 0), multiprocessors=170, clock=2410 * MHZ, bandwidth=1792 * GB
)
B300 = replace(B200, model="NVIDIA B300", capability=(10, 3), bandwidth=8000 * GB)


def reduces_so(card, term, dtype, shape, axis, **options):
    plan = plan_for(term, dtype, shape, (axis,), card=card, **options)
    return "float_float" in plan.launches[0].kernel.name


def multiplies_so(card, *arguments, **options):
    return "float_float" in names(product(*arguments, **options), card)[0]


@pytest.mark.parametrize("term", [Term.VALUE, Term.SQUARE, Term.PRODUCT])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_only_slow_cards_reduce_so(term, dtype, axis):
    for card in RTX_4090, RTX_5090, B300, A100, B200, H100, SLIVER:
        is_slow = card in (RTX_4090, RTX_5090, B300)
        assert reduces_so(card, term, dtype, (8192, 8192), axis) == is_slow


@pytest.mark.parametrize("layout", ["nn", "nt"])
def test_a_matrix_times_a_vector_does_where_float64_would_trail_the_memory(layout):
    def cards(dtype):
        every = RTX_4090, RTX_5090, B300, B200, H100
        return [
            card
            for card in every
            if multiplies_so(card, dtype, 1, 8192, 8192, layout, result="float32")
        ]

    assert cards("bfloat16") == [RTX_4090, RTX_5090, B300]
    assert cards("float32") == [B300]


def test_nothing_forces_it_where_the_bound_or_promised_bits_forbid():
    with float_float.Forced():
        assert reduces_so(H100, Term.VALUE, "float32", (64, 1024), 1)
        assert not reduces_so(H100, Term.VALUE, "float32", (64, 1023), 1)
        assert not reduces_so(H100, Term.VALUE, "float64", (64, 4096), 1)
        assert not reduces_so(H100, Term.VALUE, "float32", (64, 4096), 1, exact=True)
        assert multiplies_so(H100, "float32", 1, 8192, 8192)
        for precision in "reproducible", "invariant":
            assert not multiplies_so(H100, "float32", 1, 8192, 8192, precision=precision)
    with float_float.Forced(False):
        assert not reduces_so(B300, Term.VALUE, "float32", (64, 4096), 1)
