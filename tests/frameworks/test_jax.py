"""JAX arrays, eagerly and under jit."""

import ctypes
from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.foreign import filled
from support.jax_arrays import JAX_CPU, JAX_CUDA, JAX_DEVICES, JAX_ELSEWHERE, JAX_JITTED, jax
from support.oracle import assert_product
from support.process import run_python
from support.streams import held
from support.sums import assert_reduction
from support.targets import on
from tilewise.frameworks.jax import execution
from tilewise.ops.call import Call

jnp = jax.numpy
A = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture
def runs(monkeypatch):
    """The Call of each run inside XLA."""
    seen, run = [], Call.run
    monkeypatch.setattr(Call, "run", lambda call, *rest: seen.append(call) or run(call, *rest))
    return seen


@on(*JAX_DEVICES)
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type(target, dtype):
    a, b = random_operands(5, 7, 3, dtype)
    assert target.check_matmul(a, b).dtype == tw.matmul(a, b).dtype
    assert_reduction(target.run(tw.norm, a), "norm", [a], None)
    assert_same_bits(tw.to_host(target.put(filled((3, 2), dtype))), filled((3, 2), dtype))


@on(*JAX_JITTED, *JAX_ELSEWHERE)
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 1, 4, 3), (5, 3, 2)),
        ((4, 3), (3,)),
        ((2, 0), (0, 3)),
        ((0, 3), (3, 2)),
    ],
    ids=str,
)
def test_shapes_of_products(target, a, b):
    target.check_matmul(random_array(a, "int8"), random_array(b, "int16"), dtype="int32")


@on(*JAX_JITTED)
@pytest.mark.parametrize(
    ("function", "shapes", "options"),
    [
        (tw.sum, [()], {"axis": 0}),
        (tw.sum, [(2, 0)], {"axis": 1}),
        (tw.sum, [(2, 3, 4)], {"axis": (2, 0), "keepdims": True}),
        (tw.sum, [(2, 3)], {"axis": ()}),
        (tw.norm, [(2, 3)], {"axis": 0, "squared": True, "dtype": jnp.float32}),
        (tw.vecdot, [(4, 1, 3), (2, 3)], {}),
        (tw.vecdot, [(3,), (3, 4)], {"axis": 0, "keepdims": True}),
        (tw.vecdot, [(5, 3, 4, 2), (4, 3, 2)], {"axis": (-1, 1)}),
        (tw.vecdot, [(2, 3), (2, 3)], {"axis": None}),
    ],
)
def test_reductions_agree_with_those_of_numpy_arrays(target, function, shapes, options):
    arrays = [random_array(shape, "int16", seed) for seed, shape in enumerate(shapes)]
    assert_same_bits(target.run(function, *arrays, **options), function(*arrays, **options))


@on(*JAX_JITTED)
def test_amid_other_work_in_a_loop(target):
    def power(a):
        return jax.lax.fori_loop(0, 5, lambda _, x: tw.matmul(x.T + 1, a) % 7, a)

    a = expected = random_array((33, 33), "int8").astype("int64")
    for _ in range(5):
        expected = (expected.T + 1) @ a % 7
    assert_same_bits(target.run(power, a), expected)


@on(*JAX_DEVICES)
def test_subnormals_count_though_xla_flushes_them(target):
    tiny = np.full((2, 3), 2.0**-140, "float32")
    assert_same_bits(target.run(tw.sum, tiny, 1), tiny.sum(1))
    assert_same_bits(target.run(tw.matmul, tiny, A.T), tiny @ A.T)


@on(*JAX_DEVICES)
def test_nothing_is_copied(target, runs):
    a, b = map(target.put, random_operands(64, 64, 64, "float32"))
    result = tw.matmul(a, b).block_until_ready()
    ((_, _, operands, out, _, _),) = runs
    pointers = [array.unsafe_buffer_pointer() for array in (a, b, result)]
    assert [view.pointer for view in (*operands, out)] == pointers


@on(*JAX_DEVICES)
def test_another_layout(target):
    from jax.experimental.layout import Format, Layout

    x = target.put(A)
    columns = jax.jit(lambda x: x + 0, out_shardings=Format(Layout((1, 0)), x.sharding))(x)
    assert columns.format.layout.major_to_minor == (1, 0)
    assert_same_bits(target.get(tw.sum(columns, 0)), A.sum(0))
    assert_same_bits(tw.to_host(columns), A)


@on(JAX_CPU)
def test_a_repeated_call_is_not_compiled_again(target, monkeypatch):
    x, plans, emit = target.put(np.ones((3, 11), "float32")), [], execution.buffer_callback
    monkeypatch.setattr(execution, "buffer_callback", lambda *a: plans.append(a) or emit(*a))
    assert [float(tw.sum(x + step)) for step in range(3)] == [33, 66, 99]
    assert len(plans) == 1


