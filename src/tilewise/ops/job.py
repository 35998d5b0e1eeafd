"""What every operation shares: from the caller's arrays to a cached Job, and on to the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tilewise import cpu, hardware
from tilewise.arrays.framework import Framework
from tilewise.arrays.overlap import may_overlap, overlaps_itself
from tilewise.arrays.view import HOST, Layout, View, device_name
from tilewise.caching import plan_cache
from tilewise.dtypes import DType
from tilewise.ops import ladder, staging
from tilewise.ops.problem import Backend, Plan, Scalar


class Operation(Protocol):
    """A function with its options. Hashable, as it is part of the key to the cache of jobs."""

    @property
    def reads_result(self) -> bool: ...

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        """Refuse what makes no sense. Return the result's shape and type."""

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan: ...


@dataclass(frozen=True, slots=True)
class Job:
    shape: tuple[int, ...]
    dtype: DType
    home: int  # Where the result lives.
    device: int  # Where the work runs.
    plan: Plan | None  # None for an empty result.
    reads_result: bool
    buffered: bool  # The plan writes to a temporary, which is then copied to `out`.
    staged: bool  # An array on another GPU must travel to the device.
    kernel: str | None  # The rung of the ladder that was named, if it applies.


Call = tuple[Job, Framework, Sequence[View], View | None, Sequence[Scalar]]
"""A job with its framework, operands, `out` and scalars: the arguments of `run`."""


def _choose_devices(
    operands: Sequence[Layout], out: Layout | None, requested: object
) -> tuple[int, int]:
    """Where the result lives, and where the work runs."""
    homes = tuple(layout.device for layout in (*operands, out) if layout is not None)
    if requested is None:
        if len(set(homes)) > 1:
            names = " and ".join(map(device_name, dict.fromkeys(homes)))
            raise ValueError(f"the arrays are on two devices, {names}; move one, or pass device=")
        return homes[0], homes[0]
    device = hardware.parse_device(requested, homes)
    if out is not None:
        return out.device, device
    return device if device in homes else homes[0], device


def _through_panels(device: int, homes: Sequence[int]) -> Backend:
    from tilewise.panels.driver import PanelBackend
    from tilewise.panels.places import HOST_MEMORY

    return PanelBackend(device, [HOST_MEMORY if home == HOST else None for home in homes])


@plan_cache
def _build(
    operation: Operation,
    framework: Framework,
    requested_device: object,
    out: Layout | None,
    out_overlaps: bool,
    *operands: Layout,
) -> Job:
    shape, dtype = operation.check(operands, out, framework)
    if out is not None and overlaps_itself(out):
        raise ValueError(f"the output overlaps itself (shape {out.shape}, strides {out.strides})")
    home, device = _choose_devices(operands, out, requested_device)
    backend = hardware.backend(device)
    arrays = *operands, *filter(None, [out])
    for layout in arrays:
        hardware.backend(layout.device)  # Even a copy from a GPU needs the CUDA packages.
    kernel = None
    if isinstance(operation, ladder.Chooser):
        operation = operation.settled(ladder.Site(device, framework, arrays, dtype))
        kernel = operation.choice.kernel

    # Host arrays reach a GPU in panels. Those on another GPU are copied whole.
    homes = [*(operand.device for operand in operands), home]
    if device != HOST and HOST in homes:
        backend = _through_panels(device, homes)
        # Linux may grant more memory than it has, and end the process once panels have filled it.
        size = math.prod(shape) * dtype.itemsize
        if out is None and home == HOST and size > cpu.description().memory:
            raise MemoryError(f"the host has no room for {dtype} of shape {shape}")
    in_place = home in (device, HOST)
    result = Layout.dense(shape, dtype, home if in_place else device)
    buffered = False
    if out is not None:
        travels_in_pieces = not in_place and out.steps != result.steps
        buffered = out_overlaps or travels_in_pieces or not (out.encoding.plain and out.aligned)
        if in_place and not buffered:
            result = out
    plan = None
    if 0 not in shape:
        arrived = [staging.layout_on(device, operand) for operand in operands]
        plan = operation.plan(arrived, result, backend)
    staged = not set(homes) <= {device, HOST}
    return Job(shape, dtype, home, device, plan, operation.reads_result, buffered, staged, kernel)


def find_job(
    operation: Operation,
    framework: Framework,
    operands: Sequence[View],
    out: View | None,
    device: object,
) -> Job:
    layouts = [operand.layout for operand in operands]
    if device is not None:
        device = str(device)
    if out is None:
        return _build(operation, framework, device, None, False, *layouts)
    overlaps = any(may_overlap(out, operand) for operand in operands)
    return _build(operation, framework, device, out.layout, overlaps, *layouts)


def run(
    job: Job,
    framework: Framework,
    operands: Sequence[View],
    out: View | None,
    scalars: Sequence[Scalar],
) -> Any:
    """Do the job. Return the fresh result, or None if it went to `out`."""
    if out is None or job.buffered:
        result, pointer = framework.empty(job.shape, job.dtype, job.home)
        if out is not None and job.reads_result:
            framework.copy(result, out.array)
    else:
        result, pointer = out.array, out.pointer
        framework.mark_written(result)

    if job.plan is None:
        pass
    elif job.staged:
        target = View(pointer, Layout.dense(job.shape, job.dtype, job.home), result)
        staging.run(job.plan, job.device, framework, operands, target, job.reads_result, scalars)
    elif job.kernel and hasattr(job.plan, "run_on"):  # A vendor's plan takes the arrays.
        job.plan.run_on(framework, operands, result, scalars)
    else:
        pointers = [operand.pointer for operand in operands]
        pointers.append(pointer)
        job.plan.run(pointers, scalars, framework)

    if out is not None and job.buffered:
        framework.copy(out.array, result)
    if framework.borrows:
        return framework.give_back(result, operands, out)
    if out is None:
        return result if job.shape else framework.scalar(result)
    return None
