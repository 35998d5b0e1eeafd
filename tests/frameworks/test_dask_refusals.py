"""Dask calls that are refused, and blocks that are not what their array declares."""

from contextlib import nullcontext

import numpy as np
import pytest

import tilewise as tw
from support.dask_arrays import (
    as_if_large,
    computed,
    da,
    misdeclared,
)
from support.data import assert_same_bits

X = da.ones((4, 6), chunks=2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tw.matmul(X, X), ValueError, "inner sizes 6 and 4"),
        (lambda: tw.vecdot(X, X.T), ValueError, "differ"),
        (lambda: tw.sum(X, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda: tw.sum(X, dtype="int32"), TypeError, "lower kind"),
        (lambda: tw.matmul(X, X.T, bias=X[0, 0], precision="exact"), TypeError, "exact"),
        (lambda: tw.norm(X, device="tpu"), ValueError, "device must be"),
        (lambda: tw.sum(X, kernel="naive"), ValueError, "not among"),
        (lambda: tw.sum(X[X > 0]), ValueError, "compute_chunk_sizes"),
        (lambda: tw.sum(X.astype(object)), TypeError, "object arrays"),
        (lambda: tw.sum(da.ma.masked_less(X, 0)), TypeError, "masked"),
        (lambda: tw.matmul(X, np.ma.ones(6)), TypeError, "masked"),
        (lambda: tw.sum(X, 0, out=np.empty(6)), TypeError, "out= does not go with Dask"),
        (lambda: tw.matmul(np.eye(4), np.ones((4, 6)), out=X), TypeError, "out= does not go"),
        (lambda: tw.gemm(X, X.T, np.empty((4, 4)), beta=0), TypeError, "gemm works in place"),
        (lambda: tw.axpy(2, X, np.empty((4, 6))), TypeError, "axpy works in place"),
    ],
)
def test_what_is_refused_when_the_graph_is_built(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_sparse_blocks_are_refused():
    sparse = pytest.importorskip("scipy.sparse")
    with pytest.raises(TypeError, match="sparse"):
        tw.sum(X.map_blocks(sparse.csr_array, meta=sparse.csr_array((0, 0))))


def test_a_tensor_beside_a_dask_array_is_refused():
    torch = pytest.importorskip("torch")
    for tensor in (torch.ones(6), torch.ones(6, requires_grad=True)):
        with pytest.raises(TypeError, match="two frameworks"):
            tw.matmul(X, tensor)


@pytest.mark.parametrize(
    ("change", "words"),
    [(np.ma.masked_array, "masked"), (np.float32, "of int64 has a block of float32")],
)
def test_blocks_that_are_not_what_the_array_says_are_refused(change, words, large):
    x = da.ones(6, chunks=2).map_blocks(change, meta=np.empty(0, np.int64))
    with pytest.raises(TypeError, match=words):
        computed(tw.sum(x))


@pytest.mark.parametrize("block_bytes", [None, 1 << 20], ids=["joined", "apart"])
@pytest.mark.parametrize("precision", ["full", "reproducible"])
@pytest.mark.parametrize(
    ("declared", "blocks"),
    [
        ("float64", [np.float32([2**24, 1]), np.float32([1, 0.5])]),
        ("float64", [np.int8([1, 2]), np.float32([0.5, 3]), np.float64([2**-20])]),
        ("float32", [np.float64([1, 2]), np.float64([0.5])]),
        ("complex128", [np.float64([1, 2]), np.complex64([1j])]),
        ("int32", [np.array([True]), np.int64([-5, 7])]),
    ],
)
def test_blocks_count_in_their_arrays_type(declared, blocks, precision, block_bytes):
    x, whole = misdeclared(declared, *blocks), np.concatenate(blocks, dtype=declared)
    with as_if_large(block_bytes) if block_bytes else nullcontext():
        total = tw.sum(x, precision=precision)
        product = tw.matmul(x, np.ones(x.shape, declared), precision=precision)
    assert_same_bits(computed(total), x.sum().compute())
    assert computed(product) == whole.sum()


def test_integers_that_the_arrays_type_would_wrap_are_refused():
    with pytest.raises(TypeError, match="of int8 has a block of int64"):
        computed(tw.sum(misdeclared("int8", np.int64([1]), np.int64([300]))))
