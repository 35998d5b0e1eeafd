"""`tilewise bench`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, cast

import typer

import tilewise
from tilewise.api.devices import Device
from tilewise.api.vendor import VENDOR
from tilewise.bench import chart
from tilewise.bench.cases import Row
from tilewise.bench.codes import json_name
from tilewise.bench.load import LoadMeter
from tilewise.bench.quick import DEFAULT_SIZES, QuickBench
from tilewise.bench.results import Report
from tilewise.bench.runner import Runner
from tilewise.bench.suite import CPU_ROWS, GPU_ROWS, rows_for
from tilewise.cli.arguments import DevicesOption, JsonOption, choose_devices, refusals
from tilewise.cli.display import Display
from tilewise.core import dtypes
from tilewise.core.problem import Precision
from tilewise.ops.options import check_precision
from tilewise.streaming.replacement import write_text

Agenda = list[tuple[Device, list[Row]]]


def _listed(values: Sequence[str] | None) -> list[str]:
    """An option may be repeated, or hold several values with commas between them."""
    return list(dict.fromkeys(part.strip() for value in values or () for part in value.split(",")))


def _request(
    sizes: Sequence[int], type_names: list[str], precision: str, kernels: list[str], host: bool
) -> QuickBench:
    if len(sizes) != 3 or min(sizes) < 1:
        raise ValueError(f"give three positive sizes N K M, not {' '.join(map(str, sizes))}")
    types = [dtypes.named(name) for name in type_names]
    if narrow := [dtype.name for dtype in types if dtype in dtypes.FLOAT8]:
        raise ValueError(f"--dtype takes no {narrow[0]}; the suite's row gpu-float8 times FP8")
    checked = check_precision(cast(Precision, precision))
    if host and VENDOR in kernels:
        raise ValueError(f"--kernel {VENDOR} cannot take NumPy arrays to a GPU, as --host does")
    return QuickBench(sizes, types, checked, kernels, host)


def _gpus(devices: list[Device], name: str | None) -> list[Device]:
    found = [device for device in devices if device.name != "cpu"]
    if name == "cpu":
        raise ValueError("--host times the way to a GPU and back, so it cannot run on the CPU")
    return found or choose_devices("cuda")  # With no GPU, this raises the reason.


def _quick_agenda(devices: list[Device], request: QuickBench) -> Agenda:
    agenda = [(device, request.rows(device.name)) for device in devices]
    found = {case.work.kernel for _, rows in agenda for row in rows for case in row.cases}
    for name in request.kernels:
        if name != "all" and name not in found:
            offers = (f"{d.name} has {', '.join(tilewise.kernels(device=d.name))}" for d in devices)
            raise ValueError(f"no device in use has the kernel {name}; {'; '.join(offers)}")
    return [(device, rows) for device, rows in agenda if rows]


def _suite_agenda(devices: list[Device], names: list[str]) -> Agenda:
    every = [row.name for row in (*GPU_ROWS, *CPU_ROWS)]
    known = {spelling.lower(): name for name in every for spelling in (name, json_name(name))}
    present = {row.name for device in devices for row in rows_for(device.name)}
    for name in names:
        if name.lower() not in known:
            raise ValueError(f"the suite has no row {name!r}; it has {', '.join(every)}")
        if (meant := known[name.lower()]) not in present:
            in_use = ", ".join(device.name for device in devices)
            raise ValueError(f"row {meant} does not run on the devices in use ({in_use})")
    wanted = {known[name.lower()] for name in names} or present
    agenda = [
        (device, [row for row in rows_for(device.name) if row.name in wanted]) for device in devices
    ]
    return [(device, rows) for device, rows in agenda if rows]


def _run(agenda: Agenda, rounds: int | None, display: Display, save: Path | None) -> Report:
    report, start = Report(), time.perf_counter()
    for device, rows in agenda:
        runner = Runner(device, rows, rounds)
        report.devices.append(runner.result)
        display.device(runner.result)
        with display.progress(sum(len(row.cases) for row in runner.rows)) as starting:
            meter = LoadMeter(device.processors)
            for row in runner.run(starting):
                if device.name == "cpu":
                    row.cores_taken, meter = meter.cores_taken(), LoadMeter(device.processors)
                report.seconds = time.perf_counter() - start
                try:  # Save the row even if showing it fails.
                    display.row(row)
                finally:
                    if save is not None:
                        write_text(save, report.to_json())
    if save is not None and not any(device.rows for device in report.devices):
        write_text(save, report.to_json())
    display.summary(report)
    return report


def bench(
    sizes: Annotated[
        list[int] | None,
        typer.Argument(metavar="[N K M]", help="Multiply N×K by K×M; by default 1024 512 2048."),
    ] = None,
    dtype: Annotated[
        list[str] | None, typer.Option(help="The operands' type; several as int8,float32.")
    ] = None,
    device: DevicesOption = None,
    precision: Annotated[
        str | None, typer.Option(help="full (the default), fast, invariant, reproducible or exact.")
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(help="Time these kernels, such as naive,shared:16; or all, for the ladder."),
    ] = None,
    host: Annotated[
        bool, typer.Option("--host", help="Send NumPy arrays to a GPU; time the transfers apart.")
    ] = False,
    suite: Annotated[bool, typer.Option("--suite", help="Run the suite, with its floors.")] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Run these rows of the suite, such as cpu-floats,gpu-float32."),
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Turns for each contestant; more are steadier.")
    ] = None,
    json: JsonOption = False,
    save: Annotated[
        Path | None, typer.Option(help="Keep the JSON in this file too, updated after each row.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the results in this .svg, .png or .pdf file.")
    ] = None,
) -> None:
    """Time products and sums beside NumPy, PyTorch and CuPy, and check every result."""
    with refusals():
        devices = choose_devices(device)
        if not (suite or only):
            request = _request(
                sizes or DEFAULT_SIZES, _listed(dtype), precision or "full", _listed(kernel), host
            )
            agenda = _quick_agenda(_gpus(devices, device) if host else devices, request)
        elif sizes or dtype or precision or kernel or host:
            raise ValueError("the suite has its own sizes, types and options; pick with --only")
        else:
            agenda = _suite_agenda(devices, _listed(only))
        if plot is not None:
            chart.check_target(plot)
        if save is not None and not save.is_file():  # An earlier run stays until there is a row.
            write_text(save, Report().to_json())
        elif save is not None:
            save.open("a").close()

        report = _run(agenda, rounds, Display(quiet=json), save)
        if json:
            typer.echo(report.to_json())
        if plot is not None:
            chart.draw(report, plot)
    if report.rows_with("WRONG", "FAILED"):
        raise typer.Exit(1)
