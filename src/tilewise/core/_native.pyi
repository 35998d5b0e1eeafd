"""The extension: the executor, and the CPU's kernels. Its sources are in native/."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from tilewise.core.box import Box
from tilewise.core.dtypes import DType
from tilewise.core.plan import Addresses, Encoded, Resources, Scalar
from tilewise.core.view import View

_Number = TypeVar("_Number", bound=float)
_Choice = TypeVar("_Choice")

# The CPU

def available_isas() -> dict[str, int]:
    """The names, lowest first, with the numbers that a plan has for them."""

def product_kernels(isa: str, /) -> list[tuple[str, bool, int, int, int, int, int, int, int]]: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def can_start_threads(count: int, /) -> bool: ...
def set_processor_quota(processors: int, /) -> None: ...

# `dense` holds `size` bytes of the box, from byte `start` of its dense order.
def gather(box: Box, dense: int, start: int, size: int, threads: int, /) -> None: ...
def scatter(box: Box, dense: int, start: int, size: int, threads: int, /) -> None: ...

# A GPU

class LoadedKernel:
    def __init__(self, device: int, binary: bytes, name: str, shared_memory: int, /) -> None: ...
    def release(self) -> None:
        """It leaves the device once no plan holds it, unless a graph was captured with it."""

class Block:
    """Memory from the device's pool, for use on one stream. It is freed when it is dropped."""

    address: int

    def __init__(self, size: int, device: int, stream: int, /) -> None: ...
    def share(self) -> None:
        """Work on other streams may use it, so it must be freed after theirs too."""

    def free(self) -> None: ...

def use_hip(library_path: bytes) -> None: ...
def pool(device: int, /) -> int:
    """The driver's handle of it."""

def devices_with_memory() -> list[int]: ...
def free_retired_memory(device: int) -> None: ...

# Planning. To a type checker a Symbol is the int or float that it stands for.

class Symbol: ...

class Subroutine:
    def __init__(self, function: Callable[..., Any], /) -> None: ...

def minimum(*numbers: _Number) -> _Number: ...
def maximum(*numbers: _Number) -> _Number: ...
def ceil_div(size: int, step: int, /) -> int: ...
def gcd(*integers: int) -> int: ...
def where(condition: object, if_true: _Choice, if_false: _Choice, /) -> _Choice: ...

# Running

class Routine:
    """An operation with its options. The executor keeps its jobs.

    The planner takes the thread count, a list of numbers, and a list with an entry for each array:
    its Layout; or only the alignment, of an address; or None. Last comes the number of the call's
    plans that have found no room for their workspace. It returns an encoded job.
    """

    def __init__(self, planner: Callable[[int, list[int], list[Any], int], Encoded], /) -> None: ...
    def check(self, operands: Sequence[View], out: View | None, /) -> None: ...
    def run(
        self,
        framework: object,
        operands: Sequence[View],
        out: View | None,
        scalars: Sequence[Scalar],
        instead: Callable[[Any, int], None],
        /,
    ) -> Any:
        """Return the fresh result, or None.

        For a job with no plan, `instead` is given the array to fill and its address.
        """

class Runner:
    def __init__(self, plan: Encoded, /) -> None: ...
    def run(self, addresses: Addresses, scalars: Sequence[Scalar], resources: Resources, /) -> bool:
        """False if it leaves the work to a leaner plan."""

def run_blas(
    routine: Routine,
    stream: int,
    sizes: Sequence[int],
    addresses: tuple[int | None, ...],
    alpha: Scalar,
    beta: Scalar,
    /,
) -> None: ...
def record_lessons(planner: Callable[[int, list[int]], Encoded], numbers: list[int], /) -> bytes:
    """Run a planner for another process, and return its tape and its subroutines' new ones."""

def may_overlap(first: View, second: View, /) -> bool: ...
def forget_jobs() -> None: ...
def census() -> tuple[int, int, int]:
    """How many jobs and tapes the executor holds, and the bytes of the tapes."""

# Calls that bypass Python. Parameters are given by their positions.

class Function: ...
class Shortcut: ...

def read_quantized_natively(quantized: type, /) -> None: ...

class EinsumShortcut(Shortcut):
    def __init__(self, defaults: ContextVar[Any], way_for: Callable[..., object], /) -> None: ...

class TensordotShortcut(Shortcut):
    def __init__(self, plain: Shortcut, /) -> None: ...

class OperationShortcut(Shortcut):
    def __init__(
        self,
        operands: Iterable[int],
        optional: Iterable[int],
        out: int,
        is_in_place: bool,
        scalars: Iterable[int],
        options: Iterable[int],
        takes_quantized: bool,
        defaults: ContextVar[Any],
        routine_for: Callable[..., Routine | None],
        /,
    ) -> None: ...

class BlasShortcut(Shortcut):
    def __init__(
        self,
        handle_class: type,
        arguments: Iterable[int],
        sizes: Iterable[int],
        options: Iterable[int],
        routine_for: Callable[..., tuple[Routine, DType]],
        fail: Callable[[BaseException], object],
        /,
    ) -> None: ...

def define_function(
    function: Function,
    body: Callable[..., Any],
    shortcut: Shortcut,
    names: list[str],
    positional: int,
    defaults: dict[str, Any],
    /,
) -> None: ...
def read_numpy_natively(adapter: object, /) -> None: ...
def read_torch_natively(adapter: object, calls: object, /) -> None: ...
def read_device_arrays_natively(adapter: object, array_class: type, /) -> None: ...

# Arrays

def array_address(array: np.ndarray[Any, Any], /) -> int: ...
def describe_capsule(
    capsule: object, /
) -> tuple[int, tuple[int, int], tuple[int, int, int], tuple[int, ...], tuple[int, ...], int]:
    """DLPack's address, device, type, shape, strides in bytes (or none) and flags."""

def relabel_capsule(
    capsule: object, address: int, device_type: int, device: int, type_code: int, flags: int, /
) -> None: ...
