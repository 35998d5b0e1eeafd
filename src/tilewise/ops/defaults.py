"""`defaults`, and how a call's own `precision` and `kernel` combine with it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar

from tilewise.core.problem import Precision
from tilewise.ops.ladder import check_kernel
from tilewise.ops.operation import Choice
from tilewise.ops.options import check_precision

CHOSEN = ContextVar("tilewise.defaults", default=Choice())  # noqa: B039

FOLLOWERS: list[Callable[[], AbstractContextManager[object]]] = []
"""Contexts that each `defaults` block enters, for frameworks that must be told of it."""


def resolve(precision: Precision | None, kernel: str | None) -> Choice:
    choice = CHOSEN.get()
    if precision is not None:
        choice = Choice(check_precision(precision), choice.kernel)
    if kernel is not None:
        choice = Choice(choice.precision, check_kernel(kernel), insists=True)
    return choice


@contextmanager
def defaults(*, kernel: str | None = None, precision: Precision | None = None) -> Iterator[None]:
    """Set `kernel` and `precision` for the calls in a `with` block that do not pass their own.

    The kernel applies to those operations and devices that have one of that name. Blocks nest, and
    each thread and asyncio task has its own.
    """
    with using(resolve(precision, kernel)._replace(insists=False)), ExitStack() as stack:
        for follower in FOLLOWERS:
            stack.enter_context(follower())
        yield


@contextmanager
def using(choice: Choice) -> Iterator[None]:
    """Put a choice that was made earlier in force, whatever the defaults are now."""
    token = CHOSEN.set(choice)
    try:
        yield
    finally:
        CHOSEN.reset(token)
