"""Tables of pointers on every kernel, and strides of every sign."""

from dataclasses import replace

import numpy as np
import pytest

from support.blas_calls import SIGNATURES, STRIDED, TABLED, TYPED, Call, address_of
from support.data import random_array
from support.gpu_methods import every_option, forced, limited_workspace
from support.oracle import assert_product
from support.targets import CUPY, CUPY_TENSOR, DEVICES, NUMPY, NUMPY_BY_ISA, on
from tilewise import blas, gpu

SUM_TYPES = [*TYPED.values(), SIGNATURES[-1]]
each_type = pytest.mark.parametrize("types", SUM_TYPES, ids=lambda types: types[0])


def unevenly_aligned(types, ops, m, n, k, **others):
    """With sizes that are multiples of 16, every column is aligned only if its matrix is."""
    return Call(TABLED, types, ops, m, n, k, gap=1, **{"batch_count": 5, **others})


@on(CUPY)
@each_type
@pytest.mark.parametrize(("ops", "sizes"), [("TN", (144, 128, 272)), ("NC", (64, 1, 144))])
@pytest.mark.real_gpu
def test_every_gpu_kernel_follows_tables(target, handle, types, ops, sizes):
    plain = unevenly_aligned(types, ops, *sizes, alpha=1, beta=0)
    arguments, arrays = plain.arguments(target)
    result, first = arrays[2][0], plain.check(handle, target).astype(np.complex128)
    scale = np.nanmax(abs(first))
    for _ in every_option():
        result.set(plain.matrices()[2].flat)
        blas.gemm_batched_ex(handle, **arguments)
        tolerance = scale * {"float16": 2**-9, "int8": 0}.get(types[0], 2**-17)
        np.testing.assert_allclose(target.get(result), first, rtol=0, atol=tolerance)


@on(CUPY_TENSOR)
@each_type
@pytest.mark.parametrize("tier", ["mma", "wgmma"])
def test_tables_in_subproblems(target, handle, types, tier):
    gpu.cap_tier(tier)
    limit = np.dtype(types[0]).itemsize * 230_000 * (1 + ("complex" in types[0])) + 200_000
    try:
        with limited_workspace(limit):
            unevenly_aligned(types, "NT", 528, 272, 272, batch_count=2).check(handle, target)
            unevenly_aligned(types, "TN", 16, 16, 9008, batch_count=2).check(handle, target)
    finally:
        gpu.cap_tier(None)


@on(CUPY_TENSOR)
def test_strips_that_the_split_rules_out_are_redone_through_the_tables(target, handle):
    a, b = random_array((3, 300, 140), "float32"), random_array((3, 130, 300), "float32")
    a[1, 7, 20] = np.inf
    arrays = [[target.put(x) for x in batch] for batch in (a, b, np.zeros((3, 130, 140), "f"))]
    left, right, results = (target.put(np.array(list(map(address_of, x)))) for x in arrays)
    blas.gemm_batched_ex(
        handle, 0, 0, 140, 130, 300, 1, left, 0, 140, right, 0, 300, 0, results, 0, 140, 3, 68
    )
    assert_product(np.stack(list(map(target.get, arrays[2]))), b, a, matrix_units=True)


@on(*NUMPY_BY_ISA)
@each_type
def test_every_cpu_route_follows_tables(target, handle, types, set_threads):
    set_threads(2)
    for sizes in [(3, 3, 3), (1, 40, 30), (40, 1, 30), (2, 50, 20), (4, 4, 1500), (70, 50, 40)]:
        call = unevenly_aligned(types, "NT", *sizes, batch_count=4)
        call.check(handle, target)
        replace(call, ops="CN", alpha=1, beta=0).check(handle, target)


@on(CUPY)
@each_type
@pytest.mark.parametrize("kind", ["stacks", "fragments", "threads"])
def test_long_tables_of_small_matrices(target, handle, types, kind):
    with forced(kind):
        call = unevenly_aligned(types, "NT", 7, 9, 6, batch_count=300)
        call.check(handle, target)
        replace(call, ops="TN", beta=0).check(handle, target)


