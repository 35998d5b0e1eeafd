"""Reductions of Dask arrays are lazy, and have the bits of one machine under any chunking."""

import math
import pickle

import numpy as np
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
    draw_lazy,
    layers,
)
from support.data import TYPES, assert_same_bits, random_array
from support.pairwise import pairwise
from support.sums import assert_reduction
from support.targets import on
from tilewise.frameworks.dask import grid

NAMES = "sum", "vecdot", "norm"


class TestReductions:
    @pairwise(target=BLOCKS, name=NAMES, dtype=TYPES, precision=("full", "exact"))
    def test_every_type(self, target, name, dtype, precision, large):
        arrays = [random_array((6, 70), dtype, seed) for seed in range(1 + (name == "vecdot"))]
        lazy = [chunked(x, (4, 15 + 9 * index), target) for index, x in enumerate(arrays)]
        total = target.call(getattr(tw, name), *lazy, 1, precision=precision)
        assert f"tilewise-{name}-partial" in layers(total)
        result = computed(total, target)
        assert result.dtype == getattr(tw, name)(*arrays, 1).dtype
        assert_reduction(result, name, arrays, 1, exact=precision == "exact")

    @settings(max_examples=120)
    @given(data=st.data())
    def test_any_shapes_axes_and_chunks(self, data):
        name = data.draw(st.sampled_from(NAMES))
        shape = data.draw(st.lists(SIZES, max_size=3))
        axes = data.draw(st.permutations(range(-len(shape), 0)))
        axes = tuple(axes[data.draw(st.integers(0, len(shape))) :])
        shapes = [shape]
        if name == "vecdot":
            sizes = enumerate(shape, -len(shape))
            shapes.append(
                [n if at in axes else data.draw(st.sampled_from([n, 1])) for at, n in sizes]
            )
            shapes[1] = [3] * data.draw(st.booleans()) + shapes[1]
            shapes = data.draw(st.permutations(shapes))
        dtype = data.draw(st.sampled_from(["float32", "int64", "complex128"]))
        arrays = [random_array(shape, dtype, seed, binades=30) for seed, shape in enumerate(shapes)]
        keepdims, precision = (
            data.draw(st.booleans()),
            data.draw(st.sampled_from(["exact", "full"])),
        )
        with as_if_large(data.draw(st.sampled_from([1 << 20, 64]))):
            lazy = draw_lazy(data, arrays)
            total = getattr(tw, name)(*lazy, axes, keepdims=keepdims, precision=precision)
        exact = precision == "exact"
        assert_reduction(computed(total), name, arrays, axes, keepdims=keepdims, exact=exact)

    def test_vecdot_counts_axes_within_each_operand(self, large):
        x, y = random_array((9, 4), "int32"), random_array((9, 3, 4), "int32")
        total = tw.vecdot(chunked(x, 2), chunked(y, 3), axis=0)
        assert_same_bits(computed(total), np.vecdot(x.astype("int64"), y, axis=0))

    @on(*BLOCKS)
    def test_an_exact_sum_of_all(self, target):
        x = random_array((300, 200), "float64", binades=60)
        total = target.call(tw.sum, chunked(x, (37, 50), target), precision="exact")
        assert {"tilewise-sum-partial", "tilewise-merge"} <= layers(total)
        assert computed(total, target) == math.fsum(x.flat)

    def test_the_method_is_that_of_the_whole(self, large):
        """Each block's sum fits 53 bits, but theirs does not."""
        x = da.full(2**22 + 2, 2**32 - 1, dtype="uint32", chunks=2**18)
        total = tw.norm(x, squared=True, dtype="float64", precision="exact")
        assert computed(total) == float((2**22 + 2) * (2**32 - 1) ** 2)

    def test_a_norm_stays_in_range(self, large):
        x = chunked(np.array([3 * 2.0**900, 1, 2.0**-900, 0, 4 * 2.0**900]), 1)
        assert computed(tw.norm(x)) == 5 * 2.0**900

    def test_short_axes_are_joined_and_blocks_stay_small(self):
        x = da.ones((40, 10**7), chunks=(1, 10**7))
        total = tw.sum(x, 0, precision="exact")
        assert "tilewise-sum-partial" not in layers(total)
        assert total.chunks == ((10**7,),)
        (summing,) = (layer for name, layer in total.dask.layers.items() if "tilewise" in name)
        assert x.nbytes / len(summing) <= grid.BLOCK_BYTES

    def test_records_that_arrive_unaligned_are_taken(self, large):
        total = tw.sum(chunked(np.arange(4.0), 2))
        merge = total.dask.layers[total.name].task.func
        records = np.zeros(33, np.uint8)[1:].view(np.float64).reshape(2, 2)
        records[:, 0] = 1, 5
        assert pickle.loads(pickle.dumps(merge))([records.view(np.int64)]) == 6
