"""Operations on .npy files of any size, in panels."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tilewise.core.dtypes import DType
from tilewise.core.problem import Role
from tilewise.core.view import HOST, Layout
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.ops import backends
from tilewise.ops.operation import Operation
from tilewise.ops.reductions import Reduce
from tilewise.streaming import npy
from tilewise.streaming.backend import PanelBackend
from tilewise.streaming.loop import Progress
from tilewise.streaming.overflow import WatchedResult
from tilewise.streaming.places import HOST_MEMORY, Store

MOST_ELEMENTS_IN_MEMORY = 10**6


class Source(NamedTuple):
    path: Path
    transposed: bool = False  # In its last two axes. A vector stays as it is.


class FileOutcome(NamedTuple):
    array: Any  # None if it went to a file.
    dtype: DType
    overflowed: bool


def _transposed(layout: Layout) -> Layout:
    shape, strides = (axes[:-2] + axes[-2:][::-1] for axes in (layout.shape, layout.strides))
    return layout._replace(shape=shape, strides=strides)


def apply(
    operation: Operation,
    sources: Sequence[Source],
    target: Path | None,
    device: str,
    progress: Progress,
) -> FileOutcome:
    """Write the result to `target`, whole or not at all. Without one, return it."""
    base = backends.backend(backends.parse_device(device, ()))
    # The operands close first: one may be the target, and Windows replaces no open file.
    with ExitStack() as output, ExitStack() as files:
        # A file that is named twice is one Store, so that its panels are read once.
        paths = dict.fromkeys(source.path for source in sources)
        opened = {path: files.enter_context(npy.reading(path)) for path in paths}
        operands = [opened[source.path] for source in sources]
        layouts = [
            _transposed(operand.layout) if source.transposed else operand.layout
            for source, operand in zip(sources, operands, strict=True)
        ]
        shape, dtype = operation.check(layouts, None, NUMPY)
        layout = Layout.dense(shape, dtype, HOST)

        store: Store
        if target is not None:
            result, store = None, output.enter_context(npy.writing(target, layout))
            pointer = store.start
        elif layout.span[1] <= MOST_ELEMENTS_IN_MEMORY * dtype.itemsize:
            (result, pointer), store = NUMPY.empty(shape, dtype, HOST), HOST_MEMORY
        else:
            raise ValueError(
                f"a result of shape {shape} is too large to print; name a file with -o"
            )

        # A statistic is NaN for want of terms, and never by overflow.
        is_statistic = isinstance(operation, Reduce) and operation.term.is_statistic
        watched = WatchedResult(store, dtype, excuses_nan=is_statistic)
        if 0 not in shape:
            by_role = dict(zip(operation.roles, operands, strict=True))
            backend = PanelBackend(base, {**by_role, Role.C: watched}, progress)
            starts = {role: operand.start for role, operand in by_role.items()}
            operation.plan(layouts, layout, backend).run({**starts, Role.C: pointer}, (), NUMPY)
        for operand in opened.values():
            operand.check_unchanged()
        return FileOutcome(result, dtype, watched.overflowed(opened.values()))
