"""Calls to the operating system. `interface` lists them, and each system has a module."""

import sys

from tilewise.core.system.interface import System

if sys.platform == "linux":
    from tilewise.core.system.linux import Linux as _This
elif sys.platform == "darwin":
    from tilewise.core.system.macos import MacOS as _This
else:
    from tilewise.core.system.windows import Windows as _This

SYSTEM: System = _This()


def require_linux(feature: str, error: type[Exception] = OSError) -> None:
    if sys.platform != "linux":
        raise error(f"tilewise has {feature} only on Linux, and not on {SYSTEM.name}")
