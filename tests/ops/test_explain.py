"""`explain` names the job, and runs nothing. The rest of its text is free to change."""

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, random_operands
from support.targets import FRAMEWORKS, on


@on(*FRAMEWORKS)
@pytest.mark.parametrize("dtype", TYPES)
def test_it_names_the_job_and_a_plan(target, dtype):
    a, b = map(target.put, random_operands(20, 30, 40, dtype))
    job, *plan = target.call(tw.explain, tw.matmul, a, b, dtype=dtype).splitlines()
    device = "cuda:0" if target.on_gpu else "cpu"
    for word in ("matmul", dtype, "(20, 30)", "(30, 40)", "(20, 40)", device):
        assert word in job
    assert plan


@on(*FRAMEWORKS)
def test_it_writes_nothing(target):
    a, b = map(target.put, random_operands(2, 3, 4, "float32"))
    out = target.guarded((2, 4), "float32")
    assert "matmul" in target.call(tw.explain, tw.matmul, a, b, out=out.array)
    assert "gemm" in target.call(tw.explain, tw.gemm, a, b, out.array, alpha=2, beta=0)
    out.assert_unwritten()


def test_it_tells_of_a_temporary():
    a = np.eye(3)
    assert "temporary" in tw.explain(tw.matmul, a, a, out=a)
    assert "temporary" not in tw.explain(tw.matmul, a, a, out=np.eye(3))


def test_it_allocates_no_result():
    column = np.broadcast_to(1.0, (2**25, 1))
    assert str((2**25, 2**25)) in tw.explain(tw.matmul, column, column.T)


def test_an_empty_result_runs_nothing():
    assert "nothing runs" in tw.explain(tw.matmul, np.ones((0, 2)), np.ones((2, 2)))


@pytest.mark.parametrize("function", [np.matmul, "matmul", tw.devices, np.eye(2)])
def test_it_takes_only_operations_of_tilewise(function):
    with pytest.raises(TypeError, match=r"tilewise\.matmul"):
        tw.explain(function, np.eye(2), np.eye(2))


def test_it_checks_the_signature():
    with pytest.raises(TypeError, match="beta"):
        tw.explain(tw.gemm, np.eye(2), np.eye(2), np.eye(2))
