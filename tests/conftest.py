"""Options and fixtures for the whole suite. The helpers are in support/."""

import os
import sys
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

import simulator
import tilewise
from simulator.arrays import lend_operators
from support.targets import TARGETS, as_parameters
from tilewise.core.system import SYSTEM

# JAX shares the GPU with other frameworks and workers. Two CPU devices let tests shard arrays.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

os.environ["TILEWISE_IGNORE_TUNING"] = "1"  # Plans must not depend on who runs the tests.

# A `target` holds no state between examples, so they may share one.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Under --simulate, errors with these words skip a test.
_BEYOND_SIMULATION = {
    "out of patience": "too long to simulate",
    "Torch not compiled with CUDA": "the simulated GPU has no PyTorch",
    "no library to hand tilewise arrays to": "the simulated GPU has no vendor's library",
}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no usable GPU")
    parser.addoption(
        "--simulate",
        nargs="?",
        const="wgmma",
        choices=simulator.CARDS,
        help="run only the GPU's tests, on a simulated card",
    )
    parser.addoption("--multiprocessors", type=int, default=4, help="of the simulated card")
    parser.addoption("--schedule", type=int, default=0, help="seeds the order of simulated warps")
    parser.addoption(
        "--patience", type=float, help="skip a test once simulated kernels have taken these seconds"
    )


@cache
def _has_gpu():
    return len(tilewise.devices()) > 1


def _share_cores(workers):
    """Workers inherit this. Each keeps two threads, so that the threaded paths still run."""
    share = max(1, len(SYSTEM.allowed_cores()) // workers)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(share))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(2, share)))
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_configure(config):
    if workers := config.getoption("numprocesses", None):
        _share_cores(workers)
    if card := config.getoption("simulate"):
        simulator.start(card, config.getoption("multiprocessors"), config.getoption("schedule"))
        lend_operators()
    if config.getoption("require_gpu") and not _has_gpu():
        raise pytest.UsageError("--require-gpu: tilewise.devices() lists no GPU")


def _is_wanted(item):
    has = item.get_closest_marker
    if has("slow") and not item.config.getoption("slow"):
        return False
    return not simulator.card or bool(has("gpu") and not has("real_gpu"))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item)])
    items[:] = filter(_is_wanted, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("only on Linux")
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if simulator.card and (seconds := item.config.getoption("patience")):
        simulator.set_patience(seconds)
    try:
        return (yield)
    except Exception as error:
        for words, reason in _BEYOND_SIMULATION.items():
            if simulator.card and words in str(error):
                pytest.skip(reason)
        raise


@pytest.fixture(params=as_parameters(TARGETS))
def target(request):
    """Each framework, device and family of kernels. Narrow it with `on` or `pairwise`."""
    with request.param.selected() as selected:
        yield selected


@pytest.fixture
def set_threads():
    """`tilewise.set_num_threads`, undone after the test."""
    before = tilewise.get_num_threads()
    yield tilewise.set_num_threads
    tilewise.set_num_threads(before)
