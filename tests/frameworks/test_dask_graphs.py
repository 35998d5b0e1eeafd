"""The task graphs of Dask calls: their names, and when and where their tasks run."""

import numpy as np
import pytest

import tilewise as tw
from support.dask_arrays import chunked, computed, da, dask
from support.data import assert_same_bits, random_array, random_operands
from support.oracle import assert_product
from support.process import run_python
from support.sums import assert_reduction
from support.targets import CUPY, on
from tilewise.frameworks.dask import tasks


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
