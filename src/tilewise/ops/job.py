"""From an operation and the layouts of its arrays to a Job, and on to the Job's plan.

All of it is a pure function of its arguments, whose sizes may be Symbols (core/sizes.py).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilewise import cpu
from tilewise.core.dtypes import DType
from tilewise.core.overlap import overlaps_itself
from tilewise.core.plan import Backend, Nothing, Plan
from tilewise.core.problem import Role
from tilewise.core.view import HOST, Layout, device_name
from tilewise.ops import backends, ladder, staging
from tilewise.ops.contractions import Contract
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Operation, Procedure


class Job(NamedTuple):
    """A call that has passed its checks."""

    operation: Operation
    framework: Framework
    operands: Sequence[Layout]
    result: Layout  # As the plan writes it.
    home: int  # Where the result lives.
    device: int  # Where the work runs.
    buffered: bool  # The plan writes to a temporary, which is then copied to `out`.
    kernel: str | None  # The one that was named, if it applies.

    @property
    def homes(self) -> dict[Role, int]:
        operands = zip(self.operation.roles, self.operands, strict=True)
        return {**{role: layout.device for role, layout in operands}, Role.C: self.home}

    @property
    def permuted_strides(self) -> tuple[int, ...]:
        """Those of a fresh result, or none if it is sure to be row-major."""
        if not isinstance(self.operation, Contract) or 0 in self.result.shape:
            return ()
        subscripts = self.operation.subscripts(self.operands)
        return () if subscripts.order_in_memory == subscripts.output else self.result.strides

    @property
    def staged(self) -> bool:
        """Whether an array on another device must first be copied whole."""
        return not set(self.homes.values()) <= staging.within_reach(self.operation, self.device)

    @property
    def in_panels(self) -> bool:
        """Whether host arrays pass through a GPU."""
        return self.operation.streams and self.device != HOST and HOST in self.homes.values()

    def plan(self, threads: int) -> Plan | Procedure:
        if 0 in self.result.shape:
            return Nothing("the result is empty")
        if delegate := ladder.DELEGATES.get(self.kernel or ""):
            return delegate.express(self.operation, self.framework, self.operands, self.result)
        backend = backends.backend(self.device, threads)
        if self.kernel:
            backend = ladder.on_rung(backend, self.kernel)
        if self.in_panels:
            backend = _through_panels(backend, self.homes)
        if not self.staged:
            return self.operation.plan(self.operands, self.result, backend)
        arrived = [
            staging.layout_on(self.device, operand, self.operation) for operand in self.operands
        ]
        plan = self.operation.plan(arrived, self.result, backend)
        return staging.Staged(plan, self.operation, self.device)


def _through_panels(base: Backend, homes: dict[Role, int]) -> Backend:
    from tilewise.streaming.backend import PanelBackend
    from tilewise.streaming.places import HOST_MEMORY

    return PanelBackend(base, {role: HOST_MEMORY for role in homes if homes[role] == HOST})


def choose_devices(
    operands: Sequence[Layout], out: Layout | None, requested: object
) -> tuple[int, int]:
    """Where the result lives, and where the work runs."""
    homes = tuple(layout.device for layout in (*operands, out) if layout is not None)
    if requested is None:
        if len(set(homes)) > 1:
            names = " and ".join(map(device_name, dict.fromkeys(homes)))
            raise ValueError(f"the arrays are on two devices, {names}; move one, or pass device=")
        return homes[0], homes[0]
    device = backends.parse_device(requested, homes)
    if out is not None:
        return out.device, device
    return device if device in homes else homes[0], device


def make_job(
    operation: Operation,
    framework: Framework,
    requested_device: str | None,
    operands: Sequence[Layout],
    out: Layout | None = None,
    out_overlaps: bool = False,
) -> Job:
    shape, dtype = operation.check(operands, out, framework)
    if out is not None and overlaps_itself(out):
        raise ValueError(f"the output overlaps itself: elements of its {out.shape} share memory")
    home, device = choose_devices(operands, out, requested_device)
    arrays = *operands, *filter(None, [out])
    for each in dict.fromkeys([device, *(layout.device for layout in arrays)]):
        backends.backend(each, threads=1)  # Even a copy from a GPU needs the CUDA packages.
    kernel = ladder.settle(operation, ladder.Placement(device, framework, arrays, dtype)).kernel
    if out is None:
        _check_room(shape, dtype, home, device)

    in_place = home in staging.within_reach(operation, device)
    result = Layout.dense(shape, dtype, home if in_place else device)
    buffered = False
    if isinstance(operation, Contract) and 0 not in shape:
        result = operation.arranged(operands, result)
    if out is not None:
        travels_in_pieces = not in_place and out.steps != result.steps
        buffered = bool(
            out_overlaps or travels_in_pieces or not (out.encoding.plain and out.aligned)
        )
        if isinstance(operation, Contract) and 0 not in shape:
            buffered |= not operation.suits(operands, out)
        if in_place and not buffered:
            result = out
    return Job(operation, framework, operands, result, home, device, buffered, kernel)


class _Unaddressable(MemoryError, ValueError):
    """NumPy's own error for such a size is a ValueError."""


def _check_room(shape: tuple[int, ...], dtype: DType, home: int, device: int) -> None:
    # Linux may grant more memory than it has, and end the process once panels have filled it.
    in_panels = home == HOST != device
    if math.prod(shape) * dtype.itemsize > (cpu.description().memory if in_panels else 2**63 - 1):
        place = "the host" if home == HOST else device_name(home)
        error = MemoryError if in_panels else _Unaddressable
        raise error(f"{place} has no room for {dtype} of shape {shape}")
