"""What a card would get wrong only now and then, or hang on, the simulator always shows."""

import pytest

import simulator
from simulator.snippets import run
from tilewise import DeviceError

pytestmark = pytest.mark.gpu

POISON = 0xFFFFFFFF


@pytest.fixture(autouse=True)
def _simulated_hopper():
    if simulator.card != simulator.CARDS["wgmma"]:
        pytest.skip("no simulated Hopper")


BULK_COPY = """
    const u32 barrier = shared_address(shared), target = barrier + 16;
    init_barrier(barrier, 1);
    arrive_expecting(barrier, {expected});
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], 16, [%2];" ::"r"(target), "l"(in), "r"(barrier));
"""

WGMMA = """
    float d[8] = {{}};
    for (u32 i = t; i < 4096; i += 128) ((u32*)shared)[i] = 0x3c003c00;
    {fence}
    __syncthreads();
    const u64 ones = SharedOperand<false>{{shared_address(shared)}}.slice(0);
    begin_wgmma(), wgmma<16, Half, Half>(d, ones, ones, true), commit_wgmma();
    out[0] = d[0];
    wait_for_wgmma<0>();
    out[1] = d[0];
"""


@pytest.mark.parametrize(
    ("start", "wait"),
    [
        (
            "copy_chunk(shared_address(shared) + 16, (char*)in), commit_copies();",
            "wait_for_copies<0>()",
        ),
        (BULK_COPY.format(expected=16), "wait_barrier(barrier, 0)"),
    ],
    ids=["cp.async", "bulk"],
)
def test_a_copy_arrives_only_when_it_is_waited_for(start, wait):
    body = f"u32& word = ((u32*)shared)[4] = 0; {start} out[0] = word; {wait}; out[1] = word;"
    assert run(body, [7] * 4, count=2, threads=1).tolist() == [POISON, 7]


def test_so_do_the_sums_of_wgmma():
    sums = run(WGMMA.format(fence="publish_to_copy_engine();"), count=2, threads=128)
    assert sums.tolist() == [0, 16]


def test_wgmma_sees_no_stores_without_a_fence():
    body = WGMMA.format(fence="") + "out[1] = d[0] != d[0];"
    assert run(body, count=2, threads=128)[1]


def test_fresh_shared_memory_is_poison():
    body = "__shared__ u32 own; if (in[0]) own = 0; out[0] = own, out[1] = *(u32*)shared;"
    assert run(body, count=2).tolist() == [POISON] * 2


def test_blocks_that_wait_for_each_other_keep_their_shared_memory():
    body = """
        __shared__ u32 own;
        own = 10 + blockIdx.x;
        atomicAdd(out + 3, 1);
        while (atomicCAS(out + 3, 3, 3) != 3) {}
        out[blockIdx.x] = own;"""
    assert run(body, count=4, threads=1, blocks=3).tolist() == [10, 11, 12, 3]


@pytest.mark.parametrize(
    ("body", "threads", "complaint"),
    [
        ("*(Quad*)out = *(const Quad*)(in + 1);", 1, "misaligned: it must be a multiple of 16"),
        ("out[0] = in[64];", 1, "outside any allocation"),
        ("copy_chunk(shared_address(shared), (char*)(in + 4));", 1, "outside any allocation"),
        ("load_quad<false>(shared_address(shared) + 16384);", 32, "outside shared memory"),
        ("if (t) load_quad<false>(shared_address(shared));", 32, "needs all 32 lanes"),
        ("t ? __syncwarp() : __syncthreads();", 32, "threads 1 to 31 wait for the lanes"),
        ("while (!atomicCAS(out, 1, 1)) {}", 1, "wait for a change of the flag"),
        (BULK_COPY.format(expected=48) + "wait_barrier(barrier, 0);", 1, "arrivals, and 32 bytes"),
        ('asm("brev.b32 %0, %0;" : "+r"(out[0]));', 1, "the instruction is not simulated"),
        ('asm("add.sat.s32 %0, %0, 1;" : "+r"(out[0]));', 1, ".sat is not simulated"),
    ],
    ids=range(10),
)
def test_faults_are_named(body, threads, complaint):
    with pytest.raises(DeviceError, match=complaint):
        run(body, [0] * 4, count=4, threads=threads)
