"""`grouped_matmul`, and the product that cuts K for its gradient."""

from itertools import pairwise as neighbours

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, INEXACT, assert_same_bits, random_array
from support.epilogue import ACTIVATIONS, assert_fused, exact_array
from support.pairwise import pairwise
from support.quantized import (
    FORMATS,
    assert_low_precision_product,
    exact_parts,
    put,
    random_operand,
    values_of,
)
from support.targets import DEVICES, FRAMEWORKS, NUMPY, TARGETS, on
from tilewise.ops.call import Call
from tilewise.ops.grouped import grouped_operation
from tilewise.ops.registry import framework_of

# The rows in each group, and those after the last.
SIZES = {
    "even": ([8, 8, 8], 0),
    "uneven": ([0, 1, 131, 0, 2, 5, 13, 40, 0], 3),
    "many": ([int(size) for size in np.random.default_rng(0).integers(0, 9, 24)], 0),
    "single": ([1], 0),
    "all empty": ([0, 0], 4),
    "no groups": ([], 5),
    "no rows": ([0, 0], 0),
}


def spans(ends):
    return [slice(*pair) for pair in neighbours([0, *ends])]


def assert_grouped(target, result, a, b, ends, bias=None, precision="full"):
    x, y = values_of(a), values_of(b)
    for group, rows in enumerate(spans(ends)):
        added = None if bias is None else np.broadcast_to(bias, (len(y), y.shape[-1]))[group]
        options = {"bias": added, "precision": precision, "origins": (a, b)}
        assert_low_precision_product(target, result[rows], x[rows], y[group], **options)
    rest = result[max(ends, default=0) :]
    assert_same_bits(rest, np.zeros_like(rest))


def run_grouped(target, a, b, ends, dtype, layouts=(None, None, "contiguous"), **options):
    out = target.guarded((a.shape[0], b.shape[-1]), dtype, layouts[2])
    if options.get("bias") is not None:
        options["bias"] = target.put(options["bias"])
    operands = put(target, a, layouts[0]), put(target, b, layouts[1]), target.put(ends)
    assert target.call(tw.grouped_matmul, *operands, out=out.array, **options) is out.array
    return out.read()


def operands_for(sizes, k, n, a_kind, b_kind):
    sizes, spare = SIZES[sizes]
    a = random_operand((sum(sizes) + spare, k), a_kind)
    return a, random_operand((len(sizes), k, n), b_kind, 1), np.cumsum(sizes, dtype=np.int64)


@pairwise(
    target=TARGETS,
    sizes=list(SIZES),
    dtype=[*INEXACT, *FLOAT8, "int8", "int64", "bool"],
    shape=[(72, 40), (33, 7), (1, 1), (0, 3)],
    layout=["contiguous", "transposed", "sliced"],
    out_layout=["contiguous", "transposed", "padded"],
    precision=["full", "invariant", "reproducible"],
)
def test_plain_operands(target, sizes, dtype, shape, layout, out_layout, precision):
    a, b, ends = operands_for(sizes, *shape, dtype, dtype)
    result_type = "float32" if dtype in FLOAT8 else dtype
    layouts = "contiguous", layout, out_layout
    result = run_grouped(target, a, b, ends, result_type, layouts, precision=precision)
    assert_grouped(target, result, a, b, ends, precision=precision if dtype in INEXACT else "full")


@pairwise(
    target=TARGETS,
    sizes=list(SIZES),
    format=FORMATS,
    block=["32x1", "0x1", "0x0", "1x0", "5x7"],
    other=["float32", "bfloat16", "float16", "int8/1x0", "float8_e4m3fn/4x32", "int4/32x1"],
    shape=[(128, 40), (70, 9)],
)
def test_quantised_operands(target, sizes, format, block, other, shape):
    a, b, ends = operands_for(sizes, *shape, other, f"{format}/{block}")
    bias = random_array((len(ends), shape[1]), "float32")
    result = run_grouped(target, a, b, ends, "float32" if "/" in other else other, bias=bias)
    assert_grouped(target, result, a, b, ends, bias)


@pairwise(
    target=TARGETS,
    activation=[None, *ACTIVATIONS],
    bias=[(9, 24), (24,), (9, 1), ()],
    quantised=[False, True],
    dtype=["float32", "bfloat16"],
)
def test_bias_and_activation(target, activation, bias, quantised, dtype):
    ends = np.cumsum(SIZES["uneven"][0])
    a, bias = exact_array((ends[-1] + 3, 64), dtype), exact_array(bias, dtype)
    b = exact_parts((9, 64, 24), "int4", (32, 1)) if quantised else exact_array((9, 64, 24), dtype)
    result = run_grouped(target, a, b, ends, dtype, bias=bias, activation=activation)
    for rows, weights, added in zip(
        spans(ends), values_of(b), np.broadcast_to(bias, (9, 24)), strict=True
    ):
        assert_fused(result[rows], a[rows], weights, added, activation)
    assert_same_bits(result[-3:], np.zeros((3, 24), dtype))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@on(*FRAMEWORKS)
def test_a_repeated_call_follows_its_ends(target, dtype):
    a, b = random_array((20, 16), "float32"), random_array((3, 16, 8), "float32")
    for ends in ([5, 9, 20], [0, 0, 1], [20, 20, 20]):
        spaced = put(target, np.array(ends, dtype), "sliced")
        assert_grouped(target, target.run(tw.grouped_matmul, a, b, spaced), a, b, ends)


