"""`tilewise matmul`, `sum`, `mean` and `var`."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import typer
from rich.console import Console

from tilewise.api import files
from tilewise.cli.arguments import refusals
from tilewise.cli.display import progress_bar
from tilewise.cli.output import complain
from tilewise.core import dtypes
from tilewise.core.dtypes import DType
from tilewise.core.problem import Precision
from tilewise.core.system import SYSTEM
from tilewise.ops.operation import Operation
from tilewise.ops.products import matmul_operation
from tilewise.ops.reductions import mean_operation, sum_operation, var_operation

_Source = Annotated[Path, typer.Argument(help="A .npy file, which may be larger than memory.")]
_Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:<index>.")]
_DType = Annotated[str | None, typer.Option(help="The result's type, such as int32.")]
_Precision = Annotated[str, typer.Option(help="full, fast, invariant, reproducible or exact.")]
_Axes = Annotated[
    list[str] | None, typer.Option(help="Repeated or with commas; by default all axes.")
]
_SkipNan = Annotated[
    bool, typer.Option("--skip-nan", help="Leave NaNs out of the sum and the count.")
]
_OUTPUT = typer.Option("--output", "-o", help="The .npy file to write, whole or not at all.")
_TRANSPOSE = "Swap the last two axes of {}, with no copy. Complex values are not conjugated."

_WIDER = {
    dtypes.FLOAT16: dtypes.FLOAT32,
    dtypes.BFLOAT16: dtypes.FLOAT64,
    dtypes.FLOAT32: dtypes.FLOAT64,
    dtypes.COMPLEX64: dtypes.COMPLEX128,
}
_COMPRESSED = ".gz", ".bz2", ".xz", ".zst", ".zip"
_SECONDS_PER_FRAME = 0.1


def matmul(
    a: _Source,
    b: _Source,
    output: Annotated[Path, _OUTPUT],
    device: _Device = "cpu",
    dtype: _DType = None,
    precision: _Precision = "full",
    modulus: Annotated[
        int | None, typer.Option(help="Reduce a product of integers modulo this, from 2 to 2⁶³.")
    ] = None,
    transpose_a: Annotated[
        bool, typer.Option("--transpose-a", help=_TRANSPOSE.format("A"))
    ] = False,
    transpose_b: Annotated[
        bool, typer.Option("--transpose-b", help=_TRANSPOSE.format("B"))
    ] = False,
) -> None:
    """Multiply two .npy files, or one by its own transpose."""
    with refusals():
        operation = matmul_operation(
            _known(dtype), cast(Precision, precision), None, modulus=modulus
        )
        sources = files.Source(a, transpose_a), files.Source(b, transpose_b)
        _apply(operation, sources, output, device)


def sum(
    x: _Source,
    axis: _Axes = None,
    output: Annotated[Path | None, _OUTPUT] = None,
    device: _Device = "cpu",
    dtype: _DType = None,
    precision: _Precision = "full",
) -> None:
    """Add up a .npy file, and print the result or write it."""
    _reduce(partial(sum_operation, kernel=None), x, axis, output, device, dtype, precision)


def mean(
    x: _Source,
    axis: _Axes = None,
    skip_nan: _SkipNan = False,
    output: Annotated[Path | None, _OUTPUT] = None,
    device: _Device = "cpu",
    dtype: _DType = None,
    precision: _Precision = "full",
) -> None:
    """Average a .npy file, and print the result or write it."""
    _reduce(partial(mean_operation, skip_nan), x, axis, output, device, dtype, precision)


def var(
    x: _Source,
    axis: _Axes = None,
    correction: Annotated[float, typer.Option(help="Divide by the count less this.")] = 0,
    skip_nan: _SkipNan = False,
    output: Annotated[Path | None, _OUTPUT] = None,
    device: _Device = "cpu",
    dtype: _DType = None,
    precision: _Precision = "full",
) -> None:
    """Take the variance of a .npy file, and print the result or write it."""
    operation_of = partial(var_operation, correction, skip_nan)
    _reduce(operation_of, x, axis, output, device, dtype, precision)


def _reduce(
    operation_of: Callable[..., Operation],
    x: Path,
    axis: list[str] | None,
    output: Path | None,
    device: str,
    dtype: str | None,
    precision: str,
) -> None:
    with refusals():
        operation = operation_of(_axes(axis), False, _known(dtype), precision)
        result = _apply(operation, [files.Source(x)], output, device)
    if result is not None:
        # Each number has the fewest digits that identify it.
        text = np.array2string(result, threshold=sys.maxsize, formatter={"all": str})
        typer.echo(text if result.ndim else str(result[()]))


def _known(dtype: str | None) -> str | None:
    return None if dtype is None else dtypes.named(dtype).name


def _axes(options: list[str] | None) -> tuple[int, ...] | None:
    if not options:
        return None
    try:
        return tuple(int(word) for option in options for word in option.split(","))
    except ValueError:
        raise ValueError(f"--axis takes integers, not {','.join(options)!r}") from None


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Unwind on the signals that ask for an end, so that the draft of the result is removed."""

    def end(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    asking = SYSTEM.ending_signals()
    taken = [number for number in asking if signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _panel_progress() -> Iterator[Callable[[int, int], None]]:
    drawn = 0.0
    with progress_bar(Console(stderr=True)) as bar:
        task = bar.add_task("Working", total=None)

        def show(done: int, count: int) -> None:
            nonlocal drawn
            bar.update(task, completed=done, total=count)
            if time.monotonic() > drawn + _SECONDS_PER_FRAME:
                bar.refresh()
                drawn = time.monotonic()

        yield show


def _overflow_warning(dtype: DType) -> str:
    remedy = "no --dtype is wider, so scale the input down"
    if dtype in _WIDER:
        remedy = f"choose a wider type, as with --dtype {_WIDER[dtype]}"
    return f"warning: the result overflowed {dtype}, and holds inf or nan; {remedy}"


def _names_another_format(path: Path) -> bool:
    suffixes = [suffix.lower() for suffix in path.suffixes]
    return bool(suffixes) and (".npy" not in suffixes or suffixes[-1] in _COMPRESSED)


def _apply(
    operation: Operation, sources: Sequence[files.Source], output: Path | None, device: str
) -> Any:
    if output is not None and _names_another_format(output):
        complain(
            f"warning: {output} gets the .npy format, despite its name; read it with numpy.load"
        )
    with _ending_cleanly(), _panel_progress() as show:
        outcome = files.apply(operation, sources, output, device, show)
    if outcome.overflowed:
        complain(_overflow_warning(outcome.dtype))
    return outcome.array
