"""A new shape gets the very plan that its planner would make, and seldom needs the planner."""

import random
from unittest import mock

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array
from support.oracle import assert_product
from support.process import run_python
from support.stand_in import run_on_stand_in
from support.sums import assert_reduction
from support.targets import NUMPY_BY_ISA, TORCH_CUDA, on
from tilewise import blas
from tilewise.blas import planning
from tilewise.core.problem import Role
from tilewise.ops import call
from tilewise.ops.preparation import prepare_matmul, prepare_sum


def sides(count, longest, seed=0):
    source = random.Random(seed)
    return [[round(longest ** source.random()) for _ in range(3)] for _ in range(count)]


def planned_afresh(prepared):
    """The result of the plan that Python makes from plain numbers."""
    job, plan = prepared.planned()
    framework = prepared.framework
    result, address = framework.empty(job.result.shape, job.result.dtype, job.home)
    addresses = dict(zip(job.operation.roles, (x.pointer for x in prepared.operands), strict=True))
    plan.run({**addresses, Role.C: address}, (), framework)
    return result


@on(*NUMPY_BY_ISA, TORCH_CUDA)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex128", "int8", "int64"])
def test_results_are_right_and_those_of_a_fresh_plan(target, dtype, set_threads):
    for turn, (m, k, n) in enumerate(sides(60, 600 if target.on_gpu else 200)):
        set_threads(1 + turn % 3)
        a, b = random_array((m, k), dtype), random_array((n, k), dtype, 1).T
        x, y = target.put(a), target.put(b)
        result = target.get(tw.matmul(x, y))
        assert_product(result, a, b, matrix_units=target.on_gpu)
        fresh = planned_afresh(prepare_matmul(x, y, None, None, None, None, None))
        assert_same_bits(result, target.get(fresh))

        axis = turn % 2
        result = target.get(tw.sum(x, axis))
        assert_reduction(result, "sum", [a], axis)
        fresh = planned_afresh(prepare_sum(x, axis, False, None, None, None, None, None))
        assert_same_bits(result, target.get(fresh))


@pytest.mark.parametrize("tier", ["wgmma", "mma", "portable"])
def test_every_byte_for_the_driver_is_that_of_a_fresh_plan(tier):
    run_on_stand_in(f"""
    import random
    from executor.test_new_shapes import planned_afresh, sides
    from tilewise.ops.preparation import *
    tw.gpu.cap_tier({tier!r})
    source = random.Random(0)
    for m, k, n in sides(1000, 20_000):
        dtype = source.choice(["bfloat16", "float32", "int32"])
        k += source.choice([0, -k % 8])
        a = phantom((m, k), dtype)
        b = source.choice([phantom((k, n), dtype), phantom((n, k), dtype).T])
        axis = source.choice([None, 0, 1])
        bias = phantom(source.choice([(n,), (m, 1), (m, n)]), dtype)
        activation = None if dtype == "int32" else "gelu"
        for prepared in [
            prepare_matmul(a, b, None, None, None, None, None, bias, activation),
            prepare_matmul(a, b, None, None, None, None, None),
            prepare_norm(a, axis, False, False, None, None, None, None, None),
        ]:
            prepared.run()
            replayed = launches()
            planned_afresh(prepared)
            assert replayed == launches(), (m, k, n, dtype)
    """)


