"""Dask arrays in, lazy Dask arrays out, with the bits of one machine under any chunking."""

import math
import pickle
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from support.data import INEXACT, TYPES, assert_same_bits, random_array, random_operands
from support.epilogue import assert_fused, exact_array
from support.oracle import assert_product
from support.pairwise import pairwise
from support.process import run_python
from support.reference import reference_product
from support.sums import assert_reduction
from support.targets import CUPY, NUMPY, NUMPY_CUDA, on

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from tilewise.frameworks.dask import grid, products, reductions, tasks  # noqa: E402

BLOCKS = NUMPY, CUPY, NUMPY_CUDA
NAMES = "sum", "vecdot", "norm"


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


@pytest.fixture
def large():
    with as_if_large():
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


class TestGraph:
    def test_nothing_runs_until_asked(self):
        def fail(block):
            raise ZeroDivisionError

        x = da.ones((600, 600), chunks=300).map_blocks(fail, meta=np.empty((0, 0)))
        for lazy in (tw.matmul(x, x), tw.sum(x), tw.vecdot(x, x), tw.norm(x)):
            with pytest.raises(ZeroDivisionError):
                lazy.compute(scheduler="sync")

    def test_defaults_count_when_the_graph_is_built(self):
        x = chunked(np.array([2.0**53, 1, 2.0**-100]), 3)
        rounded = tw.sum(x)
        with tw.defaults(precision="exact"):
            exact = tw.sum(x)
            assert computed(rounded) == 2**53
        assert computed(exact) == 2**53 + 2

    def test_names_tell_calls_apart(self):
        x = da.ones((600, 600), chunks=300)
        results = [
            *(tw.matmul(x, y) for y in (x, x.T, np.ones((600, 600)), np.zeros((600, 600)))),
            *(tw.sum(x, axis, keepdims=keep) for axis in (None, 0, 1) for keep in (False, True)),
            tw.vecdot(x, x),
            tw.norm(x),
            tw.norm(x, squared=True),
        ]
        for options in ({"precision": "reproducible"}, {"dtype": "float32"}, {"device": "cuda"}):
            results += [tw.matmul(x, x, **options), tw.sum(x, **options)]
        assert len({result.name for result in results}) == len(results)

    def test_names_are_the_same_in_every_process(self):
        code = """
            import dask.array as da, numpy as np, tilewise as tw
            x = da.ones((600, 600), chunks=300)
            for precision in ("full", "reproducible"):
                print(tw.matmul(x, np.ones(600), precision=precision).name)
                print(tw.norm(x, precision=precision).name)
        """
        assert run_python(code, PYTHONHASHSEED="1") == run_python(code, PYTHONHASHSEED="2")

    def test_default_bits_do_not_depend_on_the_scheduler_or_its_settings(self):
        x = chunked(random_array((40, 40_000), "float32", binades=20), (20, 2100))

        def results(**options):
            return dask.compute(tw.matmul(x, x.T), tw.sum(x, 1, dtype="float64"), **options)

        expected = results(scheduler="sync")
        with dask.config.set({"split_every": 2, "array.chunk-size": "1kB"}):
            for result, wanted in zip(results(num_workers=5), expected, strict=True):
                assert_same_bits(result, wanted)

    def test_the_device_is_looked_for_on_the_worker(self):
        total = tw.sum(da.ones(4), device="cuda:99")
        with pytest.raises(tw.DeviceError):
            total.compute(scheduler="sync")


@on(CUPY)
@pytest.mark.parametrize("precision", ["full", "reproducible"])
def test_cupy_blocks_visit_the_cpu(target, precision, large):
    a, b = random_operands(4, 30, 3, "float32")
    lazy, options = chunked(a, 10, target), {"device": "cpu", "precision": precision}
    assert_product(computed(tw.matmul(lazy, target.put(b), **options), target), a, b)
    total = computed(tw.sum(lazy, 1, **options), target)
    assert_reduction(total, "sum", [a], 1, exact=precision == "reproducible")


class TestKernel:
    @pytest.fixture
    def kernels_run(self, monkeypatch):
        seen, run = [], tasks.Call.run

        def spy(call):
            seen.append(call.planned()[0].kernel)
            return run(call)

        monkeypatch.setattr(tasks.Call, "run", spy)
        return seen

    @pytest.mark.parametrize("precision", ["full", "reproducible"])
    def test_it_multiplies_the_blocks(self, precision, kernels_run, large):
        a, b = random_operands(4, 30, 3, "float32")
        result = computed(tw.matmul(chunked(a, 10), b, kernel="naive", precision=precision))
        assert kernels_run.count("naive") == (3 if precision == "full" else 1)
        assert_product(result, a, b)

    def test_it_gets_all_the_terms_of_a_sum(self, kernels_run, large):
        x = random_array((4, 30), "int32")
        with tw.defaults(kernel="vendor"):
            total = tw.sum(chunked(x, (2, 10)), 1)
        assert_reduction(computed(total), "sum", [x], 1)
        assert kernels_run == ["vendor"] * 2

    def test_where_those_are_too_many(self, kernels_run, large):
        x = da.ones(2**18, chunks=2**16)
        with pytest.raises(ValueError, match="needs all 262144 terms"):
            tw.sum(x, kernel="vendor")
        with tw.defaults(kernel="vendor"):
            assert computed(tw.sum(x)) == 2**18
        assert set(kernels_run) == {None}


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


def misdeclared(declared, *blocks):
    """An array of these blocks, which claims another type."""
    chunks = (tuple(map(len, blocks)),)
    return da.map_blocks(
        lambda block_id: blocks[block_id[0]], chunks=chunks, meta=np.empty(0, declared)
    )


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


def test_query_planning():
    code = """
        import dask.array as da, numpy as np, tilewise as tw
        assert da.array_expr_enabled()
        a = np.random.default_rng(0).integers(-9, 9, (6, 9000)).astype(float)
        x = da.from_array(a - 1, (2, 500)).rechunk((4, 700)) + 1
        for precision in ("full", "reproducible"):
            with tw.defaults(precision=precision):
                for lazy, expected in [
                    (tw.matmul(x, x.T), a @ a.T),
                    (tw.matmul(x, a[0])[1:] * 2, 2 * a[1:] @ a[0]),
                    (tw.matmul(x[0], x[1]), a[0] @ a[1]),
                    (tw.sum(tw.matmul(x, a.T)), (a @ a.T).sum()),
                    (tw.sum(x, 0), a.sum(0)),
                    (tw.vecdot(x, x.rechunk(3000)), np.vecdot(a, a)),
                    (tw.norm(x), np.sqrt((a * a).sum())),
                ]:
                    assert isinstance(lazy, da.Array)
                    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    """
    run_python(code, DASK_ARRAY__QUERY_PLANNING="True")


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
