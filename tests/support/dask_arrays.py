"""What the tests of Dask arrays share. Importing it skips them without Dask."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import strategies as st

from support.targets import CUPY, NUMPY, NUMPY_CUDA

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from tilewise.frameworks.dask import grid, products, reductions  # noqa: E402

BLOCKS = NUMPY, CUPY, NUMPY_CUDA


@contextmanager
def as_if_large(block_bytes=1 << 20):
    """Small chunks then take the paths of large ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "SHORTEST_K", 1)
        patch.setattr(reductions, "BYTES_READ_PER_RECORD_BYTE", 0)
        patch.setattr(reductions, "MERGED_AT_ONCE", 3)
        patch.setattr(reductions, "RECORD_BLOCK_BYTES", block_bytes)
        patch.setattr(grid, "BLOCK_BYTES", block_bytes)
        yield


def chunked(array, chunks, target=NUMPY):
    return da.from_array(target.put(array), chunks)


def computed(lazy, target=NUMPY):
    """The values, once it is clear that each block is what the array says it is."""
    assert isinstance(lazy, da.Array)
    blocks = dask.compute(*lazy.to_delayed().flat, scheduler="sync")
    result = np.empty(lazy.shape, lazy.dtype)
    for block, place in zip(blocks, da.core.slices_from_chunks(lazy.chunks), strict=True):
        block = target.get(block)
        assert (block.shape, block.dtype) == (result[place].shape, lazy.dtype)
        result[place] = block
    assert isinstance(lazy._meta, target.framework.module.ndarray)
    return result


def layers(lazy):
    return {name.rpartition("-")[0] for name in lazy.dask.layers}


def draw_chunks(data, shape):
    """Uneven, and now and then of size zero."""
    cuts = [sorted(data.draw(st.lists(st.integers(0, size), max_size=3))) for size in shape]
    return tuple(
        tuple(np.diff([0, *at, size]).tolist()) for at, size in zip(cuts, shape, strict=True)
    )


def draw_lazy(data, arrays):
    """Any one of several may stay a plain array."""
    plain = data.draw(st.sampled_from([None, None, 0, 1])) if len(arrays) > 1 else None
    return [
        array if index == plain else chunked(array, draw_chunks(data, array.shape))
        for index, array in enumerate(arrays)
    ]


SIZES = st.sampled_from([5, 2, 9, 1, 7, 0])


def draw_broadcast(data, shape):
    start = data.draw(st.integers(0, len(shape)))
    return [data.draw(st.sampled_from([size, size, 1])) for size in shape[start:]]


def misdeclared(declared, *blocks):
    """An array of these blocks, which claims another type."""
    chunks = (tuple(map(len, blocks)),)
    return da.map_blocks(
        lambda block_id: blocks[block_id[0]], chunks=chunks, meta=np.empty(0, declared)
    )
