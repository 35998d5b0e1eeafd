"""What the executor asks of the driver. That is a stand-in, so these need no GPU."""

import pytest

from support.stand_in import run_on_stand_in

PLAN = """
    import struct
    from collections.abc import Sequence
    from types import SimpleNamespace
    from typing import Annotated, NamedTuple
    from tilewise import gpu
    from tilewise.core.problem import Role
    from tilewise.gpu.arguments import *
    from tilewise.gpu.kernel import Kernel
    from tilewise.gpu.launch import Launch, LaunchPlan

    class Arguments(NamedTuple):
        map: TensorMap
        unused_map: TensorMap
        size: I32
        ratio: F32
        addresses: Annotated[Sequence[Address], 4]
        scalars: Scalars
        flag: bool

    workspace = Workspace()
    workspace.reserve(1)
    addresses = pointer(Role.A) - 24, 0, pointer(Role.C), workspace.reserve(1)
    described = TensorMap(pointer(Role.B) + 16, 2, (3, 4, 5), (32, 128), (64, 8, 1))
    arguments = Arguments(described, TensorMap(), -5, 0.25, addresses, True, True)
    resources = SimpleNamespace(stream=lambda _: 0x77, workspace=lambda *_: (None, 0x9000))

    def plan_on(tier):
        kernel = Kernel("k", "k.cuh", "k", Arguments, threads=32, tier=tier, shared_memory=64)
        return LaunchPlan(gpu.description(0), [Launch(kernel, 7, arguments)], workspace.size, list)

    def run(plan, a=0x1000, b=0x2000, c=0x3000, scalars=()):
        plan.run({Role.A: a, Role.B: b, Role.C: c}, scalars, resources)
"""


@pytest.mark.parametrize(
    ("tier", "tensor_map"),
    [
        ("wgmma", "1, 3, 4, 5, 32, 128, 64, 8, 1, 3, 0, 3"),
        ("mma", "2, 3, 4, 5, 32, 128, 64, 8, 1, 0, 0, 0"),
    ],
)
def test_each_call_completes_the_arguments_anew(tier, tensor_map):
    run_on_stand_in(f"""{PLAN}
    plan = plan_on({tier!r})
    both = struct.pack("=QQdd", 2**64 - 1, 0, 1.5, -2)
    for (a, b, c), scalars, packed in [
        ((0x1000, 0x2000, 0x3000), [2**64 - 1, 1.5 - 2j], both),
        ((0x4000, 0x5000, 0x6000), [], bytes(32)),
    ]:
        run(plan, a, b, c, scalars)
        *encoded, launch = calls("encode", "launch")
        assert [each.words for each in encoded] == [[0]] * ({tier!r} == "wgmma")  # It is aligned.
        assert launch.words == [7, 32, 64, 0x77]
        expected = struct.pack("=13Q", b + 16, {tensor_map}).ljust(256, b"\\0")
        expected += struct.pack("=if4Q", -5, 0.25, a - 24, 0, c, 0x9100) + packed + b"\\1"
        assert bytes.fromhex(launch.arguments) == expected.ljust(384, b"\\0")
    """)


@pytest.mark.parametrize("before", [0, 1, None], ids=["ours", "foreign", "none"])
def test_the_context_is_put_back_even_after_a_failure(before):
    printed = run_on_stand_in(f"""{PLAN}
    from contextlib import nullcontext
    from cuda.bindings import driver as cuda
    plan = plan_on("portable")
    driver().fail(b"launch", 719)
    with nullcontext() if {before} is None else gpu.runtime.driver().current({before}):
        context = int(cuda.cuCtxGetCurrent()[1])
        try:
            run(plan)
        except tw.DeviceError as error:
            print(error)
        assert int(cuda.cuCtxGetCurrent()[1]) == context
    assert [launch.context for launch in calls("launch")] == [CONTEXTS[0]]
    """)
    assert printed == "CUDA_ERROR_LAUNCH_FAILED while launching a kernel\n"


def test_all_calls_for_a_card_are_in_its_context():
    run_on_stand_in("""
    from types import SimpleNamespace
    x = tw.to_device([[1.0, 2.0], [3.0, 4.0]], "cuda:1")
    shared = SimpleNamespace(__dlpack__=x.__dlpack__)
    results = [tw.matmul(shared, x), tw.gemm(x, x, x.T, beta=1), tw.to_device(x), tw.sum(x)]
    results[0].__dlpack__(stream=0x100)
    assert {result.device for result in results} == {"cuda:1"}
    del results
    tw.release()
    seen = calls()
    assert {"launch", "free plain", "free"} <= {each.call for each in seen}
    assert {each.context for each in seen} == {CONTEXTS[1]}
    assert tw.gpu.runtime.driver().current_device() == 0
    """)


@pytest.mark.parametrize("allowed", [True, False])
def test_peers_are_opened_once_if_the_cards_allow(allowed):
    run_on_stand_in(f"""
    driver().fail(b"peers", not {allowed})
    x = tw.to_device([1, 2, 3], "cuda:0")
    copies = [tw.to_device(x, "cuda:1") for _ in range(2)]
    opened = [(each.call, each.words) for each in calls("open peer", "open pool")]
    assert opened == {allowed} * [
        ("open peer", [CONTEXTS[1]]), ("open pool", [0x901, 0]),
        ("open peer", [CONTEXTS[0]]), ("open pool", [0x900, 1]),
    ]
    assert [tw.to_host(copy).tolist() for copy in copies] == [[1, 2, 3]] * 2
    """)


def test_release_unloads_all_kernels_but_those_of_a_graph():
    run_on_stand_in("""
    from tilewise import blas
    x, handle = phantom((8, 8), "float32"), blas.create()
    tw.sum(x)
    ((plain, _, _),) = launches()
    blas.set_stream(handle, 0x70)
    driver().capture(0x70)
    blas.dgemm(handle, 0, 0, 8, 8, 8, 1, 1 << 50, 8, 1 << 50, 8, 0, 1 << 51, 8)
    tw.release()
    unloaded, trimmed = calls("unload", "trim")
    assert (unloaded.kernel, trimmed.call) == (plain, "trim")
    tw.sum(x)
    assert [each.call for each in calls("load", "launch")] == ["load", "launch"]
    """)


def test_a_grid_beyond_32_bits_is_refused_and_not_cut_short():
    printed = run_on_stand_in("""
    y = phantom((70_000, 70_000, 8, 247), "int16")
    try:
        tw.axpy(2, phantom((247,), "int16"), y)
    except OverflowError as error:
        print(error, len(launches()))
    """)
    assert printed == "the arrays are too large to plan for 0\n"
