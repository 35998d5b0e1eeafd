"""How many threads a call may use. native/core/threads.cpp keeps the count."""

import operator
from functools import cache

from tilewise.core import _native
from tilewise.core.system import SYSTEM

_MOST_THREADS = 1024


def get_num_threads() -> int:
    """Return the number of threads that a call on the CPU may use.

    By default it is the least of the processors that this process may run on, its cgroup's quota,
    and OpenMP's limit, which `OMP_NUM_THREADS` and `threadpoolctl` set. On macOS and Windows,
    only `OMP_NUM_THREADS` limits it.
    """
    apply_quota()
    return _native.thread_count()


def set_num_threads(n: int) -> None:
    """Set the number of threads for calls on the CPU, from any Python thread.

    Other libraries are not affected. A later `threadpoolctl` limit still lowers it.
    """
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"the number of threads must be an integer, not {n!r}")
    if not 1 <= n <= _MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_MOST_THREADS}, not {n}")
    _native.set_thread_count(operator.index(n))


@cache
def apply_quota() -> None:
    """It must come before the count is first used, and takes too long for the import."""
    _native.set_processor_quota(min(SYSTEM.processor_quota(), 2**31 - 1))
