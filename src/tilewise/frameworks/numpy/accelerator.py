"""`accelerate("numpy")`: the open blocks, and their decision on each product that is offered."""

import warnings
from collections.abc import Mapping
from threading import Lock, get_ident
from typing import Any, Self, cast

from tilewise.core import _native_numpy as hooks
from tilewise.core.errors import DeviceError
from tilewise.core.problem import Precision
from tilewise.core.view import HOST, device_name
from tilewise.frameworks.numpy.execution import float_errors, multiply
from tilewise.frameworks.numpy.products import Product, read_call
from tilewise.frameworks.numpy.report import Report
from tilewise.ops.backends import parse_device
from tilewise.ops.defaults import resolve

Answer = tuple[Any, int] | None

# With the thread that opened each. That of `tilewise run` has none, and never ends.
_blocks: list[tuple[int | None, "Accelerator"]] = []
_changing = Lock()
_report: Report | None = None


class Accelerator:
    calls: int
    """The products that tilewise has run for this context."""

    def __init__(self, precision: Precision | None, device: int) -> None:
        self.calls = 0
        self._precision = resolve(precision, None).precision
        self._promises_bits = self._precision not in ("full", "fast")
        self._device = device

    def __enter__(self) -> Self:
        with _changing:
            _blocks.append((get_ident(), self))
            _set_hooks()
        return self

    def __exit__(self, *error: object) -> None:
        with _changing:
            # A generator may leave its block on another thread.
            own = [block for block in _blocks if block[1] is self]
            ended = next((block for block in own[::-1] if block[0] == get_ident()), own[-1])
            _blocks[:] = [block for block in _blocks if block is not ended]
            _set_hooks()

    @property
    def reach(self) -> int:
        if self._promises_bits:
            return hooks.ALL
        return hooks.LARGE_WITHOUT_BLAS if self._device == HOST else hooks.LARGE

    def decide(self, product: Product, objection: str | None) -> tuple[Answer, str]:
        """The answer for the hooks, and the reason for the report."""
        why_not = "BLAS type" if product.dtype.char in "fdFD" else objection
        if self._device != HOST and objection is not None:
            why_not = objection
        elif self._device != HOST:
            from tilewise.frameworks.numpy.offload import gpu_pays

            try:
                if gpu_pays(product, self._device):
                    name = device_name(self._device)
                    return self._run(product, name), f"faster on {name}"
                why_not = why_not and "copies cost more"
            except (DeviceError, MemoryError) as error:  # As after a fork, or on a full card.
                message = f"tilewise runs a product on the CPU, as the GPU failed: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
                why_not = why_not and "the GPU failed"
        if why_not is None:
            return self._run(product, None), "faster on cpu"
        if self._promises_bits:
            return self._run(product, None), self._precision
        return None, why_not

    def _run(self, product: Product, device: str | None) -> Answer:
        a, b, out, finish = product.arrange()
        multiply(a, b, out, self._precision, device)
        self.calls += 1
        errors = float_errors(a, b, out)
        return finish(), errors


def handle(
    name: str, objection: str | None, args: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> Answer:
    """A thread follows its own innermost block, or else the oldest one that is open."""
    blocks, thread, chosen = _blocks.copy(), get_ident(), None
    for owner, accelerator in blocks:
        if chosen is None or owner == thread:
            chosen = accelerator
    product = read_call(name, args, kwargs)
    if chosen is None or product is None:
        return None
    answer, why = chosen.decide(product, objection)
    if _report is not None:
        _report.add(name, product, answer is not None, why)
    return answer


def _set_hooks() -> None:
    if _blocks:
        reach = max(accelerator.reach for _, accelerator in _blocks)
        hooks.set_handler(handle, hooks.ALL if _report else reach)
    else:
        hooks.set_handler(None)


def _open_for_good(environment: Mapping[str, str]) -> None:
    global _report
    precision = cast(Precision, environment.get("TILEWISE_RUN_PRECISION") or "full")
    device = parse_device(environment.get("TILEWISE_RUN_DEVICE") or "cpu", ())
    _blocks.append((None, Accelerator(precision, device)))
    if folder := environment.get("TILEWISE_RUN_REPORT"):
        _report = Report(folder)
    _set_hooks()


# `tilewise run` leaves a placeholder in the hooks, which imports this module when it is needed.
if (_placeholder := hooks.get_handler()) is not None:
    _open_for_good(cast(Any, _placeholder).environment)
