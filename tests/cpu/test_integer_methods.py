"""The range of the values picks an integer method. Each is exact right up to its limits."""

import itertools

import numpy as np
import pytest

import tilewise as tw
from support.cpu_kernels import capped
from support.data import assert_same_bits
from support.layouts import LAYOUTS, lay_out
from support.oracle import integer_product
from support.targets import NUMPY_BY_ISA, on
from tilewise import cpu
from tilewise.cpu.products import packed
from tilewise.cpu.products.methods import Range
from tilewise.ops.preparation import prepare_matmul

SIDE = 33


@pytest.fixture(autouse=True)
def free_scans(monkeypatch):
    """Products small enough for a test then look at their values, as large ones do."""
    monkeypatch.setattr(packed, "_SCAN_CYCLES", -1e12)
    tw.core.caching.forget_plans()
    yield
    tw.core.caching.forget_plans()


def plan_of(a, b, dtype=None):
    return prepare_matmul(a, b, None, dtype, "full", None, None).planned()[1]


def kernel_for(plan, *ranges):
    fitting = (at for at, needs in enumerate(plan.conditions) if needs.holds(*ranges))
    return plan.routes[next(fitting, -1)].kernel


def extremes(limits, depth):
    """Lines that are all at one end of a range, or alternate between the ends."""
    ends = np.array(limits, np.int64)
    patterns = [np.full(depth, ends[0]), np.full(depth, ends[1]), np.resize(ends, depth)]
    return np.resize(patterns, (SIDE, depth))


def check_extremes(a_range, b_range, depth, dtype="int64"):
    a, b = extremes(a_range, depth), extremes(b_range, depth).T
    expected = integer_product(a[:3], b[:, :3], dtype)[np.ix_(*[np.arange(SIDE) % 3] * 2)]
    assert_same_bits(tw.matmul(a, b, dtype=dtype), expected)


def borders(needs):
    """Pairs of ranges that just meet a condition, each with some that just fail it."""
    widest = Range(-(2**62), 2**62)
    a, b = needs.a or widest, needs.b or widest
    if needs.product is None:
        yield (a, b), [(a._replace(greatest=a.greatest + 1), b), (a, b._replace(least=b.least - 1))]
        return
    for size in (min(a.greatest, needs.product), int(needs.product**0.5) - 1 | 1):
        left, right = Range(-size, size), min(needs.product // size, b.greatest)
        yield (
            (left, Range(-right, right)),
            [(left, Range(-right - 1, right + 1))] * (right < b.greatest),
        )


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("depth", [256, 4096])
def test_just_inside_and_outside_each_threshold(target, dtype, depth, set_threads):
    set_threads(1)
    plan = plan_of(extremes((0, 1), depth), extremes((0, 1), depth).T, dtype)
    assert plan.conditions
    for needs in plan.conditions:
        for inside, outside in borders(needs):
            assert needs.holds(*inside)
            assert not any(needs.holds(*ranges) for ranges in outside)
            for ranges in (inside, *outside):
                check_extremes(*ranges, depth, dtype)


@on(*NUMPY_BY_ISA)
def test_sums_of_bytes_outgrow_32_bits(target):
    for a_range, b_range in itertools.product([(-128, 127), (0, 255)], repeat=2):
        check_extremes(a_range, b_range, 140_000)


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32"])
def test_a_narrow_result_wraps_whatever_the_operands_hold(target, dtype):
    check_extremes((-(2**63), 2**63 - 1), (-12345678901, 98765432109), 300, dtype)


@on(*NUMPY_BY_ISA)
def test_huge_unsigned_values_are_not_taken_for_small_negative_ones(target):
    a = np.full((SIDE, 300), 2**64 - 1, np.uint64)
    b = np.full((300, SIDE), 3, np.uint64)
    assert_same_bits(tw.matmul(a, b), np.full((SIDE, SIDE), 2**64 - 900, np.uint64))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("outlier", [2**40 + 1, -(2**40) - 1])
def test_the_scan_finds_one_large_value_in_any_corner(layout, outlier):
    for corner in itertools.product((0, -1), repeat=3):
        values = np.ones((2, 250, 270), np.int64)
        values[corner] = outlier
        a, b = lay_out(values, layout), np.ones((270, 16), np.int64)
        assert_same_bits(tw.matmul(a, b), np.repeat(a.sum(-1, keepdims=True), 16, -1))


def test_each_call_looks_at_its_own_values():
    for largest in (1, 2**40, 100, 1):
        check_extremes((0, largest), (0, 1), 300)


@pytest.mark.parametrize("isa", cpu.available_isas())
def test_small_values_in_int64_take_the_kernel_of_int8(isa):
    with capped(isa):
        wide, narrow = (plan_of(*np.empty((2, 1024, 1024), dtype)) for dtype in ("int64", "int8"))
    values = Range(-128, 127), Range(-128, 127)
    assert kernel_for(wide, *values) == kernel_for(narrow, *values)
    assert kernel_for(wide, Range(0, 2**60), values[1]).name == "int64"
