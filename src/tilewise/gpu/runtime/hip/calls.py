"""Calls HIP's functions by name. Failures become exceptions."""

import ctypes
from typing import Any

from tilewise.core.errors import DeviceError
from tilewise.gpu.runtime.hip import libraries

OUT_OF_MEMORY, NOT_READY = 2, 600


def attempt(name: str, *arguments: Any) -> int:
    """Return the status. Each integer travels as a whole word, which suits a narrower one too."""
    hip = libraries.hip()
    status: int = getattr(hip, name)(
        *(ctypes.c_void_p(each) if isinstance(each, int) else each for each in arguments)
    )
    if status:
        hip.hipGetLastError()  # Or a framework would take the failure for one of its own.
    return status


def check(status: int, action: str) -> None:
    if status == OUT_OF_MEMORY:
        raise MemoryError(f"the GPU ran out of memory while {action}")
    if status:
        name_of = libraries.hip().hipGetErrorName
        name_of.restype = ctypes.c_char_p
        raise DeviceError(f"{name_of(status).decode()} while {action}")


def call(action: str, name: str, *arguments: Any) -> None:
    check(attempt(name, *arguments), action)


def ask(action: str, name: str, kind: Any, *arguments: Any) -> Any:
    """For a function that answers in its first parameter, which points to a `kind`."""
    answer = kind()
    call(action, name, ctypes.byref(answer), *arguments)
    return getattr(answer, "value", answer)
