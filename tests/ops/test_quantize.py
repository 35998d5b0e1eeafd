"""`quantize`, and the Quantized that it or its parts make."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, FLOATS, assert_same_bits, finfo, random_array
from support.pairwise import pairwise
from support.quantized import (
    FORMATS,
    INTEGER_FORMATS,
    LARGEST,
    Parts,
    assert_same_numbers,
    assert_same_parts,
    get_parts,
    put,
    quantize,
    random_parts,
)
from support.rounding import round_to
from support.targets import DEVICES, FRAMEWORKS, KERNELS, NUMPY, TARGETS, on

each_format = pytest.mark.parametrize("format", FORMATS)
BLOCKS = [
    (1, None),
    (None, 1),
    (None, None),
    (1, 32),
    (32, 1),
    (16, 16),
    (3, 7),
    (1, 1),
    (900, 800),
]


def check_quantize(target, x, format, block=(1, None), layout=None):
    quantized = target.call(tw.quantize, put(target, x, layout), format, block=block)
    expected = quantize(x, format, block)
    assert quantized.shape == x.shape
    assert_same_parts(get_parts(target, quantized), expected)
    values = target.get(quantized.dequantize())
    assert_same_numbers(values, expected.values())
    return values


@pairwise(
    target=TARGETS,
    format=FORMATS,
    block=BLOCKS,
    dtype=FLOATS,
    shape=[(1, 1), (5, 64), (37, 301), (270, 19), (2, 3, 17, 33)],
    layout=["contiguous", "transposed", "fortran", "reversed", "unaligned", "swapped"],
)
def test_the_bits_are_the_oracles(target, format, block, dtype, shape, layout):
    x = random_array(shape, dtype, binades=8)
    x[..., 1:3, :] = 0
    check_quantize(target, x, format, block, layout)


@pytest.mark.parametrize("block", [(None, None), (128, 128), (None, 1)], ids=str)
@on(*DEVICES)
def test_blocks_that_many_threads_share(target, set_threads, block):
    set_threads(3)
    check_quantize(target, random_array((400, 700), "float32", binades=8), "int4", block)


@each_format
@on(*KERNELS)
def test_every_tie_and_its_neighbours(target, format):
    codes = np.arange(128, dtype=np.uint8).view(getattr(ml_dtypes, format, np.int8))
    sizes = np.unique(abs(codes.astype(np.float32)))
    sizes = sizes[sizes <= LARGEST[format]]
    ties = (sizes[1:] + sizes[:-1]) / 2
    x = np.concatenate([sizes, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = check_quantize(target, np.stack([x, -x]), format)
    assert_same_bits(values[0, : len(sizes)], sizes)


@each_format
@pytest.mark.parametrize("dtype", FLOATS)
@on(*KERNELS)
def test_the_ends_of_the_floats(target, format, dtype):
    info = finfo("float32" if dtype == "float64" else dtype)
    peaks = [info.max, info.smallest_normal, *(info.smallest_subnormal * n for n in (1, 9, 200))]
    x = np.float64([float(peak) for peak in peaks])[:, None] * np.linspace(-1, 1, 41)
    assert np.isfinite(check_quantize(target, x.astype(dtype), format)).all()


@each_format
@on(*KERNELS)
def test_a_block_with_an_infinity_or_a_nan_becomes_nan(target, format):
    x = random_array((4, 70), "float64")
    x[0, 3], x[1, 40], x[2, 69], x[3, 0] = np.inf, -np.nan, -np.inf, 1e300
    spoilt = np.zeros(x.shape, bool)
    spoilt[0, :32] = spoilt[1, 32:64] = spoilt[2, 64:] = spoilt[3, :32] = True
    assert_same_bits(np.isnan(check_quantize(target, x, format, (1, 32))), spoilt)


@pairwise(
    target=FRAMEWORKS,
    format=["int8", "int4"],
    shape=[(0, 5), (5, 0), (0, 0), (0, 3, 4), (2, 3, 0)],
    block=[(1, None), (None, 1), (None, None), (2, 2)],
)
def test_empty_arrays(target, format, shape, block):
    check_quantize(target, np.zeros(shape, np.float32), format, block)
    parts = random_parts(shape, format, block, zero_points=True)
    assert_same_parts(get_parts(target, put(target, parts)), parts)


@pairwise(
    target=TARGETS,
    format=FORMATS,
    block=BLOCKS,
    shape=[(1, 1), (6, 64), (37, 301), (2, 3, 32, 48)],
    layout=["contiguous", "transposed", "fortran", "padded", "reversed"],
    zero_points=[False, True],
    dtype=FLOATS,
)
def test_from_parts_and_back(target, format, block, shape, layout, zero_points, dtype):
    parts = random_parts(shape, format, block, zero_points=zero_points)
    made = put(target, parts, layout)
    for quantized, expected in ((made, parts), (made.mT, parts.mT), (made.mT.mT, parts)):
        assert (quantized.shape, quantized.ndim) == (expected.shape, len(shape))
        assert_same_parts(get_parts(target, quantized), expected)
        values = target.get(quantized.dequantize(dtype))
        assert_same_numbers(values, round_to(expected.values(), dtype))


@pytest.mark.parametrize("shape", [(), (3,), (4, 1)], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@on(*DEVICES)
def test_scales_and_zero_points_broadcast(target, shape, dtype):
    codes = random_parts((4, 96), "int4", (1, 32)).codes
    parts = Parts(codes, random_array(shape, dtype), "int4", (1, 32), np.full(shape, 3, np.int64))
    for given in (parts, parts._replace(zero_points=None)):
        assert_same_numbers(target.get(put(target, given).dequantize()), given.values())


@each_format
@on(*FRAMEWORKS)
def test_pickles_and_copies(target, format):
    parts = random_parts((5, 70), format, (2, 32), zero_points=True)
    transposed = put(target, parts).T
    for again in (pickle.loads(pickle.dumps(transposed)), copy.deepcopy(transposed)):
        assert_same_parts(get_parts(target, again), parts.mT)


@pytest.mark.parametrize("block", [(32, 32), (None, None)], ids=str)
@pytest.mark.parametrize("shape", [(64, 128), (2, 64, 128)], ids=str)
def test_a_copy_keeps_the_kernel_that_reads_codes_once(shape, block):
    weights = tw.quantize(random_array(shape, "float32"), "int8", block=block).mT
    for again in (pickle.loads(pickle.dumps(weights)), copy.deepcopy(weights)):
        assert "read once" in tw.explain(tw.matmul, np.ones(128, np.float32), again)
        assert_same_parts(get_parts(NUMPY, again), get_parts(NUMPY, weights))


def test_shared_parts_may_get_another_shape():
    parts = random_parts((4, 64), "int8", (1, 32))
    codes, scales = parts.codes.copy(), parts.scales.copy()
    quantized = tw.Quantized(codes, scales, "int8", (1, 32))
    codes.resize(16, 16, refcheck=False), scales.resize(1, 8, refcheck=False)
    assert_same_numbers(quantized.dequantize(None), parts.values())


@pytest.mark.parametrize(("format", "bits"), list(zip(FORMATS, [8, 4, 8, 8, 4], strict=True)))
def test_nbytes_and_repr(format, bits):
    quantized = tw.quantize(np.ones((6, 256), np.float32), format, block=(1, 128))
    assert quantized.nbytes == quantized.T.nbytes == 6 * 256 * bits // 8 + 6 * 2 * 4
    assert repr(quantized.T) == f"Quantized(shape=(256, 6), format={format!r}, block=(128, 1))"
    if format in INTEGER_FORMATS:
        parts = random_parts((6, 256), format, (1, 128), zero_points=True)
        assert put(NUMPY, parts).nbytes == quantized.nbytes + 6 * 2 * 4


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0"])
@on(*DEVICES)
def test_the_parts_of_a_gguf_file(target, tmp_path, name):
    gguf = pytest.importorskip("gguf")
    kind, path = gguf.GGMLQuantizationType[name], tmp_path / "layer.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", gguf.quantize(random_array((7, 96), "float32"), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    (tensor,) = gguf.GGUFReader(path).tensors
    blocks = np.array(tensor.data).reshape(7, 3, -1)
    scales, codes = blocks[..., :2].copy().view(np.float16)[..., 0], blocks[..., 2:]
    if name == "Q4_0":
        codes = np.concatenate([codes & 15, codes >> 4], axis=-1) - np.uint8(8)
    codes = codes.view(np.int8).reshape(7, 96)
    quantized = tw.Quantized(target.put(codes), target.put(scales), f"int{name[1]}", (1, 32))
    assert_same_bits(target.get(quantized.dequantize()), gguf.dequantize(tensor.data, kind))


@pytest.mark.parametrize("format", FLOAT8)
@pytest.mark.parametrize("block", [(None, None), (1, None)], ids=str)
def test_the_parts_of_pytorchs_fp8(format, block):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(random_array((9, 48), "float32"))
    peaks = x.abs().amax(1, keepdim=True) if block[0] else x.abs().max()
    scales = peaks / LARGEST[format]
    codes = (x / scales).to(getattr(torch, format))
    expected = (codes.float() * scales).numpy()
    for made in (tw.Quantized(codes, scales, format, block), tw.quantize(x, format, block=block)):
        assert made.codes.dtype is codes.dtype
        assert_same_bits(made.dequantize().numpy(), expected)


X = np.ones((4, 64), np.float32)
CODES, SCALES = X.astype(np.int8), X[:, :1]


@pytest.mark.parametrize(
    ("x", "format", "options", "error", "words"),
    [
        (X, "int3", {}, ValueError, "format must be one of"),
        (X, np.int8, {}, ValueError, "format must be one of"),
        (X[0], "int8", {}, ValueError, "two axes"),
        (CODES, "int8", {}, TypeError, "x must be float16.*not int8"),
        (X.astype(np.complex64), "int8", {}, TypeError, "not complex64"),
        (X.astype(FLOAT8[0]), "int8", {}, TypeError, "not float8_e4m3fn"),
        (X, "int8", {"block": 32}, TypeError, "block must be a pair"),
        (X, "int8", {"block": (1, 2, 3)}, TypeError, "block must be a pair"),
        (X, "int8", {"block": (1, 2.0)}, TypeError, "block must be a pair"),
        (X, "int8", {"block": (0, 2)}, ValueError, "sizes of a block"),
        (X, "int8", {"block": (1, 2**31)}, ValueError, "sizes of a block"),
        (X, "int8", {"precision": "best"}, ValueError, "precision must be"),
    ],
)
def test_what_quantize_refuses(x, format, options, error, words):
    with pytest.raises(error, match=words):
        tw.quantize(x, format, **options)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"codes": X}, TypeError, "codes of int8 must be int8"),
        ({"format": "float8_e5m2"}, TypeError, "must be float8_e5m2 or uint8"),
        ({"codes": CODES[0]}, ValueError, "two axes"),
        ({"codes": 8 * CODES, "format": "int4"}, ValueError, "from -8 to 7"),
        ({"codes": -9 * CODES, "format": "int4"}, ValueError, "from -8 to 7"),
        ({"codes": 16 * CODES.view("u1"), "format": "float4_e2m1fn"}, ValueError, "from 0 to 15"),
        ({"scales": CODES[:, :1]}, TypeError, "scales must be float16"),
        ({"scales": X}, ValueError, r"scales of shape \(4, 64\) do not broadcast to \(4, 1\)"),
        ({"zero_points": SCALES}, TypeError, "zero points must be integers"),
        ({"zero_points": CODES}, ValueError, "zero points of shape"),
        ({"zero_points": np.array(128)}, ValueError, "from -128 to 127"),
        ({"zero_points": np.array(8), "format": "int4"}, ValueError, "from -8 to 7"),
        (
            {"codes": CODES.view("u1"), "format": FLOAT8[0], "zero_points": np.array(0)},
            ValueError,
            "for the integer formats",
        ),
    ],
)
@on(*DEVICES)
def test_parts_that_are_refused(target, changes, error, words):
    parts = Parts(CODES, SCALES, "int8", (1, None))._replace(**changes)
    with pytest.raises(error, match=words):
        put(target, parts)


def test_what_a_quantized_refuses():
    batch = tw.quantize(X.reshape(2, 2, 64), "int8")
    with pytest.raises(ValueError, match="use mT"):
        _ = batch.T
    for dtype in ("int32", "complex64", FLOAT8[0]):
        with pytest.raises(TypeError, match=f"dtype must be float16.*not {dtype}"):
            batch.dequantize(dtype)
    for call in (
        lambda: tw.sum(batch),
        lambda: tw.gemm(batch, X.T, X[:2, :4].copy(), beta=0),
        lambda: np.asarray(batch),
        lambda: X @ batch.mT,
    ):
        with pytest.raises(TypeError, match="a Quantized can only be"):
            call()
