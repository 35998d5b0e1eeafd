"""The shapes, types and refusals of `sum`, `vecdot` and `norm`; and arrays of great size."""

import tracemalloc

import numpy as np
import pytest

import tilewise
from support.data import assert_same_bits, random_array
from support.sums import assert_reduction
from support.targets import CUPY, FRAMEWORKS, NUMPY, TORCH_CPU, on


@on(*FRAMEWORKS)
@pytest.mark.parametrize("keepdims", [False, True])
class TestShapes:
    @pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), (-1, 1), ()], ids=str)
    def test_axes(self, target, axis, keepdims):
        x, y = (random_array((3, 4, 5), "float32", seed) for seed in (0, 1))
        for name, operands in (("sum", [x]), ("vecdot", [x, y]), ("norm", [x])):
            result = target.run(getattr(tilewise, name), *operands, axis, keepdims=keepdims)
            assert_reduction(result, name, operands, axis, keepdims=keepdims)

    @pytest.mark.parametrize(
        ("x_shape", "y_shape", "axis"),
        [
            ((300, 3), (3,), -1),
            ((70,), (9, 70), -1),
            ((4, 1, 6), (5, 6), -1),
            ((30, 40), (30,), 0),
            ((2, 30, 1), (30, 8), -2),
            ((0, 3), (1, 3), 1),
        ],
    )
    def test_vecdot_broadcasts_as_numpy_does(self, target, x_shape, y_shape, axis, keepdims):
        x, y = random_array(x_shape, "int64"), random_array(y_shape, "int64", 1)
        result = target.run(tilewise.vecdot, x, y, axis, keepdims=keepdims)
        assert_same_bits(result, np.vecdot(x, y, axis=axis, keepdims=keepdims))


@pytest.mark.parametrize(
    ("dtype", "of_sum", "of_vecdot", "of_norm", "of_squared_norm"),
    [
        ("bool", "int64", "bool", "float64", "int64"),
        ("int8", "int64", "int64", "float64", "int64"),
        ("uint8", "uint64", "uint64", "float64", "uint64"),
        ("float16", "float16", "float16", "float16", "float16"),
        ("complex64", "complex64", "complex64", "float32", "float32"),
    ],
)
def test_default_types(dtype, of_sum, of_vecdot, of_norm, of_squared_norm):
    x = np.ones(4, dtype)
    results = (
        tilewise.sum(x),
        tilewise.vecdot(x, x),
        tilewise.norm(x),
        tilewise.norm(x, squared=True),
    )
    assert all(isinstance(result, np.generic) for result in results)
    assert [result.dtype for result in results] == [of_sum, of_vecdot, of_norm, of_squared_norm]


@on(TORCH_CPU)
def test_pytorch_gets_int64_from_uint8(target):
    assert_same_bits(target.run(tilewise.sum, np.full(3, 255, np.uint8)), np.int64(765))


@on(*FRAMEWORKS)
class TestResults:
    def test_a_narrow_integer_wraps_and_bools_may_be_counted(self, target):
        assert target.run(tilewise.sum, np.full(3, 100, np.int32), dtype="int8") == 44
        ones = np.ones(256, bool)
        assert target.run(tilewise.vecdot, ones, ones, dtype="int16") == 256
        assert_same_bits(target.run(tilewise.sum, ones, dtype="bool"), np.True_)

    def test_a_squared_norm_keeps_integers_exact(self, target):
        x = np.array([2**31 - 1, 2**31 - 2], np.int32)
        assert target.run(tilewise.norm, x, squared=True) == (2**31 - 1) ** 2 + (2**31 - 2) ** 2

    def test_out_may_overlap_the_operand(self, target):
        values = random_array((40, 40), "int64")
        x, out = target.put_together(values, values[0])
        assert target.call(tilewise.sum, x, 1, out=out) is out
        assert_same_bits(target.get(out), values.sum(1))

    def test_explain_names_the_method(self, target):
        x = target.put(np.ones(100))
        assert "compensated" in target.call(tilewise.explain, tilewise.vecdot, x, x)
        assert "scaled" in target.call(tilewise.explain, tilewise.norm, x)
        assert "exact" in target.call(tilewise.explain, tilewise.sum, x, precision="exact")
        assert "float64" in target.call(tilewise.explain, tilewise.axpy, 2, x, x)


_X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tilewise.sum(_X, 2), np.exceptions.AxisError, "axis 2"),
        (lambda: tilewise.norm(_X, (0, -2)), ValueError, "repeated"),
        (lambda: tilewise.sum(_X, 1.0), TypeError, "axis must be"),
        (lambda: tilewise.sum(_X, 0, out=np.empty(2)), ValueError, r"gives \(3,\).*shape \(2,\)"),
        (lambda: tilewise.sum(_X, dtype="int64"), TypeError, "lower kind"),
        (lambda: tilewise.sum(_X, precision="best"), ValueError, "precision must be"),
        (lambda: tilewise.vecdot(_X, _X[:, :1]), ValueError, r"sizes \(3,\) and \(1,\) differ"),
        (lambda: tilewise.vecdot(_X, np.ones((4, 3))), ValueError, "do not broadcast"),
        (lambda: tilewise.vecdot(_X, _X[0], None), ValueError, "over all axes"),
        (lambda: tilewise.vecdot(1.0, 2.0), ValueError, "out of bounds"),
        (lambda: tilewise.vecdot(_X * 1j, _X, dtype="float64"), TypeError, "lower kind"),
        (lambda: tilewise.vecdot(np.uint64([1]), np.int8([1])), TypeError, "dtype="),
        (lambda: tilewise.norm([3, 4], dtype="int64"), TypeError, "squared=True"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_memory_map_is_read_in_place(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1000, 1000), np.float32))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    tilewise.sum(x, 0)  # Imports and plans.
    tracemalloc.start()
    result = tilewise.sum(x, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (result == 1000).all()
    assert peak < x.nbytes / 10


@on(NUMPY, CUPY)
class TestMoreThan32Bits:
    def test_terms(self, target):
        x = np.broadcast_to(np.ones(2**20, bool), (2**12 + 1, 2**20))
        assert target.run(tilewise.sum, x) == 2**32 + 2**20

    @pytest.mark.slow
    def test_terms_of_an_exact_sum(self, target):
        """Each fills a whole digit, so that the words would overflow without carries."""
        x = np.broadcast_to(np.full(2**20, 2.0**960 - 2.0**907), (2**12 + 1, 2**20))
        assert target.run(tilewise.sum, x, precision="exact") == x[0, 0] * x.size

    @pytest.mark.slow
    def test_offsets(self, target):
        x = target.framework.module.zeros(2**32 + 2**20, np.uint8)
        x[-3:] = 7
        assert target.get(tilewise.sum(x)) == 21
        assert target.get(tilewise.vecdot(x, x)) == 147
        for columns in (16, 2**20):
            rows = x.reshape(-1, columns)
            assert target.get(tilewise.sum(rows, 0)[-4:]).tolist() == [0, 7, 7, 7]
            assert target.get(tilewise.sum(rows, 1, dtype="uint8")[-2:]).tolist() == [0, 21]
        tilewise.axpy(2, target.put(np.ones((), np.uint8)), x)
        assert target.get(x[-4:]).tolist() == [2, 9, 9, 9]
