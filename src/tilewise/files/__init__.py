"""Operations on .npy files of any size, in panels."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tilewise import hardware
from tilewise.arrays.numpy_adapter import FRAMEWORK as NUMPY
from tilewise.arrays.view import HOST, Layout
from tilewise.files import npy
from tilewise.ops.job import Operation
from tilewise.panels.driver import PanelBackend
from tilewise.panels.places import HOST_MEMORY, Store
from tilewise.panels.schedule import Progress

MOST_ELEMENTS_IN_MEMORY = 10**6


def apply(
    operation: Operation,
    sources: Sequence[Path],
    target: Path | None,
    device: str,
    progress: Progress,
) -> Any:
    """Write the result to `target`, whole or not at all. Without one, return it."""
    number = hardware.parse_device(device, ())
    hardware.backend(number)
    with ExitStack() as files:
        # A file that is named twice is one Store, so that its panels are read once.
        opened = {path: files.enter_context(npy.reading(path)) for path in dict.fromkeys(sources)}
        operands = [opened[path] for path in sources]
        layouts = [operand.layout for operand in operands]
        shape, dtype = operation.check(layouts, None, NUMPY)
        layout = Layout.dense(shape, dtype, HOST)

        store: Store
        if target is not None:
            result, store = None, files.enter_context(npy.writing(target, layout))
            pointer = store.start
        elif layout.span[1] <= MOST_ELEMENTS_IN_MEMORY * dtype.itemsize:
            (result, pointer), store = NUMPY.empty(shape, dtype, HOST), HOST_MEMORY
        else:
            raise ValueError(
                f"a result of shape {shape} is too large to print; name a file with -o"
            )

        if 0 not in shape:
            backend = PanelBackend(number, [*operands, store], progress)
            pointers = [*(operand.start for operand in operands), pointer]
            operation.plan(layouts, layout, backend).run(pointers, (), NUMPY)
    return result