@on(*DEVICES)
def test_what_no_group_uses_is_never_seen(target):
    a, b = random_array((12, 64), "bfloat16"), random_array((3, 64, 16), "bfloat16")
    a[9:], b[1], ends = np.nan, np.nan, np.array([4, 4, 9])
    assert_grouped(target, run_grouped(target, a, b, ends, "bfloat16"), a, b, ends)


@on(*DEVICES)
def test_groups_may_share_one_matrix_and_out_may_be_a(target):
    a, b = random_array((12, 16), "float32"), random_array((1, 16, 16), "float32")
    b, ends, here = np.broadcast_to(b, (3, 16, 16)), np.array([4, 5, 11]), target.put(a)
    assert_grouped(target, target.run(tw.grouped_matmul, here, b, ends, out=here), a, b, ends)


@pytest.mark.parametrize("kind", ["float32", "bfloat16", "int4/32x1", "int8/1x32"])
@pytest.mark.parametrize("sizes", [[900, 1, 100], [0, 1, 2, 3, 4, 5, 6, 7, 8] * 2], ids=len)
def test_several_threads(set_threads, kind, sizes):
    set_threads(3)
    a, ends = random_array((sum(sizes) + 1, 300), "float32"), np.cumsum(sizes)
    b = random_operand((len(sizes), 300, 200), kind)
    assert_grouped(NUMPY, run_grouped(NUMPY, a, b, ends, "float32"), a, b, ends)


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        ([4, 2, 9], r"ends\[1\] = 2 is less than the end before it, 4"),
        ([-1, 2, 9], r"ends\[0\] = -1 lies outside 0 to 10"),
        ([4, 5, 11], r"ends\[2\] = 11 lies outside 0 to 10"),
        ([2**32 + 1, 5, 6], r"ends\[0\] = 4294967297"),
        ([3, -(2**63), 2**63 - 1], r"ends\[1\] = -9223372036854775808"),
    ],
)
@pytest.mark.parametrize("kind", ["bfloat16", "int4/32x1"])
@on(*FRAMEWORKS)
def test_bad_ends(target, ends, words, kind):
    a, b = random_array((10, 64), "bfloat16"), random_operand((3, 64, 16), kind)
    if target.on_gpu:
        result = run_grouped(target, a, b, np.array(ends), "bfloat16")
        return assert_grouped(target, result, a, b, np.maximum.accumulate(np.clip(ends, 0, 10)))
    out, here = target.guarded((10, 16), "bfloat16"), put(target, b)
    for _ in range(2):  # The second call does not pass through Python.
        with pytest.raises(ValueError, match=words):
            target.run(tw.grouped_matmul, a, here, np.array(ends), out=out.array)
    out.assert_unwritten()


@pairwise(
    target=[each for each in TARGETS if each.device is None],
    sizes=list(SIZES),
    dtype=INEXACT,
    shape=[(40, 24), (1, 7)],
    layout=["contiguous", "transposed"],
    precision=["full", "reproducible"],
)
def test_groups_of_terms(target, sizes, dtype, shape, layout, precision):
    (sizes, spare), (m, n) = SIZES[sizes], shape
    k, ends = sum(sizes) + spare, np.cumsum(sizes, dtype=np.int32)
    a, b = random_array((m, k), dtype), random_array((k, n), dtype, 1)
    arrays = put(target, a, layout), target.put(b), target.put(ends)
    framework = framework_of(type(arrays[0]))
    operation = grouped_operation(None, precision, cuts_k=True)
    result = target.get(Call(operation, framework, tuple(map(framework.operand, arrays))).run())
    assert result.shape == (len(sizes), m, n)
    for matrix, terms in zip(result, spans(ends), strict=True):
        assert_low_precision_product(target, matrix, a[:, terms], b[terms], precision=precision)


A, B, ENDS = np.ones((6, 4), np.float32), np.ones((2, 4, 3), np.float32), np.array([2, 6])


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"a": A[0]}, ValueError, r"a must be \(m, k\)"),
        ({"b": B[0]}, ValueError, r"b \(groups, k, n\)"),
        ({"b": B[:, :3]}, ValueError, r"\(6, 4\) and \(2, 3, 3\)"),
        ({"ends": ENDS[:1]}, ValueError, "one entry for each of 2 groups"),
        ({"ends": ENDS[None]}, ValueError, "one entry for each of 2 groups"),
        ({"ends": ENDS.astype("f4")}, TypeError, "int32 or int64, not float32"),
        ({"ends": ENDS.astype("u4")}, TypeError, "int32 or int64, not uint32"),
        ({"bias": A[:, :3]}, ValueError, r"does not broadcast to \(groups, n\)"),
        ({"out": A[:5, :3]}, ValueError, "the output has shape"),
        ({"dtype": "int32"}, TypeError, "lower kind"),
        ({"precision": "exact"}, TypeError, "exact"),
        ({"activation": "tanh"}, ValueError, "activation must be"),
    ],
)
@on(*DEVICES)
def test_refusals(target, changes, error, words):
    given = {"a": A, "b": B, "ends": ENDS, **changes}
    here = {name: target.put(x) if isinstance(x, np.ndarray) else x for name, x in given.items()}
    with pytest.raises(error, match=words):
        target.call(tw.grouped_matmul, **here)
