"""GPU plans for products, which need no GPU."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewise.core import dtypes
from tilewise.core.problem import Axis, Epilogue, Matrix, Product, Role
from tilewise.core.view import Encoding
from tilewise.gpu.arguments import Workspace, pointer
from tilewise.gpu.card import TIERS, Card
from tilewise.gpu.catalogue import KERNELS
from tilewise.gpu.products import choice, plan_product, split_k
from tilewise.gpu.products.stream_k import LastRound
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.ops import promotion

H100 = Card(0, "H100", (9, 0), 132, 80 << 30, 227 << 10, "wgmma")
A100 = Card(0, "A100", (8, 0), 108, 40 << 30, 163 << 10, "mma")
GEFORCE = Card(0, "RTX 5080", (12, 0), 84, 16 << 30, 99 << 10, "mma")
SLIVER = Card(0, "a share of an H100", (9, 0), 1, 1 << 30, 227 << 10, "wgmma")
T4 = Card(0, "T4", (7, 5), 40, 16 << 30, 64 << 10, "portable")


def product(dtype, m, n, k, layout="nn", *, result=None, batch=1, precision="full"):
    dtype, result = dtypes.named(dtype), dtypes.named(result or dtype)

    def matrix(dtype, rows, columns, order):
        strides = (columns, 1) if order == "n" else (1, rows)
        steps = (
            step * dtype.itemsize * (size > 1)
            for step, size in zip(strides, (rows, columns), strict=True)
        )
        return Matrix(Encoding(dtype), *steps, 16)

    strides = m * k * dtype.itemsize, k * n * dtype.itemsize, m * n * result.itemsize
    return Product(
        m,
        n,
        k,
        (Axis(batch, strides),) if batch > 1 else (),
        matrix(dtype, m, k, layout[0]),
        matrix(dtype, k, n, layout[1]),
        matrix(result, m, n, "n"),
        promotion.product_accumulator(dtype, dtype, result),
        precision,
    )


def names(problem, card=H100):
    """Of the general kernels, whether or not their bare twins run."""
    return [each.kernel.name.split("_bare")[0] for each in plan_product(problem, card).launches]


@pytest.mark.parametrize("sizes", [(2, 300, 5000), (40, 30, 20), (2000, 2000, 2000)])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_no_bare_kernel_reads_or_writes_what_is_not_bare(dtype, sizes):
    plain = product(dtype, *sizes)

    def is_bare(launch=-1, **changes):
        kernel = plan_product(plain._replace(**changes), H100).launches[launch].kernel
        return bool(kernel.bare) and not kernel.layer

    assert is_bare()
    assert is_bare(0)
    assert is_bare(epilogue=Epilogue(scaled=True))
    assert not is_bare(epilogue=Epilogue(scaled=True, reads_c=True))
    assert not is_bare(epilogue=Epilogue(scaled=True, device_scalars=(dtypes.FLOAT32, None)))
    assert not is_bare(epilogue=Epilogue(bias=plain.c))
    assert not is_bare(epilogue=Epilogue(activation="relu"))
    assert not is_bare(0, a=plain.a._replace(alignment=1))
    assert not is_bare(0, b=plain.b._replace(encoding=plain.b.encoding._replace(negated=True)))
    assert not is_bare(c=plain.c._replace(column_stride=2 * plain.c.column_stride))


@pytest.mark.parametrize("side", [512, 1536, 4096])
def test_a_kernel_for_layers_takes_only_their_epilogue(side):
    plain = product("bfloat16", side, side, side, "nt")
    row = plain.c._replace(row_stride=0)

    def is_for_layers(**epilogue):
        plan = plan_product(plain._replace(epilogue=Epilogue(**epilogue)), H100)
        return plan.launches[-1].kernel.layer

    assert is_for_layers(bias=row, activation="gelu")
    assert is_for_layers(activation="relu")
    assert not is_for_layers()
    assert not is_for_layers(bias=plain.c)
    assert not is_for_layers(scaled=True, reads_c=True)
    assert not is_for_layers(scaled=True, device_scalars=(dtypes.FLOAT32, None))
    assert not is_for_layers(bias=row._replace(encoding=Encoding(dtypes.FLOAT64), column_stride=8))


@pytest.mark.parametrize("n", [3000, 3001])
@pytest.mark.parametrize("tabled", [False, True])
@pytest.mark.parametrize("form", ["row", "matrix", "c"])
def test_no_direct_kernel_gets_an_output_that_it_cannot_store(n, tabled, form):
    problem = product("bfloat16", 3000, n, 1024)
    c = problem.c._replace(tabled=tabled)
    bias = {"row": problem.c._replace(row_stride=0), "matrix": problem.c}.get(form)
    epilogue = Epilogue(bias=bias) if bias else Epilogue(scaled=True, reads_c=True)
    whole = Subproblem.whole(problem._replace(c=c, epilogue=epilogue))
    launches = [
        launch
        for option in choice.options(choice.ways(whole, H100), H100)
        for launch in split_k.launches(option.subproblem, option.method, option.part_k, Workspace())
        if launch.kernel.only_direct
    ]
    assert launches or n % 2 or (tabled and form == "c")
    for launch in launches:
        assert launch.arguments.output.direct
        assert launch.arguments.c_anywhere or not tabled


def test_a_wide_tile_narrows_where_it_resumes():
    plan = plan_product(product("bfloat16", 2048, 2048, 2**23), H100)
    first, second = (each for each in plan.launches if hasattr(each.arguments, "ring"))
    assert first.kernel.only_direct
    assert second.arguments.output.resumed.data
    assert not second.kernel.only_direct
    assert second.arguments.ring.columns <= 128


@pytest.mark.parametrize("sizes", [(64, 14336, 4096), (300, 11008, 4096), (700, 6144, 4096)])
def test_a_dense_addend_is_read_along_its_rows(sizes):
    plain = product("bfloat16", *sizes, "nt")
    launches = plan_product(plain._replace(epilogue=Epilogue(bias=plain.c)), H100).launches
    assert launches[-1].arguments.output.addend.column_stride == 2


def test_a_product_with_no_terms_is_not_said_to_be_cut_along_k():
    notes = plan_product(product("float32", 50, 60, 0), H100).describe()
    assert not [note for note in notes if "stream-K" in note or "split-K" in note]


@given(tiles=st.integers(1, 2000), clusters=st.integers(1, 300), k=st.integers(1, 2**22))
def test_stream_k_covers_k_once_with_the_clusters_that_there_are(tiles, clusters, k):
    last = LastRound.of(tiles, clusters, k)
    assert (tiles - last.tiles) % clusters == 0
    assert last.clusters <= clusters
    assert last.length * (last.parts - 1) < k
    assert (last.length * last.parts < k) == (last.helpers > 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_aligned_halves_take_one_launch_and_no_workspace(dtype, layout):
    plan = plan_product(product(dtype, 4096, 4096, 4096, layout), H100)
    (launch,) = plan.launches
    assert launch.kernel.name == f"wgmma_{dtype}_wide_{layout}_bare"
    assert (launch.blocks, launch.cluster, plan.workspace) == (132, 2, 0)
    assert launch.arguments.a_transposed == (layout[0] == "t")
    assert launch.arguments.b_transposed == (layout[1] == "n")


@pytest.mark.parametrize(
    ("problem", "kernel"),
    [
        (product("bfloat16", 4097, 4097, 4097), "mma_bfloat16"),
        (product("float32", 2048, 2048, 1000), "mma_split_float32"),
        (product("float32", 4096, 4096, 4096, precision="fast"), "mma_rounded_float32"),
        (product("complex64", 2000, 2000, 2000), "mma_split_complex64"),
        (product("complex128", 2000, 2000, 2000), "mma_complex128"),
        (product("int8", 4096, 4096, 4096, result="int32"), "mma_bytes_32"),
        (product("int8", 512, 512, 2**17, result="int64"), "mma_bytes_64"),
        (product("int64", 1000, 1000, 1000), "mma_bytes_64"),
        (product("bool", 1000, 1000, 1000), "mma_bytes_32"),
    ],
)
@pytest.mark.parametrize("card", [H100, A100, GEFORCE, SLIVER], ids=lambda card: card.model)
def test_large_products_reach_the_tensor_cores(problem, kernel, card):
    if card is GEFORCE and kernel == "mma_complex128":
        pytest.skip("its float64 tensor cores are no faster than its FMAs")
    assert any(kernel in name for name in names(problem, card))


@pytest.mark.parametrize(
    ("problem", "kernels"),
    [
        (product("complex64", 4096, 4096, 255), ["tiled_large_complex64"]),
        (product("float16", 4096, 4096, 4096, precision="reproducible"), ["tiled_large_float32"]),
        (product("float32", 3, 3, 3, batch=2**20), ["stacks_float32"]),
        (product("int32", 3, 3, 3, batch=2**20), ["tiny_uint32"]),
        (product("float32", 16384, 1, 16384), ["thin_1_along_float32"]),
    ],
)
def test_the_rest_goes_to_the_portable_kernels(problem, kernels):
    assert names(problem) == kernels


@pytest.mark.parametrize(
    ("problem", "kernel"),
    [
        (product("float32", 4096, 4096, 252), "wgmma_pieces"),
        (product("float32", 1024, 64, 1024, batch=96), "wgmma_pieces"),
        (product("float32", 24, 24, 24, batch=30_000), "fragments_float32"),
        (product("float16", 17, 17, 17, batch=30_000), "fragments_float16"),
        (product("bfloat16", 127, 127, 127, batch=1000), "wgmma_bfloat16"),
        (product("float64", 1200, 1200, 1200, "tn"), "wgmma_float64"),
    ],
)
def test_these_need_no_pre_pass(problem, kernel):
    (name,) = names(problem)
    assert name.startswith(kernel)


@pytest.mark.parametrize("m", [300, 512, 768, 1100, 3000])
@pytest.mark.parametrize("n", [2880, 4096, 14336])
def test_the_tiles_of_a_layer_fill_the_card(m, n):
    launch = plan_product(product("bfloat16", m, n, 4096, "nt"), H100).launches[0]
    ring, shape = launch.arguments.ring, launch.arguments.shape
    rounds = math.ceil(shape.tiles * launch.cluster / H100.multiprocessors)
    parts = math.ceil(shape.k / shape.part_k)
    assert m * n * parts > 0.6 * rounds * H100.multiprocessors * ring.rows * ring.columns


@pytest.mark.parametrize(
    ("operands", "bias", "result", "strides", "direct"),
    [
        ("bfloat16", "bfloat16", "bfloat16", (0, 1), True),
        ("bfloat16", "float32", "bfloat16", (1, 0), True),
        ("float16", "float16", "float32", (4096, 1), True),
        ("float32", "float32", "float32", (0, 1), True),
        ("int8", "int32", "int32", (0, 1), True),
        ("bfloat16", "bfloat16", "bfloat16", (4097, 1), False),
        ("bfloat16", "bfloat16", "bfloat16", (3, 2), False),
        ("bfloat16", "float16", "bfloat16", (0, 1), False),
        ("float32", "float64", "float32", (0, 1), False),
        ("int8", "bool", "int32", (0, 1), False),
    ],
)
def test_a_common_epilogue_stays_in_registers(operands, bias, result, strides, direct):
    plain, bias = product(operands, 4096, 4096, 4096, result=result), dtypes.named(bias)
    matrix = Matrix(Encoding(bias), *(stride * bias.itemsize for stride in strides), 16)
    fused = plain._replace(
        epilogue=Epilogue(bias=matrix, activation="gelu" if "float" in result else None)
    )
    (main,) = (
        each for each in plan_product(fused, H100).launches if hasattr(each.arguments, "ring")
    )
    assert bool(main.arguments.output.direct) is direct
    assert not direct or names(fused) == names(plain)


def test_a_count_of_bools_cannot_wrap_to_zero():
    assert all(name.endswith("uint64") for name in names(product("bool", 1, 1, 2**32)))


@pytest.mark.parametrize(
    "problem",
    [product("bfloat16", 128, 128, 10**8, "tn"), product("float32", 512, 512, 10**7, "tn")],
)
def test_every_subproblem_fills_the_card(problem):
    launches = plan_product(problem, H100).launches
    blocks = [launch.blocks for launch in launches if hasattr(launch.arguments, "ring")]
    assert len(blocks) > 1
    assert min(blocks) >= 100


@pytest.mark.parametrize(
    ("dtype", "side", "batch"), [("float32", 3, 120_000_001), ("bfloat16", 5, 50_000_002)]
)
def test_a_batch_that_is_cut_stays_aligned(dtype, side, batch):
    launches = plan_product(product(dtype, side, side, side, batch=batch), H100).launches
    assert len(launches) > 1
    for stack in (each for launch in launches for each in launch.arguments[:2]):
        assert stack.dense
        assert stack.operand.data % 16 == 0


def test_reproducible_never_cuts_k():
    assert len(names(product("float32", 32, 32, 2**23, precision="reproducible"))) == 1


def test_too_many_batch_axes_are_refused():
    batch = tuple(Axis(2, (0, 0, 4 * 3**i)) for i in range(33))
    with pytest.raises(ValueError, match="32 axes"):
        plan_product(product("float32", 1, 1, 1)._replace(batch=batch), H100)


SOURCES = {kernel.source() for kernel in KERNELS}
SIDES = st.floats(0, 15.5).map(lambda exponent: round(2**exponent))


@given(
    dtype=st.sampled_from(list(dtypes.BY_NAME)),
    sizes=st.tuples(SIDES, SIDES, SIDES),
    layout=st.sampled_from(["nn", "nt", "tn", "tt"]),
    batch=st.sampled_from([1, 1, 7]),
    card=st.sampled_from([H100, A100, GEFORCE, SLIVER, T4]),
)
def test_every_plan_keeps_to_its_card_and_its_workspace(dtype, sizes, layout, batch, card):
    m, n, k = sizes
    problem = product(dtype, m, n, k, layout, batch=batch)
    plan = plan_product(problem, card)
    operands = batch * (m + n) * k * problem.a.dtype.itemsize
    assert plan.workspace <= min(2 << 30, max(2 * operands, 32 << 20))
    for launch in plan.launches:
        assert launch.kernel.source() in SOURCES
        assert TIERS.index(launch.kernel.tier) <= TIERS.index(card.tier)
        assert launch.shared_memory <= launch.kernel.shared_memory <= card.shared_memory
        assert 0 < launch.blocks < 2**31
        assert launch.blocks % launch.cluster == 0
        assert launch.cluster <= card.multiprocessors
        for side in getattr(launch.arguments, "sides", ()):
            if side.tasks:
                start = side.planes - pointer(Role.WORKSPACE)
                assert start >= 0
                assert start + side.plane_size * max(side.bytes.most, 1) <= plan.workspace


@given(
    dtype=st.sampled_from(["bfloat16", "float32", "float64", "int8"]),
    sizes=st.tuples(SIDES, SIDES, SIDES),
    layout=st.sampled_from(["nn", "nt", "tn", "tt"]),
)
def test_every_ring_fits_its_shared_memory_and_its_boxes(dtype, sizes, layout):
    problem = product(dtype, *sizes, layout)
    for option in choice.options(choice.ways(Subproblem.whole(problem), H100), H100):
        for launch in option.method.launches(option.subproblem, Workspace()):
            ring = getattr(launch.arguments, "ring", None)
            if not ring or not ring.stages:
                continue
            assert 2 <= ring.stages <= 32
            assert ring.stage_bytes % 1024 == ring.a_start % 1024 == 0
            name = launch.kernel.name
            staging = ring.rows * (128 if "tall" in name else 256)
            assert 1024 + ring.stages * ring.stage_bytes + staging <= launch.shared_memory
            if "pieces" in launch.kernel.name:
                assert ring.a_start + ring.a.number * ring.a.bytes == launch.shared_memory
            elif ring.a.number:
                assert ring.b.number * ring.b.bytes <= ring.a_start
                assert ring.a_start + ring.a.number * ring.a.bytes <= ring.stage_bytes
                assert ring.a.number * ring.a.rows >= min(ring.rows, launch.arguments.shape.m)
                assert ring.columns <= ring.b.number * ring.b.rows
                assert max(ring.a.rows, ring.b.rows) <= 256


def test_no_part_of_a_product_gives_tall_tiles_a_transposed_operand():
    """The last part of this `b` has one column, which TMA could read across k."""
    problem = product("bfloat16", 4608, 513, 2**22, "nt", precision="invariant")
    problem = problem._replace(b=problem.b._replace(row_stride=2064, column_stride=4, alignment=16))

    def choose(whole, card):
        return choice.fastest([(choice.tall, whole.transposed())], card)

    launches = plan_product(problem, H100, choose).launches
    tall = [each.arguments for each in launches if "tall" in each.kernel.name]
    assert min(each.shape.m for each in tall) == 1
    assert not any(each.a_transposed or each.b_transposed for each in tall)


def test_the_check_of_residues_fetches_its_whole_last_band_of_columns():
    """It reads their sums, which must not come from what shared memory held before."""
    launches = plan_product(product("float64", 2001, 2001, 32768), H100).launches
    products = [each.arguments for each in launches if each.kernel.name == "wgmma_residues"]
    assert any(not each.reducers for each in products)
    assert {each.product.ring.b.missing_bytes % (16 * 128) for each in products} == {0}


@given(divisor=st.integers(1, 2**30), number=st.integers(0, 2**31 - 1), near=st.integers(-1, 0))
def test_a_divisor_is_exact(divisor, number, near):
    value, multiplier, shift = Divisor.of(divisor)
    assert multiplier < 2**32
    for each in (number, max(number // divisor * divisor + near, 0)):
        assert 2 * each * multiplier >> 32 >> shift == each // value


@pytest.mark.parametrize(
    ("problem", "terms_per_step"),
    [
        (product("float32", 40_000, 30_000, 20_480), 32),
        (product("complex64", 300, 200, 3_072_000), 16),
        (product("int64", 2000, 2000, 2048, batch=100), 128),
    ],
)
def test_subproblems_cover_the_work_once(problem, terms_per_step):
    plan = plan_product(problem, H100)
    shapes = [each.arguments.shape for each in plan.launches if hasattr(each.arguments, "ring")]
    results = [
        shape.m
        * shape.n
        * math.prod(axis.size.value for axis in shape.axes[: shape.axis_count] if not axis.k)
        for shape in shapes
    ]
    work = sum(count * shape.k for count, shape in zip(results, shapes, strict=True))
    assert len(shapes) > 1
    assert plan.workspace <= 2 << 30
    assert work * terms_per_step == problem.m * problem.n * problem.k * problem.batch_size


@pytest.mark.parametrize(
    ("dtype", "side", "batch", "expected"),
    [
        ("float32", 5, 1_000_000, ["stacks_float32"]),
        ("float32", 128, 1000, ["wgmma_pieces_128x128"]),
        ("float16", 1024, 64, ["copy_halves_float16", "wgmma_float16_wide_nt"]),
    ],
)
def test_each_launch_serves_a_whole_table(dtype, side, batch, expected):
    problem = product(dtype, side, side, side)
    tabled = {name: getattr(problem, name)._replace(tabled=True) for name in "abc"}
    assert names(problem._replace(batch=(Axis(batch, (8, 8, 8)),), **tabled)) == expected