@on(*DEVICES)
def test_many_tiny_products(target, handle):
    Call(TABLED, m=3, n=3, k=3, batch_count=70_000).check(handle, target)


@on(*DEVICES)
@pytest.mark.parametrize(("stride_a", "stride_b"), [(0, 12), (8, 0), (0, 0), (1, 2), (-8, -12)])
@pytest.mark.parametrize(("ldc", "stride_c"), [(2, 6), (2, -6), (10, 2), (4, 10), (11, -2)])
def test_shared_reversed_and_interleaved_matrices(
    target, handle, stride_a, stride_b, ldc, stride_c
):
    memory = [random_array(200, "float64", seed) for seed in range(3)]
    arrays = [target.put(flat) for flat in memory]
    a, b, c = (address_of(array) + 100 * 8 for array in arrays)
    blas.gemm_strided_batched_ex(
        handle, 0, 0, 2, 3, 4, 2, a, 1, 2, stride_a, b, 1, 4, stride_b,
        1, c, 1, ldc, stride_c, 5, 70
    )  # fmt: skip

    def places(rows, columns, ld, stride):
        item, row, column = np.indices((5, rows, columns))
        return 100 + item * stride + row + column * ld

    got, written = target.get(arrays[2]), places(2, 3, ldc, stride_c)
    left, right = memory[0][places(2, 4, 2, stride_a)], memory[1][places(4, 3, 4, stride_b)]
    assert_product(got[written], left, right, alpha=2, beta=1, c=memory[2][written])
    assert (np.delete(got, written.ravel()) == np.delete(memory[2], written.ravel())).all()


@on(NUMPY)
def test_results_are_refused_exactly_when_they_overlap(target, handle):
    ones, c = np.ones(3), np.zeros(200)
    operands = np.full(4, address_of(ones))
    for m, n, ldc, stride, count in np.random.default_rng(0).integers(
        0, [3, 3, 9, 14, 4], (200, 5)
    ):
        m, n, ldc, count = m + 1, n + 1, ldc + m + 1, count + 1
        item, row, column = np.indices((count, m, n))
        disjoint = np.unique(item * stride + row + column * ldc).size == item.size
        table = address_of(c) + 8 * stride * np.arange(count)[::-1]
        sizes = {"m": m, "n": n, "k": 1, "lda": 3, "ldb": 1, "ldc": ldc, "batch_count": count}
        sizes |= {"a": ones, "b": ones, "c": c, "stride_a": 0, "stride_b": 0, "stride_c": stride}
        sizes |= {"a_array": operands, "b_array": operands, "c_array": table.copy()}
        for function in (STRIDED, TABLED):
            status, _ = Call(function, TYPED["dgemm"], beta=0, changes=sizes).run(handle, target)
            assert status == (0 if disjoint else blas.Status.DIMENSION_OVERLAP), (function, sizes)


@on(*DEVICES)
@pytest.mark.parametrize("corner", [0, 3, 150, 150 * 300 + 150])
def test_a_result_in_the_array_of_its_operands(target, handle, corner):
    """Beside them, as in a blocked factorization; or on top of them."""
    matrix = random_array((300, 300), "float64")
    flat = target.put(matrix.ravel())
    blas.dgemm(
        handle, "N", "N", 150, 150, 150, -1, flat[150:], 300, flat[45_000:], 300,
        1, flat[corner:], 300
    )  # fmt: skip
    column, row = divmod(corner, 300)
    block = np.s_[column : column + 150, row : row + 150]
    got = target.get(flat).reshape(300, 300)
    assert_product(
        got[block], matrix[150:, :150], matrix[:150, 150:], alpha=-1, beta=1, c=matrix[block]
    )
    got[block] = matrix[block]
    assert (got == matrix).all()
