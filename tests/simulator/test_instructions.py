"""Single instructions against NumPy. On a real Hopper, these hold the simulator to the card."""

import ml_dtypes
import numpy as np
import pytest

from simulator.snippets import run
from support.targets import TORCH_CUDA
from tilewise import devices

pytestmark = pytest.mark.gpu

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


@pytest.fixture(autouse=True)
def _hopper():
    with TORCH_CUDA.selected():
        if devices()[1].tier != "wgmma":
            pytest.skip("no wgmma")


def on_each(instruction, *operands, result="u32"):
    """The instruction's operands are %0 for the result, and then words of these arrays."""
    words = np.stack([np.frombuffer(np.array(x).tobytes(), "u4") for x in operands], -1)
    inputs = ", ".join(f'"r"(in[{len(operands)} * i + {j}])' for j in range(len(operands)))
    body = f"""
        for (u32 i = t; i < {len(words)}; i += 32) {{
          {result} y;
          asm("{instruction}" : "={"r" if result == "u32" else "h"}"(y) : {inputs});
          (({result}*)out)[i] = y;
        }}"""
    return run(body, words.tobytes(), len(words) // (1 if result == "u32" else 2))


@pytest.mark.parametrize("name", ["f16", "bf16", "e4m3", "e5m2"])
def test_floats_round_to_nearest_even(name):
    dtype, rng = TYPES[name], np.random.default_rng(0)
    x = np.ldexp(
        rng.integers(-5000, 5000, 8192) >> rng.integers(0, 9, 8192), rng.integers(-32, 9, 8192)
    )
    x, is_byte = x.astype("f4"), name.startswith("e")
    instruction = f"cvt.rn{'.satfinite' * is_byte}.{name}x2.f32 %0, %1, %2;"
    result = on_each(instruction, x[1::2], x[::2], result="u16" if is_byte else "u32")
    largest = float(ml_dtypes.finfo(dtype).max) if is_byte else np.inf
    with np.errstate(over="ignore"):
        assert result.tobytes() == x.clip(-largest, largest).astype(dtype).tobytes()


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_every_byte_widens(name):
    codes = np.arange(256, dtype="u1")
    instruction = f"{{ .reg .b16 x, y; mov.b32 {{x, y}}, %1; cvt.rn.f16x2.{name}x2 %0, x; }}"
    result = on_each(instruction, codes.view("u2").astype("u4")).view("f2")
    np.testing.assert_array_equal(result, codes.view(TYPES[name]).astype("f2"))


def test_pairs_of_halves_round_once():
    a, b, c = np.random.default_rng(0).standard_normal((3, 4096)).astype("f2")
    result = on_each("fma.rn.f16x2 %0, %1, %2, %3;", a, b, c).view("f2")
    assert (result == (a.astype(float) * b + c).astype("f2")).all()


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("prmt.b32 %0, %1, %2, 0x4b70;", 0x44FF1121),
        ("lop3.b32 %0, %1, 0x000f000f, %2, 0xea;", 0x11273345),
        ("bfe.s32 %0, %1, 28, 4;", 0xFFFFFFF8),
        ("bfi.b32 %0, %1, %2, 8, 4;", 0x11223144),
        ("shr.s32 %0, %1, 40;", 0xFFFFFFFF),
        ("dp4a.s32.u32 %0, %1, %2, 1;", 1 - 0x79 * 0x11 + 0x65 * 0x22 + 0x43 * 0x33 + 0x21 * 0x44),
    ],
)
def test_bits(instruction, expected):
    assert on_each(instruction, np.uint32(0x87654321), np.uint32(0x11223344)) == [expected]


def registers_of(matrix):
    """Each lane's words of rows of 32 bytes: by groups of 16 rows, or of 8 if there are no more."""
    words = np.ascontiguousarray(matrix).view("u4").reshape(-1, min(len(matrix) // 8, 2), 8, 2, 4)
    return words.transpose(0, 2, 4, 3, 1).tobytes()


def sums_of(words):
    return words.view("f4").reshape(-1, 8, 4, 2, 2).transpose(0, 3, 1, 2, 4).reshape(-1, 8)


def small_factors(name, rows):
    k = 32 // np.dtype(TYPES[name]).itemsize
    return np.random.default_rng(rows).integers(-4, 5, (rows, k)).astype(TYPES[name])


@pytest.mark.parametrize("name", ["tf32", "e4m3", "e5m2"])
def test_mma(name):
    a, b = small_factors(name, 16), small_factors(name, 8)
    body = f"""
        float d[4] = {{}};
        const u32 *a = in + 4 * t, *b = in + 128 + 2 * t;
        asm("mma.sync.aligned.m16n8k{a.shape[1]}.row.col.f32.{name}.{name}.f32"
            " {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
        memcpy(out + 4 * t, d, sizeof d);"""
    result = sums_of(run(body, registers_of(a) + registers_of(b), 128))
    assert (result == a.astype(float) @ b.astype(float).T).all()


def wgmma(name, a, b, swizzle=0):
    """a is in registers. The two chunks of each row of b are 128 bytes apart, or swizzled."""
    rows, halves = np.indices((8, 2))
    places = (
        rows * swizzle // 16 + (halves ^ rows * swizzle // 128) if swizzle else rows + 8 * halves
    )
    chunks = np.zeros((64, 16), "u1")
    chunks[places] = b.view("u1").reshape(8, 2, 16)
    body = f"""
        for (u32 i = t; i < 256; i += 128) ((u32*)shared)[i] = in[512 + i];
        publish_to_copy_engine();
        __syncthreads();
        const u64 mode = {(0, 128, 64, 32).index(swizzle)};
        const u64 b = shared_address(shared) / 16 | 8 << 16 | mode << 62;
        const Quad a = ((const Quad*)in)[t];
        float d[4] = {{}};
        begin_wgmma();
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k{a.shape[1]}.f32.{name}.{name}"
                     " {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, %8, 1, 1, 1;"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                     : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b));
        commit_wgmma(), wait_for_wgmma<0>(), pin(d);
        memcpy(out + 4 * t, d, sizeof d);"""
    return sums_of(run(body, registers_of(a) + chunks.tobytes(), 512, threads=128))


@pytest.mark.parametrize(
    ("name", "swizzle"), [("tf32", 0), ("e4m3", 32), ("e5m2", 64), ("e4m3", 128)]
)
def test_wgmma(name, swizzle):
    a, b = small_factors(name, 64), small_factors(name, 8)
    assert (wgmma(name, a, b, swizzle) == a.astype(float) @ b.astype(float).T).all()


def test_sums_of_8_bit_floats_keep_13_bits():
    a, b = np.zeros((64, 32), TYPES["e4m3"]), np.ones((8, 32), TYPES["e4m3"])
    a[:2, 0], a[0, 1:], a[1, 1:] = 256, 2**-5, 2**-6
    assert wgmma("e4m3", a, b)[:2, 0].tolist() == [256 + 31 * 2**-5, 256]
