"""precision="invariant": a result's bits depend on nothing but its own terms."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, FLOATS, INEXACT, assert_same_bits, finfo, random_array
from support.epilogue import ACTIVATIONS
from support.pairwise import pairwise
from support.quantized import (
    assert_low_precision_product,
    assert_same_numbers,
    put,
    random_operand,
    values_of,
)
from support.sums import assert_reduction
from support.targets import DEVICES, KERNELS, NUMPY, NUMPY_CUDA, on

# The type of the rows, and the kind of the weights.
PAIRS = [
    *((name, name) for name in (*INEXACT, *FLOAT8)),
    ("float32", "bfloat16"),
    ("bfloat16", "float8_e4m3fn"),
    ("bfloat16", "int8/0x1"),
    ("float16", "int4/32x1"),
    ("float32", "int4/128x1"),
    ("bfloat16", "float4_e2m1fn/32x1"),
    ("float32", "float8_e5m2/1x16"),
]
each_pair = pytest.mark.parametrize("pair", PAIRS, ids="@".join)
K, N = 264, 43


class Layer:
    """Fixed weights, and the bits that they give some rows."""

    def __init__(self, target, pair, rows, activation=None, k=K, n=N):
        self.target = target
        self.a, self.b = random_array((rows, k), pair[0]), random_operand((k, n), pair[1], 1)
        self.weights = put(target, self.b, "transposed")
        self.options = {"precision": "invariant"}
        if activation:
            bias = target.put(random_array(n, "float32"))
            self.options.update(activation=activation, bias=bias)
        self.expected = self(self.a)

    def __call__(self, a, layout=None, weights=None, **options):
        b = self.weights if weights is None else weights
        return self.target.run(tw.matmul, put(self.target, a, layout), b, **self.options, **options)

    def assert_rows(self, result, rows):
        check = assert_same_numbers if self.target.on_gpu else assert_same_bits
        check(result, self.expected[rows])


def check_counts(layer, counts):
    for count in counts:
        for first in {0, len(layer.a) - count}:
            rows = slice(first, first + count)
            layer.assert_rows(layer(layer.a[rows].copy()), rows)


@each_pair
@on(*KERNELS, NUMPY_CUDA)
def test_any_number_of_rows(target, pair):
    layer = Layer(target, pair, 140)
    assert_low_precision_product(
        target, layer.expected[:2], layer.a[:2], layer.b, None, "invariant"
    )
    check_counts(layer, [1, 2, 9, 65] if target.on_gpu else [*range(1, 14), 17, 32, 33, 64, 97])
    layer.assert_rows(layer(layer.a[5].copy()), 5)


@each_pair
def test_thousands_of_rows_on_the_cpu(pair):
    check_counts(Layer(NUMPY, pair, 3001), [1, 100, 1025])


@pytest.mark.slow
@each_pair
@on(*KERNELS)
def test_thousands_of_rows_of_a_larger_layer(target, pair):
    slow_fma = target.cap == "portable"
    layer = Layer(target, pair, 4100, k=K if slow_fma else 1100, n=N if slow_fma else 520)
    check_counts(layer, [1, 3, 8, 16, 17, 64, 128, 129, 500, 1024, 2049])


@pairwise(
    target=KERNELS,
    pair=PAIRS,
    layout=["transposed", "padded", "sliced", "reversed", "unaligned"],
    rows=[1, 4, 70],
    activation=[None, *ACTIVATIONS],
)
def test_any_layout(target, pair, layout, rows, activation):
    layer = Layer(target, pair, 70, None if "complex" in pair[0] else activation)
    a, rows = layer.a[:rows], slice(rows)
    layer.assert_rows(layer(a, layout), rows)
    for each in (layout, "contiguous"):
        layer.assert_rows(layer(a, weights=put(target, layer.b, each)), rows)
    out = target.guarded((len(a), N), layer.expected.dtype, layout)
    layer(a, out=out.array)
    layer.assert_rows(out.read(), rows)


@pairwise(target=KERNELS, pair=PAIRS, activation=[None, "gelu"])
def test_beside_hostile_rows(target, pair, activation):
    layer = Layer(target, pair, 24, None if "complex" in pair[0] else activation)
    info, hostile = finfo(pair[0]), layer.a.copy()
    spoilers = np.nan, np.inf, float(info.max), float(info.smallest_subnormal), 0, -float(info.max)
    for row, value in zip(range(0, 24, 2), spoilers * 2, strict=True):
        hostile[row, :: 1 if row < 12 else 7] = np.float64(value).astype(pair[0])
    together = layer(hostile)
    layer.assert_rows(together[1::2], slice(1, None, 2))
    for row in (0, 4, 6, 14):
        assert_same_numbers(layer(hostile[row : row + 1].copy())[0], together[row])


@pairwise(target=DEVICES, pair=PAIRS, activation=[None, "silu"], shape=[(K, N), (6, 3), (90, 1)])
def test_in_a_batch_or_a_group(target, pair, activation, shape):
    layer = Layer(target, pair, 48, None if "complex" in pair[0] else activation, *shape)
    if isinstance(layer.b, np.ndarray):
        copies = np.stack([layer.b] * 6)
    else:
        codes, scales = (np.stack([part] * 6) for part in layer.b[:2])
        copies = layer.b._replace(codes=codes, scales=scales)
    assert_same_bits(values_of(copies)[5], values_of(layer.b))
    copies, batch = put(target, copies), layer.a.reshape(6, 8, -1)
    for weights in (None, copies):
        layer.assert_rows(layer(batch, "padded", weights).reshape(48, -1), slice(None))
    for ends in ([0, 1, 3, 10, 10, 48], [8, 16, 24, 32, 40, 48]):
        operands = put(target, layer.a), copies, np.array(ends)
        layer.assert_rows(target.run(tw.grouped_matmul, *operands, **layer.options), slice(None))


@each_pair
def test_any_number_of_threads(set_threads, pair):
    set_threads(1)
    layer = Layer(NUMPY, pair, 110, None if "complex" in pair[0] else "gelu_tanh", k=2000, n=150)
    for threads in (2, 5):
        set_threads(threads)
        check_counts(layer, [1, 6, 110])


@on(*DEVICES)
def test_through_defaults(target):
    layer = Layer(target, ("float32", "float32"), 30)
    with tw.defaults(precision="invariant"):
        layer.assert_rows(target.run(tw.matmul, layer.a[:1], layer.b), slice(1))


@pairwise(
    target=KERNELS,
    name=["sum", "vecdot", "norm"],
    dtype=[*FLOATS, "complex64", FLOAT8[0]],
    layout=["contiguous", "transposed", "padded", "reversed"],
)
def test_reductions(target, name, dtype, layout):
    x = random_array((40, 300), dtype, binades=4)

    def reduce(rows, layout=None):
        operands = [put(target, rows, layout)] * (1 + (name == "vecdot"))
        return target.run(getattr(tw, name), *operands, axis=-1, precision="invariant")

    expected = reduce(x)
    assert_reduction(expected[:3], name, [x[:3]], -1, exact=True)
    for rows in (7, slice(38, 40), slice(5, 22)):
        assert_same_bits(reduce(x[rows], layout), expected[rows])
    x[::2] = np.nan
    assert_same_bits(reduce(x, layout)[1::2], expected[1::2])


def test_a_named_kernel_suits_a_reduction_but_no_product():
    x, options = random_array((3, 300), "float32", binades=4), {"precision": "invariant"}
    assert_reduction(tw.sum(x, -1, kernel="tuned", **options), "sum", [x], -1, exact=True)
    for function, kernel in ((tw.sum, "vendor"), (partial(tw.matmul, x.T), "naive")):
        with pytest.raises(ValueError, match="bits that precision='invariant' promises"):
            function(x, kernel=kernel, **options)
