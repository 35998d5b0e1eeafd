"""Any shapes, strides and types give the right product."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tilewise as tw
from support.data import COMPLEXES, INEXACT, INTEGERS, TYPES, assert_same_bits, kind, random_array
from support.layouts import lay_out
from support.reference import reference_product

seeds = st.integers(0, 2**16)


@st.composite
def product_shapes(draw, longest):
    """Of a, b and the result."""
    side = st.one_of(st.integers(1, 9), st.integers(0, longest))
    m, k, n = draw(side), draw(side | st.integers(0, 5 * longest)), draw(side)
    batches = draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
    a, b = (*batches.input_shapes[0], m, k), (*batches.input_shapes[1], k, n)
    a, b = draw(st.sampled_from([(a, b)] * 4 + [((k,), b), (a, (k,)), ((k,), (k,))]))
    return a, b, np.shape(np.zeros(a) @ np.zeros(b))


@st.composite
def operands(draw, target, shape, dtype):
    """A view with its axes in any order, and each one dense, stepped, reversed or broadcast."""
    layouts = target.framework.layouts
    choices = [1, 1, 1, 2, 3, 0] + ([-1, -2] if "reversed" in layouts else [])
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from(choices)) for _ in order]
    stored = [shape[axis] * abs(step) or 1 for axis, step in zip(order, steps, strict=True)]
    base = lay_out(
        random_array(stored, dtype, draw(seeds)),
        draw(st.sampled_from([name for name in layouts if name != "broadcast"])),
    )
    view = base[tuple(slice(None, None, step or None) for step in steps)]
    view = view.transpose(np.argsort(order))
    return np.broadcast_to(view[tuple(map(slice, shape))], shape)


@st.composite
def products(draw, target, results=TYPES, longest=70):
    """a, b, a value for c, and a layout for it."""
    result = draw(st.sampled_from(results))
    castable = [name for name in TYPES if kind(name) <= kind(result)]
    operand_types = st.just(result) | st.sampled_from(castable)
    a, b, c = draw(product_shapes(longest))
    return (
        draw(operands(target, a, draw(operand_types))),
        draw(operands(target, b, draw(operand_types))),
        random_array(c, result, draw(seeds)),
        draw(st.sampled_from(target.framework.output_layouts)),
    )


def scalars(dtype):
    if dtype.name == "bool":
        return st.booleans()
    if dtype.name in INTEGERS:
        return st.integers(-(2**65), 2**65)
    real = st.integers(-50, 50).map(lambda tenths: tenths / 10)
    return real | st.builds(complex, real, real) if dtype.name in COMPLEXES else real


@given(data=st.data())
def test_matmul(target, data):
    a, b, c, layout = data.draw(products(target))
    target.check_matmul(a, b, target.guarded(c.shape, c.dtype, layout))


@given(data=st.data())
def test_gemm(target, data):
    a, b, c, layout = data.draw(products(target))
    alpha, beta = data.draw(scalars(c.dtype)), data.draw(scalars(c.dtype))
    target.check_gemm(a, b, c, layout, alpha=alpha, beta=beta)


@given(data=st.data())
def test_reproducible_gemm(target, data):
    a, b, c, layout = data.draw(products(target, INEXACT, longest=34))
    factors = {"alpha": data.draw(scalars(c.dtype)), "beta": data.draw(scalars(c.dtype))}
    out = target.guarded_copy(c, layout)
    target.call(
        tw.gemm, target.put(a), target.put(b), out.array, precision="reproducible", **factors
    )
    assert_same_bits(out.read(), reference_product(a, b, c.dtype, c=c, **factors))
