"""`accelerate`."""

from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any, Literal, Self

from tilewise.api.products import matmul
from tilewise.core.problem import Precision
from tilewise.ops import backends
from tilewise.ops.options import check_precision


def accelerate(
    *frameworks: Literal["torch", "numpy"], precision: Precision | None = None, device: Any = None
) -> AbstractContextManager[Any]:
    """Send the matrix products of the PyTorch or NumPy code in a `with` block through tilewise.

    Types, shapes, autocast and gradients stay the framework's, and it runs whatever tilewise does
    not take. The context's attribute `calls` counts the products that tilewise has run.

    Args:
        frameworks: "torch" (the default), "numpy", or both. Of NumPy's products, the large ones of
            integers, bools and float16 are taken, in every thread.
        precision: As for `matmul`; the backward pass inherits it. By default it is that of
            `defaults`, except that "full" becomes "fast" while PyTorch is set to allow TF32.
            "invariant", "reproducible" and "exact" take NumPy's products of every size and type.
        device: With "cuda" or "cuda:<index>", NumPy's large products of every type run there if
            that is faster, copies included.
    """
    for name in frameworks:
        if not isinstance(name, str) or name not in ("torch", "numpy"):
            raise ValueError(f"a framework must be 'torch' or 'numpy', not {name!r}")
    if precision is not None:
        check_precision(precision)
    if device is not None and "numpy" not in frameworks:
        raise ValueError("device is for 'numpy'; PyTorch's products run where their tensors are")
    contexts: list[Any] = []
    if "numpy" in frameworks:
        contexts.append(_for_numpy(precision, "cpu" if device is None else device))
    if "torch" in frameworks or not frameworks:
        contexts.append(_for_torch(precision))
    return _Together(contexts) if len(contexts) > 1 else contexts[0]


def numpy_accelerator() -> ModuleType:
    """Load the module, and let it take over from the start-up code of `tilewise run`."""
    from tilewise.frameworks.numpy import accelerator

    accelerator.replace_placeholder(matmul)
    return accelerator


def _for_numpy(precision: Precision | None, device: Any) -> Any:
    index = backends.parse_device(device, ())
    backends.backend(index)  # Says why a GPU cannot be used.
    return numpy_accelerator().Accelerator(matmul, precision, index)


def _for_torch(precision: Precision | None) -> Any:
    from tilewise.frameworks.torch.accelerator import Accelerator

    return Accelerator(precision)


class _Together:
    def __init__(self, contexts: list[Any]) -> None:
        self._contexts = contexts
        self._entered: list[ExitStack] = []

    @property
    def calls(self) -> int:
        return sum(context.calls for context in self._contexts)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for context in self._contexts:
                stack.enter_context(context)
            self._entered.append(stack.pop_all())
        return self

    def __exit__(self, *error: Any) -> None:
        self._entered.pop().__exit__(*error)
