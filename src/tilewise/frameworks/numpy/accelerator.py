"""`accelerate("numpy")`: the open blocks, and their decision on each product that is offered."""

import warnings
from functools import partial
from threading import Lock, get_ident
from typing import Any, Self

from tilewise.core import _native_numpy as hooks
from tilewise.core.problem import Precision
from tilewise.core.view import HOST, device_name
from tilewise.frameworks.numpy.execution import Matmul, float_errors, multiply
from tilewise.frameworks.numpy.offload import gpu_pays
from tilewise.frameworks.numpy.products import ProductCall, read_call
from tilewise.frameworks.numpy.report import CallLog
from tilewise.ops.backends import parse_device
from tilewise.ops.defaults import resolve

Answer = tuple[Any, int] | None

# The open blocks, each with its thread. The block of `tilewise run` has no thread, and never ends.
_blocks: list[tuple[int | None, "Accelerator"]] = []
_changing = Lock()
_report: CallLog | None = None


class Accelerator:
    calls: int
    """The products that tilewise has run for this context."""

    def __init__(self, matmul: Matmul, precision: Precision | None, device: int) -> None:
        """`matmul` is the public one, whose repeated calls run no Python."""
        self.calls = 0
        precision = resolve(precision, None).precision
        self._matmul = partial(matmul, precision=precision)
        self._promises_bits = precision not in ("full", "fast")
        self._is_invariant = precision == "invariant"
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

    def decide(self, product: ProductCall, objection: str | None) -> tuple[Answer, str]:
        """The answer for the hooks, and the reason for the report."""
        if self._is_invariant and self._device != HOST and product.dtype.kind in "fc":
            # Each device has its own bits, so the size of a batch must not choose between them.
            return self._run(product, device_name(self._device)), "precision"
        why_not = "type" if product.dtype.char in "fdFD" else objection  # NumPy has a BLAS for it.
        if self._device != HOST and objection is not None:
            why_not = objection
        elif self._device != HOST:
            try:
                if gpu_pays(product, self._device):
                    name = device_name(self._device)
                    return self._run(product, name), f"faster on {name}"
                why_not = why_not and "not faster"
            except (RuntimeError, MemoryError) as error:  # As after a fork, or on a full card.
                message = f"tilewise runs a product on the CPU, as the GPU failed: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
                why_not = why_not and "failed"
        if why_not is None:
            return self._run(product, None), "faster"
        if self._promises_bits:
            return self._run(product, None), "precision"
        return None, why_not

    def _run(self, product: ProductCall, device: str | None) -> Answer:
        a, b, out, finish = product.arrange()
        multiply(self._matmul, a, b, out, device)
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


def replace_placeholder(matmul: Matmul) -> None:
    """Open the block of `tilewise run`, if it has left a placeholder in the hooks."""
    global _report
    with _changing:
        if environment := getattr(hooks.get_handler(), "environment", None):
            precision: Any = environment.get("TILEWISE_RUN_PRECISION") or "full"
            device = parse_device(environment.get("TILEWISE_RUN_DEVICE") or "cpu", ())
            _blocks.append((None, Accelerator(matmul, precision, device)))
            if folder := environment.get("TILEWISE_RUN_REPORT"):
                _report = CallLog(folder)
            _set_hooks()
