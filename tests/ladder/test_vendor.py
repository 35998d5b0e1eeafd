"""`kernel="vendor"` gives the framework's arithmetic, with tilewise's shapes and types.

Values are small whole numbers, so that any accuracy must give the true result.
"""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, kind, random_array, random_operands
from support.layouts import lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from support.sums import assert_reduction
from support.targets import CUPY, NUMPY, NUMPY_CUDA, TORCH_CPU, TORCH_CUDA, on

LIBRARIES = NUMPY, TORCH_CPU, TORCH_CUDA, CUPY
SOME_TYPES = (
    "bool",
    "int8",
    "uint32",
    "bfloat16",
    "float32",
    "complex128",
)  # CuPy compiles for each.


def small(shape, dtype):
    values = np.random.default_rng(len(shape)).integers(0, 3, (2, *shape))
    return np.asarray(values[0] + 1j * values[1] if kind(dtype) == 3 else values[0]).astype(dtype)


def product_types(target, dtype):
    """PyTorch has no product of integers on a GPU."""
    return "float32" if target is TORCH_CUDA and kind(dtype) < 2 else dtype


@pairwise(
    target=LIBRARIES,
    dtype=SOME_TYPES,
    shapes=[
        ((4, 5), (5, 3)),
        ((2, 1, 4, 5), (3, 5, 2)),
        ((5,), (2, 5, 3)),
        ((5,), (5,)),
        ((4, 0), (0, 3)),
    ],
    layout=["contiguous", "transposed", "reversed", "swapped"],
)
def test_matmul(target, dtype, shapes, layout):
    a, b = (small(shape, product_types(target, dtype)) for shape in shapes)
    result = target.check_matmul(lay_out(a, target.layout(layout)), b, kernel="vendor")
    assert result.dtype == target.run(tw.matmul, a, b).dtype
    out = target.guarded(result.shape, a.dtype, layout)
    target.check_matmul(a, b, out, kernel="vendor")


@on(*LIBRARIES)
@pytest.mark.parametrize("shapes", [((4, 5), (5, 3)), ((2, 4, 5), (5,)), ((5,), (5,))], ids=str)
def test_bfloat16_which_some_frameworks_barely_have(target, shapes):
    target.check_matmul(*(small(shape, "bfloat16") for shape in shapes), kernel="vendor")


@on(*LIBRARIES)
def test_an_output_with_a_larger_batch(target):
    a, out = small((3, 3), "float32"), target.guarded((2, 3, 3), "float32")
    tw.matmul(target.put(a), target.put(a), out=out.array, kernel="vendor")
    assert_product(out.read(), np.stack([a, a]), a)


@on(*LIBRARIES)
def test_a_transposed_output_of_a_batch_that_could_fold_into_rows(target):
    a, b = small((2, 4, 5), "float32"), small((5, 3), "float32")
    target.check_matmul(a, b, target.guarded((2, 4, 3), a.dtype, "transposed"), kernel="vendor")


@on(TORCH_CPU)
def test_autocast_does_not_narrow_the_operands(target):
    a, b = random_operands(5, 30, 4, "float32")
    with target.framework.module.autocast("cpu"):
        result = target.run(tw.matmul, a, b[:, 0], kernel="vendor")
    np.testing.assert_allclose(result, a @ b[:, 0], atol=1e-5 * abs(result).max())


@pairwise(target=LIBRARIES, dtype=SOME_TYPES, scalars=[(3, -2), (1, 0), (0, 1), (0, 0)])
def test_gemm(target, dtype, scalars):
    dtype = product_types(target, dtype)
    a, b, c = (small(shape, dtype) for shape in [(2, 4, 5), (5, 3), (2, 4, 3)])
    alpha, beta = map(bool, scalars) if dtype == "bool" else scalars
    if kind(dtype) >= 2:
        a[0, 0, 0], c[0, 1, 0] = (
            0 if scalar else np.nan for scalar in scalars
        )  # Never to be read.
    target.check_gemm(a, b, c, "transposed", alpha=alpha, beta=beta, kernel="vendor")


@pairwise(
    target=LIBRARIES,
    dtype=SOME_TYPES,
    name=["sum", "vecdot", "norm"],
    axis=[None, 1, (0, 2), ()],
    keepdims=[False, True],
)
def test_reductions(target, dtype, name, axis, keepdims):
    operands = [small((3, 4, 2), dtype), small((3, 4, 2), dtype)[::-1].copy()][
        : 1 + (name == "vecdot")
    ]
    options = {"axis": axis, "keepdims": keepdims, **({"squared": True} if name == "norm" else {})}
    result = target.run(getattr(tw, name), *operands, kernel="vendor", **options)
    assert result.dtype == target.run(getattr(tw, name), *operands, **options).dtype
    assert_reduction(result, name, operands, **options)


@on(*LIBRARIES)
@pytest.mark.parametrize("dtype", ["int8", "float16", "bfloat16", "float32", "complex64"])
def test_norm(target, dtype):
    x = np.array([[3, 4], [0, 0]], dtype)
    assert target.run(tw.norm, x, kernel="vendor") == 5
    assert target.run(tw.norm, x, 1, kernel="vendor").tolist() == [5, 0]


@on(NUMPY, TORCH_CPU, CUPY)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint64"])
def test_integers_wrap_only_as_the_result_does(target, dtype):
    a, b = random_operands(5, 300, 4, dtype)
    for result in ("int16", "uint64"):
        target.check_matmul(a, b, dtype=result, kernel="vendor")
    for name, operands in [("sum", [a]), ("vecdot", [a, a])]:
        result = target.run(getattr(tw, name), *operands, axis=1, kernel="vendor")
        assert_reduction(result, name, operands, 1)


@on(*LIBRARIES)
def test_a_wider_result_has_that_types_accuracy(target):
    a, b = random_operands(5, 300, 4, "float16")
    assert_product(target.run(tw.matmul, a, b, dtype="float64", kernel="vendor"), a, b)


@on(*LIBRARIES)
def test_the_bits_are_the_frameworks(target):
    a = target.put(random_array((200, 200), "float32"))
    assert_same_bits(target.get(tw.matmul(a, a, kernel="vendor")), target.get(a @ a))
    assert_same_bits(target.get(tw.sum(a, 0, kernel="vendor")), target.get(a.sum(0)))


@pytest.mark.parametrize("function", [tw.matmul, tw.vecdot])
def test_it_refuses_to_promise_bits(function):
    with pytest.raises(ValueError, match="'vendor' cannot give the bits"):
        function([1.0], [1.0], kernel="vendor", precision="reproducible")
    assert function([2], [3], kernel="vendor", precision="exact") == 6


@pytest.mark.parametrize(
    ("target", "dtype", "layout", "cause"),
    [
        (TORCH_CUDA, "int8", "contiguous", "cannot multiply integers"),
        (CUPY, "float32", "unaligned", "unaligned"),
        (NUMPY_CUDA, "float32", "contiguous", "where they are"),
    ],
    indirect=["target"],
    ids=str,
)
@pytest.mark.gpu
@pytest.mark.real_gpu
def test_what_a_framework_cannot_take_on_a_gpu(target, dtype, layout, cause):
    a = lay_out(small((4, 4), dtype), layout)
    with pytest.raises(ValueError, match=cause):
        target.run(tw.matmul, a, a, kernel="vendor")
    with tw.defaults(kernel="vendor"):
        target.check_matmul(a, a)
