"""GPU plans for codes, groups and "invariant", which need no GPU."""

import ctypes
import re
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.stand_in import run_on_stand_in
from tilewise import Quantized
from tilewise.core import dtypes, formats
from tilewise.core.view import Layout, View
from tilewise.frameworks.device.array import DeviceArray
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.gpu import Gpu
from tilewise.gpu.arguments import layout_of
from tilewise.gpu.card import TIERS, Card
from tilewise.gpu.catalogue import KERNELS
from tilewise.ops.grouped import grouped_operation
from tilewise.ops.products import matmul_operation
from tilewise.ops.scheme import Scheme
from tilewise.ops.shapes import swap_last_axes

H100 = Card(0, "H100", (9, 0), 132, 80 << 30, 227 << 10, "wgmma")
A100 = Card(0, "A100", (8, 0), 108, 40 << 30, 163 << 10, "mma")
T4 = Card(0, "T4", (7, 5), 40, 16 << 30, 64 << 10, "portable")
SOURCES = {kernel.source() for kernel in KERNELS}


@dataclass
class Operand:
    """With dense rows along k. `kind` is a type, or a format and a block like "int4/1x128"."""

    kind: str
    shape: tuple

    def parts(self, transposed):
        if "/" not in self.kind:
            layout = Layout.dense(self.shape, dtypes.named(self.kind), 0)
            return swap_last_axes(layout) if transposed else layout, [], None
        name, sides = self.kind.split("/")
        format, block = formats.named(name), tuple(int(side) or None for side in sides.split("x"))
        scheme = Scheme(format, block, transposed, -self.shape[-1] % format.per_chunk)
        scales = Layout.dense(scheme.scales_shape(self.shape), dtypes.FLOAT32, 0)
        return Layout.dense(scheme.codes_shape(self.shape), dtypes.UINT8, 0), [scales], scheme

    def phantom(self, transposed):
        """For the stand-in driver."""
        layout, scales, scheme = self.parts(transposed)
        arrays = [DeviceArray(View(1 << 50, each, None)) for each in (layout, *scales)]
        return Quantized._of(*arrays, scheme) if scheme else arrays[0]


def plan(a, b, m, n, k, card=H100, groups=None, precision="full", dtype=None):
    x, x_scales, x_scheme = Operand(a, (m, k)).parts(False)
    y, y_scales, y_scheme = Operand(b, (n, k) if groups is None else (groups, n, k)).parts(True)
    if groups is None:
        operation = matmul_operation(dtype, precision, None, None, False, x_scheme, y_scheme)
        operands = [x, y, *x_scales, *y_scales]
    else:
        operation = grouped_operation(dtype, precision, None, False, x_scheme, y_scheme)
        operands = [x, y, Layout.dense((groups,), dtypes.INT32, 0), *x_scales, *y_scales]
    shape, result = operation.check(operands, None, NUMPY)
    return operation.plan(operands, Layout.dense(shape, result, 0), Gpu(card))


def names(*arguments, **options):
    return [each.kernel.name for each in plan(*arguments, **options).launches]


PAIRS = [
    *(("bfloat16", f"{format}/1x128") for format in formats.BY_NAME),
    ("float16", "int4/1x32"),
    ("float32", "int8/1x0"),
    ("float64", "int8/1x0"),
    ("bfloat16", "int4/1x16"),
    ("float8_e4m3fn", "float8_e5m2"),
    ("float8_e4m3fn/1x128", "float8_e4m3fn/128x128"),
    ("int8/1x0", "int8/1x0"),
    ("bfloat16", "bfloat16"),
    ("float32", "float32"),
    ("complex64", "complex64"),
]
SIDES = st.one_of(st.integers(1, 300), st.integers(1, 20_000))


@given(
    pair=st.sampled_from(PAIRS),
    sizes=st.tuples(SIDES, SIDES, SIDES),
    groups=st.sampled_from([None, None, 1, 8, 300]),
    precision=st.sampled_from(["full", "invariant", "reproducible"]),
    card=st.sampled_from([H100, H100, A100, T4]),
)
@settings(max_examples=200)
def test_every_plan_keeps_to_its_card(pair, sizes, groups, precision, card):
    for launch in plan(*pair, *sizes, card, groups, precision).launches:
        assert launch.kernel.source() in SOURCES
        assert TIERS.index(launch.kernel.tier) <= TIERS.index(card.tier)
        assert launch.shared_memory <= card.shared_memory
        assert 0 < launch.blocks < 2**31
        assert launch.blocks % launch.cluster == 0
        assert ctypes.sizeof(layout_of(launch.kernel.arguments)) <= 4096
        if (ring := getattr(launch.arguments, "ring", None)) and ring.stages:
            assert ring.stages >= 2
            buffers = re.search(r"ScaledEngine<\d+, \d+, (\d)>", launch.kernel.function)
            is_few = "FewRowsEngine" in launch.kernel.function
            staging = ring.rows * 128 * (int(buffers[1]) if buffers else 1 if is_few else 2)
            assert 1024 + ring.stages * ring.stage_bytes + staging <= launch.shared_memory


