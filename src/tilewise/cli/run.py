"""`tilewise run`."""

import os
import sys
from pathlib import Path
from typing import Annotated, cast

import typer

from tilewise.cli import supervisor
from tilewise.cli.arguments import refusals
from tilewise.core import STARTING_AFFINITY
from tilewise.core.problem import Precision
from tilewise.ops import backends
from tilewise.ops.options import check_precision

_STARTUP = Path(__file__).with_name("startup")


def _add_path(environment: dict[str, str], name: str, path: Path) -> None:
    if ":" in str(path):
        raise ValueError(f"{name} cannot hold {path}; install tilewise in a folder with no colon")
    others = environment[name].split(":") if environment.get(name) else []
    environment[name] = ":".join([str(path), *(each for each in others if each != str(path))])


def _environment(precision: str | None, device: str | None) -> dict[str, str]:
    environment = supervisor.starting_environment()
    environment["TILEWISE_RUN_NUMPY"] = "1"
    if precision is not None:
        environment["TILEWISE_RUN_PRECISION"] = check_precision(cast(Precision, precision))
    if device is not None:
        backends.backend(backends.parse_device(device, ()))  # Says why a GPU cannot be used.
        environment["TILEWISE_RUN_DEVICE"] = device
    _add_path(environment, "PYTHONPATH", _STARTUP)
    return environment


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")
    ],
    precision: Annotated[
        str | None, typer.Option(help="full (the default), fast, reproducible or exact.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cuda or cuda:<index>, for NumPy's large products.")
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="End with the products taken and left, on stderr.")
    ] = False,
) -> None:
    """Run an unchanged program, and its children, with their matrix products made faster."""
    with refusals():
        environment = _environment(precision, device)
    os.sched_setaffinity(0, STARTING_AFFINITY)
    if report:
        command = [sys.executable, "-I", "-S", supervisor.__file__, *command]
    raise typer.Exit(supervisor.become(command, environment))
