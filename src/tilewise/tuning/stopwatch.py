"""Times plans on a GPU as the benchmarks do (bench/clocks.py), with no other array library."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

import tilewise
from tilewise.core import _native
from tilewise.core.dtypes import DType, Kind
from tilewise.core.errors import DeviceError
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.plan import Plan
from tilewise.core.problem import Role
from tilewise.core.sizes import round_up
from tilewise.core.system import SYSTEM
from tilewise.core.view import device_name
from tilewise.frameworks.device.array import DeviceArray
from tilewise.gpu import runtime
from tilewise.gpu.card import TIERS, Card
from tilewise.gpu.catalogue import PRODUCT_KERNELS
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import bare, plan_product
from tilewise.gpu.products.choice import Option
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.runtime import binaries
from tilewise.gpu.runtime.interface import Event
from tilewise.tuning.recording import method_name
from tilewise.tuning.shapes import MOST_BYTES, Shape

_STREAM = 0
_PATTERN_BYTES = 4 << 20
_LEAST_FLUSH_BYTES = 256 << 20
_FLUSHES = 2, 4, 16  # In each attempt.
_REPEATS = 3
_LONG = 500  # Microseconds. Noise matters little to a longer run.


def product_kernels(card: Card) -> list[Kernel]:
    """All that is measured is a bare product, so a kernel with a twin for that is not needed."""
    needless = {kernel for kernel, _ in bare.TWINS}
    runnable = TIERS[: TIERS.index(card.tier) + 1]
    return [each for each in PRODUCT_KERNELS if each.tier in runnable and each not in needless]


def load_kernels(wanted: Sequence[Kernel], card: Card) -> Iterator[object]:
    """On all cores. Yields once for each kernel."""
    with ThreadPoolExecutor(len(SYSTEM.allowed_cores())) as pool:
        yield from pool.map(lambda kernel: binaries.load([kernel], card), wanted)


def _random_values(dtype: DType) -> np.ndarray[Any, Any]:
    """Integers have up to two bytes, about as many as the model takes them to have."""
    source, count = np.random.default_rng(0), _PATTERN_BYTES // dtype.itemsize
    if dtype.kind is Kind.INTEGER:
        return source.integers(-(2**15), 2**15, count).astype(numpy_dtype(dtype))
    if dtype.kind is Kind.COMPLEX:
        return source.standard_normal(2 * count).view(complex).astype(numpy_dtype(dtype))
    return source.standard_normal(count).astype(numpy_dtype(dtype))


class Stopwatch:
    """It is also the Resources of the plans that it runs."""

    def __init__(self, card: Card, start: Event, end: Event) -> None:
        self._card, self._start, self._end = card, start, end
        device = device_name(card.index)
        self._operands = _native.Block(MOST_BYTES + 2 * _PATTERN_BYTES, card.index, _STREAM)
        self._result = _native.Block(MOST_BYTES, card.index, _STREAM)
        self._workspace = _native.Block(2 * MOST_BYTES, card.index, _STREAM)
        flushed = max(
            4 * runtime.driver().attribute(card.index, "L2_CACHE_SIZE"), _LEAST_FLUSH_BYTES
        )
        self._ballast = tilewise.to_device(np.zeros(flushed // 4, np.float32), device)
        self._total = tilewise.sum(self._ballast)
        self._patterns: dict[DType, DeviceArray] = {}

    def stream(self, device: int) -> int:
        return _STREAM

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        assert size <= 2 * MOST_BYTES  # No plan takes more than twice its operands.
        return self._workspace, self._workspace.address

    def _lay_out(self, whole: Subproblem) -> dict[Role, int]:
        """Fill `a`, and `b` behind it, with random values."""
        if (dtype := whole.a.dtype) not in self._patterns:
            values = _random_values(dtype).view(np.uint8)
            self._patterns[dtype] = tilewise.to_device(values, device_name(self._card.index))
        pattern = self._patterns[dtype].__cuda_array_interface__["data"][0]
        a = self._operands.address
        b = a + round_up(whole.a.size, 512)
        for address in range(a, b + whole.b.size, _PATTERN_BYTES):
            runtime.driver().copy_async(address, pattern, _PATTERN_BYTES, _STREAM)
        # Any bits will do for scales, as no value changes a kernel's time.
        return {
            Role.A: a,
            Role.B: b,
            Role.C: self._result.address,
            Role.A_SCALES: a,
            Role.B_SCALES: a,
        }

    def _once(self, plan: Plan, addresses: dict[Role, int]) -> float:
        """The host queues the launches during a flush of the L2 cache. If late, it tries again."""
        for flushes in _FLUSHES:
            for _ in range(flushes):
                tilewise.sum(self._ballast, out=self._total)
            self._start.set(_STREAM)
            plan.run(addresses, (), self)
            self._end.set(_STREAM)
            if not self._start.has_passed():
                break
        self._end.wait()
        return 1e6 * self._end.seconds_since(self._start)

    def _time(self, whole: Subproblem, option: Option, addresses: dict[Role, int]) -> float:
        plan = plan_product(whole.problem, self._card, lambda *_: option)
        first = self._once(plan, addresses)
        repeats = 1 if first > _LONG else _REPEATS
        return statistics.median([first, *(self._once(plan, addresses) for _ in range(1, repeats))])

    def times(self, shape: Shape, options: Sequence[Option]) -> list[float]:
        """In microseconds."""
        whole = Subproblem.whole(shape.problem())
        addresses = self._lay_out(whole)
        times = []
        for option in options:
            try:
                times.append(self._time(whole, option, addresses))
            except DeviceError as error:
                name = method_name(option.method, option.subproblem)
                raise DeviceError(
                    f"{error}, in {name} with k={option.part_k} on {shape}"
                ) from error
        return times


@contextmanager
def stopwatch(card: Card) -> Iterator[Stopwatch]:
    driver = runtime.driver()
    with (
        driver.current(card.index),
        closing(driver.create_event(timed=True)) as start,
        closing(driver.create_event(timed=True)) as end,
    ):
        yield Stopwatch(card, start, end)
