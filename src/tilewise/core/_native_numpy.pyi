"""Hooks in NumPy's products. The sources are in native/python/numpy_hooks/."""

from collections.abc import Callable
from typing import Any, TypeAlias

Handler: TypeAlias = Callable[
    [str, str | None, tuple[Any, ...], dict[str, Any] | None], tuple[Any, int] | None
]
"""It takes the name of NumPy's function, the reason (if any) why NumPy would be as fast, and the
call's arguments and keywords. A ufunc passes three stacks of matrices, the last for the result,
which are valid only during the call.

It returns the result and its float errors, or None to leave the call to NumPy.
"""

# Which products the handler sees. Each reaches further than the one before.
LARGE_WITHOUT_BLAS: int
LARGE: int
ALL: int

# Float errors.
OVERFLOW: int
INVALID: int

def set_handler(handler: Handler | None, reach: int = ..., /) -> None:
    """None puts NumPy back as it was. There is one handler, however often this module is loaded."""

def get_handler() -> Handler | None: ...
def set_bypassed(is_bypassed: bool, /) -> bool:
    """Whether this thread's products are kept from the handler. Returns the earlier setting."""
