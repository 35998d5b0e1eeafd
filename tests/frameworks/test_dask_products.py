"""Products of Dask arrays are lazy, and have the bits of one machine under any chunking."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from support.dask_arrays import (
    BLOCKS,
    SIZES,
    as_if_large,
    chunked,
    computed,
    da,
    draw_broadcast,
    draw_lazy,
    layers,
    misdeclared,
)
from support.data import INEXACT, TYPES, assert_same_bits, random_array, random_operands
from support.epilogue import assert_fused, exact_array
from support.oracle import assert_product
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import on


class TestProducts:
    @pairwise(target=BLOCKS, dtype=TYPES, precision=("full", "reproducible"))
    def test_every_type(self, target, dtype, precision, large):
        a, b = random_operands(9, 80, 7, dtype)
        lazy = chunked(a, (5, 26), target), chunked(b, (30, 4), target)
        product = target.call(tw.matmul, *lazy, precision=precision)
        assert product.chunks == ((5, 4), (4, 3))
        result = computed(product, target)
        assert result.dtype == tw.matmul(a[:1, :1], b[:1, :1]).dtype
        if precision == "reproducible" and dtype in INEXACT:
            assert_same_bits(result, reference_product(a, b, dtype))
        assert_product(result, a, b, matrix_units=target.on_gpu)

    @settings(max_examples=120)
    @given(data=st.data())
    def test_any_shapes_and_chunks(self, data):
        m, k, n = (data.draw(SIZES) for _ in range(3))
        batch = data.draw(st.lists(st.sampled_from([2, 3, 0]), max_size=2))
        shapes = [
            data.draw(st.sampled_from([(*draw_broadcast(data, batch), *core)] * 3 + [(k,)]))
            for core in ((m, k), (k, n))
        ]
        dtype = data.draw(st.sampled_from(["float16", "int64", "complex64", "float64", "bool"]))
        a, b = (random_array(shape, dtype, seed) for seed, shape in enumerate(shapes))
        precision = data.draw(st.sampled_from(["reproducible", "full"]))
        with as_if_large(data.draw(st.sampled_from([1 << 20, 64]))):
            result = computed(tw.matmul(*draw_lazy(data, [a, b]), precision=precision))
        if precision == "reproducible" and dtype in INEXACT:
            assert_same_bits(result, reference_product(a, b, dtype))
        assert_product(result, a, b)

    @on(*BLOCKS)
    def test_a_reproducible_batch_resumes(self, target, large):
        a, b = random_array((3, 2, 5, 40), "float32"), random_array((2, 40, 3), "float16")
        lazy = chunked(a, (2, 2, 5, 11), target), target.put(b)
        product = target.call(tw.matmul, *lazy, dtype="float16", precision="reproducible")
        assert_same_bits(computed(product, target), reference_product(a, b, "float16"))

    @pytest.mark.parametrize("precision", ["full", "reproducible"])
    def test_partial_products_stay_wide(self, precision, large):
        a = chunked(np.array([60000, 60000, 1, 1, -60000, -60000], np.float16), 2)
        assert computed(tw.matmul(a, np.ones(6, np.float16), precision=precision)) == 2

    def test_a_reproducible_product_keeps_its_minus_zero(self, large):
        a, b = np.full(4, 1e-30, np.float32), np.full(4, -1e-30, np.float32)
        result = computed(tw.matmul(chunked(a, 2), b, precision="reproducible"))
        assert_same_bits(result, np.float32(-0.0))

    @pytest.mark.parametrize(
        ("dtype", "result"), [("int8", "int8"), ("bool", "int32"), ("int16", "float64")]
    )
    def test_dtype(self, dtype, result, large):
        a, b = random_operands(4, 90, 3, dtype)
        product = computed(tw.matmul(chunked(a, 7), chunked(b, 7), dtype=result))
        assert product.dtype == result
        assert_product(product, a, b)

    @on(*BLOCKS)
    @pytest.mark.parametrize("precision", ["full", "reproducible"])
    def test_blocks_large_enough_for_the_fastest_kernels(self, target, precision):
        a, b = random_operands(260, 6200, 200, "float32")
        lazy = chunked(a, (256, 2050), target), chunked(b, (2050, 200), target)
        result = computed(target.call(tw.matmul, *lazy, precision=precision), target)
        if precision == "reproducible":
            assert_same_bits(result, tw.matmul(a, b, precision=precision))
        assert_product(result, a, b)

    def test_short_chunks_of_k_are_joined(self):
        a, b = random_operands(6, 300, 6, "int32")
        product = tw.matmul(chunked(a, 3), chunked(b, 3))
        assert "tilewise-matmul-partial" not in layers(product)
        assert_product(computed(product), a, b)


@pairwise(
    target=BLOCKS,
    dtype=["bool", "int16", "float16", "float32", "complex64"],
    shapes=[
        ((9, 30), (30, 11), (11,)),
        ((9, 30), (30, 11), (9, 1)),
        ((5, 9, 30), (30, 11), (5, 1, 11)),
        ((30,), (5, 30, 11), (5, 11)),
        ((30,), (30,), ()),
    ],
    chunk=[4, 30],
    precision=["full", "reproducible"],
    lazy_bias=[True, False],
)
def test_a_bias_and_an_activation(target, large, dtype, shapes, chunk, precision, lazy_bias):
    a, b, bias = (exact_array(shape, dtype, seed) for seed, shape in enumerate(shapes))
    activation = {"float16": "relu", "float32": "gelu" if precision == "full" else None}.get(dtype)
    lazy = target.call(
        tw.matmul,
        *(chunked(array, chunk, target) for array in (a, b)),
        bias=chunked(bias, 3, target) if lazy_bias else target.put(bias),
        activation=activation,
        precision=precision,
    )
    assert_fused(computed(lazy, target), a, b, bias, activation)


def test_an_activation_follows_the_whole_sum(large):
    a, b = exact_array((9, 30), "bfloat16"), exact_array((30, 11), "bfloat16")
    lazy = tw.matmul(chunked(a, 4), b, activation="silu")
    assert_fused(computed(lazy), a, b, None, "silu")


@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize(
    ("block", "words"),
    [
        (np.ma.masked_array([1, 2], [0, 1], "int8"), "masked"),
        (np.float32([0.5, 1.5]), "of int8 has a block of float32"),
        (np.int64([1, 300]), "of int8 has a block of int64"),
    ],
)
def test_the_blocks_of_a_bias_are_checked_after_partial_products(dtype, block, words, large):
    a, b = chunked(np.ones((3, 30), dtype), 4), np.ones((30, 2), dtype)
    with pytest.raises(TypeError, match=words):
        computed(tw.matmul(a, b, bias=misdeclared("int8", block)))


@on(*BLOCKS)
@pytest.mark.parametrize("chunks", [(1, 50), (4, 700), (9, 333)])
def test_invariant_products_have_k_in_one_block(target, large, chunks):
    a, b = random_operands(9, 700, 5, "float32")
    options = {"precision": "invariant", "activation": "gelu"}
    lazy = target.call(tw.matmul, chunked(a, chunks, target), chunked(b, 100, target), **options)
    assert_same_bits(computed(lazy, target), target.run(tw.matmul, a, b, **options))


def test_invariant_products_refuse_a_k_that_no_block_holds():
    x = da.ones(2**26, chunks=2**20)
    with pytest.raises(ValueError, match=f"precision='invariant' needs all {2**26} terms"):
        tw.matmul(x, x, precision="invariant")