def test_likewise_with_a_modulus_and_for_exact_products():
    run_on_stand_in("""
    from executor.test_new_shapes import planned_afresh, sides
    from tilewise.ops.preparation import *
    for m, k, n in sides(30, 3000):
        for dtype, modulus in ("int64", 2**63), ("float32", None):
            a, b = phantom((m, k), dtype), phantom((k, n), dtype)
            prepared = prepare_matmul(a, b, None, None, "exact", None, None, None, None, modulus)
            prepared.run()
            replayed = launches()
            planned_afresh(prepared)
            assert replayed == launches(), (m, k, n, dtype)
    """)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda a, b: tw.matmul(a, b, precision="exact"), "float32"),
        (tw.matmul, "float32"),
        (tw.matmul, "complex64"),
        (lambda a, b: tw.gemm(a, b, np.empty((len(a), b.shape[1]), a.dtype), beta=0), "float64"),
        (lambda a, b: tw.sum(a, 0), "float32"),
        (lambda a, b: tw.vecdot(a, a), "int32"),
        (lambda a, b: tw.axpy(2, a, a.copy()), "float32"),
    ],
)
def test_thousands_of_small_shapes_need_few_plannings(function, dtype):
    values, source = np.ones(64 * 64, dtype), random.Random(0)
    tw.release()
    with mock.patch.object(call, "make_job", wraps=call.make_job) as planner:
        for _ in range(3000):
            m, k, n = (source.randint(3, 64) for _ in range(3))
            function(values[: m * k].reshape(m, k), values[: k * n].reshape(k, n))
    assert 0 < planner.call_count < 60


def test_nor_do_those_of_blas():
    a, c, handle = np.ones(64 * 64), np.empty(64 * 64), blas.create("cpu")
    tw.release()
    with mock.patch.object(planning, "encode_job", wraps=planning.encode_job) as planner:
        for m, k, n in sides(3000, 64):
            blas.dgemm(handle, "N", "T", m, n, k, 1, a, m, a, n, 0, c, m)
            assert c[m * n - 1] == k
    assert 0 < planner.call_count < 150


def test_a_batch_never_gets_the_plan_of_a_single_product():
    """The two functions have the same options and arrays, and differ only in their sizes."""
    a, c, handle = np.ones(3 * 16), np.zeros(3 * 16), blas.create("cpu")
    a_at, c_at = a.ctypes.data, c.ctypes.data
    kind, compute = blas.DataType.R_64F, blas.ComputeType.COMPUTE_64F
    tw.release()
    blas.gemm_ex(handle, 0, 0, 4, 4, 4, 1, a_at, kind, 4, a_at, kind, 4, 0, c_at, kind, 4, compute)
    operand = a_at, kind, 4, 16
    blas.gemm_strided_batched_ex(
        handle, 0, 0, 4, 4, 4, 1, *operand, *operand, 0, c_at, kind, 4, 16, 3, compute
    )
    assert (c == 4).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int8"])
def test_nor_do_the_row_counts_of_a_layer_on_a_gpu(dtype):
    printed = run_on_stand_in(f"""
    from unittest import mock
    from tilewise.ops import call
    weights = phantom((4096, 4096), {dtype!r})
    with mock.patch.object(call, "make_job", wraps=call.make_job) as planner:
        for rows in range(1, 8192, 3):
            tw.matmul(phantom((rows, 4096), {dtype!r}), weights.T)
            calls()
    print(planner.call_count)
    """)
    assert 0 < int(printed) < 30


MEMORY = """
    import itertools, resource
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
    for turn, (m, k, n) in enumerate(itertools.product(range(3, 50), repeat=3)):
        multiply(m, k, n)
        if turn == 30_000:
            early = resident()
    print(turn > 100_000, resident() - early < 4 << 20)
"""


@pytest.mark.linux
def test_memory_stays_level_over_many_shapes_on_the_cpu():
    code = """
    import numpy as np, tilewise as tw
    x = np.ones((50, 50), "float32")
    multiply = lambda m, k, n: tw.matmul(x[:m, :k], x[:k, :n])
    """
    assert run_python(code + MEMORY) == "True True\n"


def test_and_on_a_gpu():
    code = """
    from tilewise.gpu.runtime import binaries
    binaries.binary_for = lambda *_: b"0\\0"
    def multiply(m, k, n):
        tw.matmul(phantom((67 * m, 8 * k), "float16"), phantom((8 * k, 56 * n), "float16"))
        driver().take_log()
    """
    assert run_on_stand_in(code + MEMORY) == "True True\n"
