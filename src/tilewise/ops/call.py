"""A call whose arrays an adapter has read, and its way into the executor.

The executor keeps the jobs of each Routine, and asks `_plan` only for a call that is like none
before it. A few jobs need Python each time they run: those that copy between devices, for one.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from tilewise import cpu
from tilewise.core import _native
from tilewise.core.caching import plan_cache, recent
from tilewise.core.overlap import may_overlap
from tilewise.core.plan import Encoded, NativePlan, Plan, Scalar, encode_job
from tilewise.core.problem import Role
from tilewise.core.view import Layout, View
from tilewise.ops import ladder
from tilewise.ops.framework import Framework
from tilewise.ops.job import Job, make_job
from tilewise.ops.operation import Operation, Procedure


@recent
def routine(operation: Operation, framework: Framework, device: str | None) -> _native.Routine:
    return _native.Routine(partial(_plan, operation, framework, device))


def _plan(
    operation: Operation,
    framework: Framework,
    device: str | None,
    threads: int,
    numbers: list[int],
    layouts: list[Any],
    refusals: int,
) -> Encoded:
    (out_overlaps,), (*operands, out) = numbers, layouts
    job = make_job(operation, framework, device, operands, out, bool(out_overlaps))
    needs_python = job.staged or job.in_panels or job.kernel in ladder.DELEGATES
    plan = None if needs_python else job.plan(threads)
    return encode_job(
        plan.after(refusals).encode() if isinstance(plan, NativePlan) else None,
        job.result.dtype,
        job.home,
        shape=job.result.shape,
        strides=job.permuted_strides,
        buffered=job.buffered,
        reads_result=operation.reads_result,
        writes_output=out is not None and not job.buffered,
        roles=operation.roles,
    )


@plan_cache
def _planned_in_python(
    operation: Operation,
    framework: Framework,
    device: str | None,
    threads: int,
    out: Layout | None,
    out_overlaps: bool,
    *operands: Layout,
) -> tuple[Job, Plan | Procedure]:
    job = make_job(operation, framework, device, operands, out, out_overlaps)
    return job, job.plan(threads)


class Call(NamedTuple):
    operation: Operation
    framework: Framework
    operands: Sequence[View]
    out: View | None = None
    device: object = None  # The caller's `device=`.
    scalars: Sequence[Scalar] = ()

    @property
    def _form(self) -> tuple[Operation, Framework, str | None]:
        return self.operation, self.framework, None if self.device is None else str(self.device)

    def planned(self) -> tuple[Job, Plan | Procedure]:
        """The plan that the executor would have, as objects. No kernel is compiled for it."""
        out, operands = self.out, self.operands
        overlaps = out is not None and any(may_overlap(out, operand) for operand in operands)
        layouts = (operand.layout for operand in operands)
        threads = cpu.get_num_threads()
        return _planned_in_python(*self._form, threads, out and out.layout, overlaps, *layouts)

    def check(self) -> None:
        """Raise now what `run` would refuse."""
        routine(*self._form).check(self.operands, self.out)

    def run(self, resources: Framework | None = None) -> Any:
        """Return the fresh result, or None if it went to `out`.

        Memory and the stream come from `resources`, or else from the call's framework.
        """
        framework, operands, out = resources or self.framework, self.operands, self.out
        instead = partial(self._run_in_python, framework)
        result = routine(*self._form).run(framework, operands, out, self.scalars, instead)
        if framework.borrows:
            return framework.give_back(result, operands, out)
        return framework.scalar(result) if out is None and not result.shape else result

    def _run_in_python(self, framework: Framework, result: Any, address: int) -> None:
        job, plan = self.planned()
        if isinstance(plan, Procedure):
            target = View(address, job.result._replace(device=job.home), result)
            return plan.run(framework, self.operands, target, self.scalars)
        operands = zip(self.operation.roles, self.operands, strict=True)
        addresses = {role: operand.pointer for role, operand in operands}
        plan.run({**addresses, Role.C: address}, self.scalars, framework)