@on(*JAX_DEVICES)
def test_defaults_reach_a_call_and_a_trace(target):
    x = target.put(np.array([1e30, 1, -1e30, 1e-30], "float32"))
    tw.matmul(x, x)
    with tw.defaults(precision="exact"):
        assert tw.sum(x) == jax.jit(lambda x: tw.sum(x))(x) == 1
        assert tw.matmul(x, x / x) == 1
    assert tw.matmul(x, x) == np.inf


@on(*JAX_DEVICES)
def test_named_kernels(target, runs):
    a, b = random_operands(5, 7, 3, "float32")
    target.check_matmul(a, b, kernel="vendor")
    target.check_matmul(a > 0, b > 1, kernel="vendor")
    assert_same_bits(target.run(tw.vecdot, A, A, kernel="vendor"), np.vecdot(A, A))
    assert runs == []
    target.check_matmul(a, b, kernel="naive")
    assert runs[0].planned()[0].kernel == "naive"
    with pytest.raises(ValueError, match="kernel='blocks' is not among"):
        target.run(tw.matmul, a, b, kernel="blocks")


@on(*JAX_DEVICES)
def test_explain(target):
    texts, x = [], target.put(A)
    with jax.default_device(target.home):
        jax.jit(lambda x: texts.append(tw.explain(tw.matmul, x, x.T)))(x)
    device = "cuda:0" if target.on_gpu else "cpu"
    assert texts[0].startswith(
        f"matmul: float32 (2, 3), float32 (3, 2) → float32 (2, 2) on {device}"
    )
    assert texts[0] == tw.explain(tw.matmul, x, x.T)


def each_way(function):
    """Eagerly, under jit, and in explain."""
    return function, jax.jit(function), partial(tw.explain, function)


@pytest.mark.parametrize(
    ("function", "dtype", "result"),
    [(tw.sum, "int8", "int64"), (tw.sum, "uint8", "uint64"), (tw.norm, "int32", "float64")],
)
def test_without_x64_a_wide_result_is_refused(function, dtype, result):
    x = jnp.full(4, 100, dtype)
    for call in each_way(function):
        with pytest.raises(TypeError, match=f"result is {result}.*dtype=.*jax_enable_x64"):
            call(x)
    assert float(function(x, dtype="float32")) == function(np.asarray(x))
    with jax.enable_x64(True):
        assert function(x).dtype == result
    with pytest.raises(TypeError, match="result is complex128"):
        tw.sum(x, dtype=complex)


def test_without_x64_a_wide_operand_is_refused():
    with jax.enable_x64(True):
        x = jnp.array([2**40])
    with pytest.raises(TypeError, match="narrow this int64"):
        tw.sum(x, dtype="float32")


def test_a_weak_type_counts_as_the_type_that_holds_it():
    weak = jnp.full(3, 2.0)
    result = tw.vecdot(weak, jnp.ones(3, "bfloat16"))
    assert (weak.weak_type, result.weak_type) == (True, False)
    assert_same_bits(result, np.float32(6))
    assert jax.jit(tw.norm)(-3.0) == 3


def test_nothing_is_written():
    x = jnp.eye(2)
    for prefix in ([], [tw.explain]):
        for role, call in {
            "out": [partial(lambda f, *a: f(*a, out=x)), *prefix, tw.matmul, x, x],
            "c": [partial(lambda f, *a: f(*a, beta=1)), *prefix, tw.gemm, x, x, x],
            "y": [*prefix, tw.axpy, 1, x, x],
        }.items():
            with pytest.raises(ValueError, match=f"{role} is read-only: JAX arrays"):
                call[0](*call[1:])
    assert_same_bits(x, np.eye(2, dtype="float32"))


def test_refusals():
    from jax.experimental.sparse import BCOO

    x = jnp.asarray(A)
    for call in each_way(tw.matmul):
        with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\).*inner sizes"):
            call(x, x)
    for operand, words in [
        (x.astype("float8_e4m3fnuz"), "float8_e4m3fnuz is not supported"),
        (jax.random.key(0), "PRNGKeyArray"),
        (BCOO.fromdense(x), "sparse"),
        (A, "JAX and NumPy"),
    ]:
        with pytest.raises(TypeError, match=words):
            tw.vecdot(x, operand)
    with pytest.raises(TypeError, match="JAX and NumPy"):
        tw.sum(x, 0, out=np.zeros(3))
    with pytest.raises(TypeError, match=r"jax\.numpy\.asarray"):
        jax.grad(tw.vecdot)(x[0], A[0])
    with pytest.raises(TypeError, match="not Ref"):
        jax.jit(tw.sum)(jax.new_ref(x))
    with pytest.raises(TypeError, match="being traced"):
        jax.jit(tw.to_host)(x)
    with pytest.raises(tw.DeviceError):
        tw.sum(x, device="cuda:99")


