"""Calls that a framework must record before they run: for gradients, tracing or a task graph."""

from types import ModuleType
from typing import Any


def integration_for(*arrays: Any) -> ModuleType | None:
    """The module that takes over a call on these arrays, or None if they can be read at once.

    It has a function of each public name, which takes all arguments by position.
    """
    return None
