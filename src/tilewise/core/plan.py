"""What a back end makes of a Problem. native/executor/plan.h has the other side."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from tilewise.core import _native
from tilewise.core.contraction import Contraction
from tilewise.core.conversion import Conversion
from tilewise.core.dtypes import DType
from tilewise.core.problem import Product, Reduction, Role, Update
from tilewise.core.view import Layout

Scalar = int | complex
"""An int in [0, 2⁶⁴) for an integer or bool accumulator. Otherwise a complex, whose parts the back
end rounds to the accumulator's precision."""

Addresses = dict[Role, int]

Encoded = tuple[Any, ...]
"""Numbers, types and loaded kernels, in nested tuples and lists, as the executor reads them."""


class Resources(Protocol):
    """Where a GPU plan gets its stream and its workspace."""

    def stream(self, device: int) -> int:
        """The handle of the current stream."""

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        """An owner and its address. The owner may be dropped once the work is on the stream."""


class Plan(ABC):
    workspace: int = 0
    """The bytes that it asks of its Resources."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines for `explain`: what runs, and why."""

    @abstractmethod
    def run(self, addresses: Addresses, scalars: Sequence[Scalar], resources: Resources) -> None:
        """Do the work, or put it on the stream. Safe to call from several threads at once."""


class PlanKind(IntEnum):
    NOTHING = 0
    PRODUCT = 1
    VECTOR = 2
    RUNG = 3
    REDUCTION = 4
    UPDATE = 5
    LAUNCHES = 6
    CHECKED_TABLES = 7
    CONVERSION = 8
    GROUPED = 9
    MODULAR = 10
    EXACT = 11
    WIDE_SUMS = 12


class NativePlan(Plan):
    """One that is plain data, which the executor runs."""

    leaner: Callable[[], "NativePlan"] | None = None
    """Makes the plan that runs if there is no room for this one's workspace."""

    @abstractmethod
    def encode(self) -> Encoded:
        """Its PlanKind comes first. A GPU's kernels are compiled and loaded now."""

    def after(self, refusals: int) -> "NativePlan":
        """The plan to try after this many plans have failed to allocate their workspace."""
        return self._next.after(refusals - 1) if refusals and self.leaner else self

    @cached_property
    def _next(self) -> "NativePlan":
        assert self.leaner
        return self.leaner()

    @cached_property
    def _runner(self) -> _native.Runner:
        return _native.Runner(self.encode())

    def run(self, addresses: Addresses, scalars: Sequence[Scalar], resources: Resources) -> None:
        if not self._runner.run(addresses, scalars, resources):
            self._next.run(addresses, scalars, resources)


class Nothing(NativePlan):
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def describe(self) -> list[str]:
        return [f"nothing runs: {self._reason}"]

    def encode(self) -> Encoded:
        return (PlanKind.NOTHING,)


class Backend(ABC):
    """Plans for one device. A back end may wrap another."""

    device: int
    carries_sums: bool = True
    """Whether its plans can store unrounded sums and resume from them."""

    @abstractmethod
    def plan_product(self, problem: Product) -> Plan: ...

    @abstractmethod
    def plan_reduction(self, problem: Reduction) -> Plan: ...

    @abstractmethod
    def plan_update(self, problem: Update) -> Plan: ...

    def plan_contraction(self, problem: Contraction) -> Plan:
        """Rungs need not have it, as `einsum` takes no `kernel=`."""
        raise NotImplementedError

    def plan_conversion(self, problem: Conversion) -> Plan:
        """Back ends that wrap another need not have it."""
        raise NotImplementedError


Base = TypeVar("Base", bound=Backend)


class Rung(Backend, Generic[Base]):
    """A back end that keeps to one rung of the ladder. What it does not override is its base's."""

    carries_sums = False

    def __init__(self, base: Base, name: str, tile_size: int | None) -> None:
        self.base, self.device, self.name, self.tile_size = base, base.device, name, tile_size

    def plan_product(self, problem: Product) -> Plan:
        return self.base.plan_product(problem)

    def plan_reduction(self, problem: Reduction) -> Plan:
        return self.base.plan_reduction(problem)

    def plan_update(self, problem: Update) -> Plan:
        return self.base.plan_update(problem)


def encode_job(
    plan: Encoded | None,
    dtype: DType,
    home: int,
    *,
    shape: Sequence[int] = (),
    buffered: bool = False,
    reads_result: bool = False,
    writes_output: bool = False,
    roles: Sequence[Role] = (),
    footprints: Sequence[Layout] = (),
    strides: Sequence[int] = (),
) -> Encoded:
    """native/executor/executor.h explains the fields."""
    touched = [(at.dtype, list(zip(at.shape, at.strides, strict=True))) for at in footprints]
    flags = buffered, reads_result, writes_output
    work = plan is not None and (True, plan)
    return list(shape), list(strides), dtype, home, flags, list(roles), touched, work


def host_memory(size: int) -> tuple[Any, int]:
    """An owner and its address."""
    owner = np.empty(size, np.uint8)
    return owner, _native.array_address(owner)