@pytest.mark.parametrize("card", [H100, A100, T4], ids=lambda card: card.tier)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("weights", ["int4/1x128", "int8/1x0", "float4_e2m1fn/1x16", "float8_e5m2"])
def test_weights_are_not_expanded_for_a_few_rows(card, dtype, weights):
    for m in (1, 5, 32):
        found = plan(dtype, weights, m, 4096, 4096, card)
        assert found.workspace < 4096 * 4096 // 2
        assert "decode_values" not in [launch.kernel.name for launch in found.launches]


@pytest.mark.parametrize(
    ("a", "b", "kernel"),
    [
        ("bfloat16", "int4/1x128", "wgmma_weights_wide_int4_bfloat16"),
        ("float16", "float8_e4m3fn", "wgmma_weights_wide_float8_e4m3fn_float16"),
        ("float8_e4m3fn/1x128", "float8_e4m3fn/128x128", "wgmma_float8_256_bfloat16_bare"),
        ("float8_e4m3fn/128x128", "float8_e4m3fn/1x128", "wgmma_float8_256_bfloat16_bare"),
        ("int8/1x0", "int8/1x0", "wgmma_scaled_bytes_bfloat16"),
    ],
)
def test_hopper_reads_codes_in_place(a, b, kernel):
    assert names(a, b, 4096, 4096, 4096) == [kernel]


def test_int8_sums_that_could_overflow_leave_the_integer_tensor_cores():
    assert "scaled_bytes" in names("int8/1x0", "int8/1x0", 64, 64, 2**17 - 1)[0]
    assert names("int8/1x0", "int8/1x0", 64, 64, 2**17)[0] == "decode_values"


@pytest.mark.parametrize("pair", PAIRS, ids=" @ ".join)
@pytest.mark.parametrize("card", [H100, A100, T4], ids=lambda card: card.tier)
def test_launches_do_not_grow_with_the_groups(pair, card):
    assert all(len(names(*pair, 5000, 512, 512, card, groups)) <= 4 for groups in (2, 64, 2000))


@pytest.mark.parametrize("pair", PAIRS, ids=" @ ".join)
@pytest.mark.parametrize("card", [H100, A100], ids=lambda card: card.tier)
def test_an_invariant_product_never_cuts_k(pair, card):
    for m in (1, 7, 100, 3000):
        for launch in plan(*pair, m, 100, 300_001, card, precision="invariant").launches:
            assert not launch.kernel.name.startswith("merge")
            if shape := getattr(launch.arguments, "shape", None):
                assert shape.part_k == shape.k
                assert not launch.arguments.output.resumed.data
            if stream := getattr(launch.arguments, "stream", None):
                assert stream.first == stream.end


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("precision", ["full", "invariant"])
@pytest.mark.parametrize("card", [H100, A100], ids=lambda card: card.tier)
def test_groups_with_rows_of_gigabytes_leave_the_tensor_cores(dtype, precision, card):
    """Threads that feed those count the bytes of a row in 32 bits."""
    assert names(dtype, dtype, 2, 2, 2**30, card, 2, precision)[-1].startswith("tiled")


def test_a_replayed_plan_is_a_fresh_one():
    run_on_stand_in("""
    import random
    from executor.test_new_shapes import planned_afresh
    from planners.test_gpu_codes import Operand
    from tilewise.ops.preparation import prepare_grouped_matmul, prepare_matmul
    source = random.Random(0)
    pairs = [("bfloat16", "int4/1x128"), ("float8_e4m3fn/1x0",) * 2, ("bfloat16",) * 2]
    for m, n, k in np.random.default_rng(0).integers([1, 200, 9], [200, 400, 20], (40, 3)).tolist():
        (of_a, of_b), groups = source.choice(pairs), source.randint(4, 7)
        a, b = Operand(of_a, (m, 32 * k)).phantom(False), Operand(of_b, (groups, n, 32 * k))
        for prepared in [
            prepare_matmul(a, b.phantom(True), None, None, None, None, None),
            prepare_grouped_matmul(a, b.phantom(True), phantom((groups,), "int32"), *[None] * 4),
        ]:
            prepared.run()
            replayed = launches()
            planned_afresh(prepared)
            assert replayed and replayed == launches(), (m, n, k, groups, of_a, of_b)
    """)