@on(*JAX_DEVICES)
def test_a_donated_array_is_read_in_time_and_refused_afterwards(target):
    a = random_array((200, 200), "int32")
    x = target.put(a) + 0
    pending = tw.matmul(x, x)
    squared = jax.jit(lambda x: tw.matmul(x, x, dtype="int32"), donate_argnums=0)(x)
    for result in (pending, squared):
        assert_product(target.get(result), a, a)
    for function in (tw.sum, tw.to_host):
        with pytest.raises(ValueError, match="deleted or donated"):
            function(x)


@pytest.fixture
def two_devices():
    if len(jax.devices("cpu")) < 2:
        pytest.skip("JAX has one CPU device")
    return jax.devices("cpu")[:2]


def test_a_result_is_where_the_committed_operand_is(two_devices):
    first, second = (jax.device_put(A, device) for device in two_devices)
    result = tw.vecdot(jnp.asarray(A), second)
    assert (result.devices(), result.committed) == (second.devices(), True)
    assert not tw.sum(jnp.asarray(A)).committed
    with pytest.raises(ValueError, match="two devices"):
        tw.vecdot(first, second)
    assert_same_bits(tw.vecdot(first, second, device="cpu"), np.vecdot(A, A))


@pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
def test_sharded_arrays_are_refused_but_shard_map_works(two_devices, axis_type):
    types = (getattr(jax.sharding.AxisType, axis_type),)
    mesh = jax.make_mesh((2,), ("rows",), types, devices=two_devices)
    rows, whole = (jax.device_put(A, jax.NamedSharding(mesh, jax.P(at))) for at in ("rows", None))
    for call in (*each_way(tw.sum), tw.to_host):
        for array in (rows, whole):
            with pytest.raises(ValueError, match=r"sharded.*shard_map"):
                call(array)
    product = jax.shard_map(
        lambda a, b: tw.matmul(a, b.T),
        mesh=mesh,
        in_specs=(jax.P("rows"), jax.P()),
        out_specs=jax.P("rows"),
    )
    assert_same_bits(jax.jit(product)(rows, whole), A @ A.T)
    assert_same_bits(product(rows, whole), A @ A.T)
    with jax.set_mesh(mesh):
        gradient = jax.jit(jax.grad(lambda b: product(rows, b).sum()))(whole)
    assert_same_bits(gradient, np.ones((2, 2), "float32") @ A)


@pytest.mark.slow
@on(*JAX_DEVICES)
def test_a_program_may_end_while_work_is_pending(target):
    code = f"""
        import sys, jax, tilewise as tw
        x = jax.device_put(jax.numpy.ones((700, 700)), jax.devices({target.platform!r})[0])
        jax.config.update("jax_transfer_guard", "disallow")
        sys.unraisablehook = print
        for _ in range(12):
            x = tw.matmul(x @ x, x)
        del x
        print("queued")
    """
    assert run_python(code).strip() == "queued"


@on(JAX_CUDA)
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_work_queues_on_xlas_stream_with_its_memory(target, runs, monkeypatch, dtype):
    monkeypatch.delattr(execution._native, "Block")
    streams, stream = [], execution._Execution.stream
    monkeypatch.setattr(
        execution._Execution, "stream", lambda *a: streams.append(stream(*a)) or streams[-1]
    )
    a, b = random_operands(1025, 515, 1027, dtype)
    x, y, zeros = map(target.put, (a, b, np.zeros_like(a)))
    chain = jax.jit(lambda x, y: -tw.matmul(jnp.flip(x, 0), y))
    chain(zeros, y).block_until_ready()
    assert runs[0].planned()[1].workspace > 0

    class Stream:
        def synchronize(self):
            ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(ctypes.c_void_p(streams[0]))

    with held(Stream(), streams[0]):
        result = chain(x, y)
        assert not result.is_ready()
    assert_product(-target.get(result), a[::-1], b, matrix_units=True)


@on(JAX_CUDA)
def test_a_plan_that_needs_more_workspace_than_was_foreseen(target):
    from tilewise import gpu

    a, b = random_operands(1029, 515, 1027, "float16")
    gpu.cap_tier("portable")
    try:
        target.check_matmul(a, b)
    finally:
        gpu.cap_tier(None)
    target.check_matmul(a, b)


@on(JAX_CUDA)
def test_between_devices_and_to_and_from_tilewises_own_array(target):
    host, card = JAX_CPU.put(A), target.put(A)
    with pytest.raises(ValueError, match="two devices, cpu and cuda:0"):
        tw.vecdot(host, card)
    assert_same_bits(target.get(tw.vecdot(host, card, device="cuda")), np.vecdot(A, A))
    assert_same_bits(target.get(jnp.from_dlpack(tw.to_device(card + 1))), A + 1)
