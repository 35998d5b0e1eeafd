"""`devices`, the thread count, and calls from threads and forked processes."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support.data import random_operands
from support.oracle import assert_product
from support.process import run_python
from support.targets import FRAMEWORKS, NUMPY_BY_ISA, TORCH_CPU, TORCH_CUDA, on


def test_the_cpu_comes_first():
    host, *cards = tw.devices()
    assert host.name == "cpu"
    assert host.model
    assert 2**28 < host.memory < 2**46
    if hasattr(os, "sysconf"):
        assert host.memory <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert all(card.name.startswith("cuda:") for card in cards)


def test_each_listed_device_multiplies():
    for device in tw.devices():
        assert tw.matmul([1, 2], [3, 4], device=device.name) == 11


@on(*NUMPY_BY_ISA)
def test_the_cpu_names_the_instruction_set_in_use(target):
    assert tw.devices()[0].tier == target.cap


@on(TORCH_CUDA)
def test_a_gpu_is_described_as_torch_sees_it(target):
    card, seen = tw.devices()[1], target.framework.module.cuda.get_device_properties(0)
    assert (card.name, card.model) == ("cuda:0", seen.name)
    assert card.processors == seen.multi_processor_count
    assert card.memory == pytest.approx(seen.total_memory, rel=0.02)


@pytest.mark.parametrize("count", [1, 2, np.int64(3), 17])
def test_any_thread_count_gives_the_product(set_threads, count):
    set_threads(count)
    assert tw.get_num_threads() == tw.devices()[0].processors == count
    for sizes in [(200, 150, 180), (1, 3000, 300), (2, 2, 2)]:
        a, b = random_operands(*sizes, "int32")
        assert_product(tw.matmul(a, b), a, b)


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (2**40, ValueError), (1.5, TypeError), ("2", TypeError)],
)
def test_a_bad_thread_count_is_refused(set_threads, count, error):
    before = tw.get_num_threads()
    with pytest.raises(error):
        set_threads(count)
    assert tw.get_num_threads() == before


@on(TORCH_CPU)
def test_the_thread_count_is_not_torchs(target, set_threads):
    torch = target.framework.module
    before = torch.get_num_threads()
    set_threads(before + 1)
    target.check_matmul(*random_operands(200, 200, 200, "float32"))
    assert torch.get_num_threads() == before


@on(*FRAMEWORKS)
def test_calls_from_several_threads_at_once(target):
    def multiply(seed):
        a, b = random_operands(136, 72, 200, ["float16", "int32"][seed % 2], seed=seed)
        return target.run(tw.matmul, a, b), a, b

    with ThreadPoolExecutor(4) as pool:
        for result, a, b in pool.map(multiply, range(16)):
            assert_product(result, a, b, matrix_units=target.on_gpu)


@pytest.mark.linux
def test_a_forked_pool_finishes_on_all_threads():
    printed = run_python("""
        import multiprocessing, os, numpy, tilewise

        def square(_):
            ones = numpy.ones((600, 600), "float32")
            assert (tilewise.matmul(ones, ones) == 600).all()
            return len(os.listdir("/proc/self/task"))

        tilewise.set_num_threads(3)
        square(None)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(min(pool.map_async(square, range(4)).get(timeout=60)))
        square(None)
    """)
    assert int(printed) >= 3
