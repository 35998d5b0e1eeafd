"""GPU plans for reductions and updates, which need no GPU."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewise.core import dtypes
from tilewise.core.problem import Term
from tilewise.core.view import Layout
from tilewise.gpu import Gpu
from tilewise.gpu.card import Card
from tilewise.gpu.catalogue import KERNELS
from tilewise.ops.operation import Choice
from tilewise.ops.reductions import Reduce

CARD = Card(0, "H100", (9, 0), 132, 80 << 30, 227 << 10, "portable")


def plan_for(term, dtype, shape, axes, *, exact=False, alignment=16, card=CARD):
    x = Layout.dense(shape, dtypes.named(dtype), 0)._replace(alignment=alignment)
    kept = tuple(size for axis, size in enumerate(shape) if axis not in axes)
    operands = [x, x] if term is Term.PRODUCT else [x]
    operation = Reduce(term, False, axes, False, None, Choice("exact" if exact else "full"))
    return operation.plan(operands, Layout.dense(kept, x.dtype, 0), Gpu(card))


@pytest.mark.parametrize(
    ("term", "dtype", "shape", "axes", "kernels"),
    [
        (Term.VALUE, "float32", (2**28,), (0,), "plain_value_rows plain_merge"),
        (Term.VALUE, "float32", (16384, 16383), (1,), "plain_value_rows"),
        (Term.VALUE, "float32", (16384, 16384), (0,), "plain_value_columns plain_merge"),
        (Term.VALUE, "float32", (2, 2**25), (0,), "plain_value_columns"),
        (Term.VALUE, "float32", (2**26, 3), (1,), "plain_short"),
        (Term.VALUE, "uint8", (4096, 4096, 3), (0, 1), "integer_value_columns integer_merge"),
        (Term.VALUE, "complex128", (2**24,), (0,), "compensated_value_columns compensated_merge"),
        (Term.SQUARE, "complex128", (2**24,), (0,), "scaled_square_rows scaled_merge"),
        (Term.PRODUCT, "complex64", (2**24,), (0,), "complex_product_rows complex_merge"),
        (Term.PRODUCT, "float16", (1000,), (0,), "plain_product_rows"),
    ],
)
def test_dense_layouts_get_typed_readers(term, dtype, shape, axes, kernels):
    launches = plan_for(term, dtype, shape, axes).launches
    assert [launch.kernel.name for launch in launches] == kernels.split()


def test_operands_whose_vectors_may_start_apart_are_read_by_element():
    plan = plan_for(Term.PRODUCT, "float32", (2**20,), (0,), alignment=4)
    assert plan.launches[0].kernel.name == "plain_scattered"


@settings(max_examples=300)
@given(
    term=st.sampled_from(Term),
    dtype=st.sampled_from(list(dtypes.BY_NAME)),
    sides=st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 8, 100, 4097, 2**16, 10**7, 2**33]), st.booleans()),
        max_size=4,
    ),
    exact=st.booleans(),
)
def test_every_plan_is_within_the_limits(term, dtype, sides, exact):
    while math.prod(size for size, _ in sides) > 2**35:
        sides.pop()
    shape = tuple(size for size, _ in sides)
    axes = tuple(axis for axis, (_, reduced) in enumerate(sides) if reduced)
    plan = plan_for(term, dtype, shape, axes, exact=exact)
    assert plan.workspace <= 32 << 20
    for launch in plan.launches:
        arguments = getattr(launch.arguments, "reduction", launch.arguments)
        roles = arguments.output_role, arguments.run_role, arguments.along_role
        assert sum(((1 << role.bits) - 1) << role.shift for role in roles) == 255
        assert launch.kernel in KERNELS
        assert 0 < launch.blocks < 2**31
        if launch.kernel.name.startswith("exact"):
            assert 1 << arguments.output_role.bits <= (
                16 if "complex" in launch.kernel.name else 32
            )
            terms = arguments.runs * arguments.along.size
            assert terms <= 2**26 * arguments.run_slices * arguments.along_slices
