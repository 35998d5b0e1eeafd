"""`tilewise run`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from tilewise.blas.files import HOOK
from tilewise.cli.arguments import refusals
from tilewise.cli.child import run_as_child
from tilewise.cli.output import complain
from tilewise.core import STARTING_AFFINITY, platforms
from tilewise.ops import backends

if sys.platform == "linux":
    from tilewise.cli import supervisor

_STARTUP = Path(__file__).with_name("startup")
_PRECISIONS = "full", "fast", "invariant", "reproducible"  # A scaled product cannot be "exact".


def _add_path(environment: dict[str, str], name: str, path: Path, *, first: bool) -> None:
    if os.pathsep in str(path):
        mark = "colon" if os.pathsep == ":" else "semicolon"
        raise ValueError(f"{name} cannot hold {path}; install tilewise in a folder with no {mark}")
    entries = environment[name].split(os.pathsep) if environment.get(name) else []
    others = [each for each in entries if each != str(path)]
    environment[name] = os.pathsep.join([str(path), *others] if first else [*others, str(path)])


def _preload_hook(environment: dict[str, str]) -> None:
    if sys.platform != "linux":
        complain("the cuBLAS hook exists only on Linux; only NumPy's products are taken")
        return
    hook = HOOK
    if " " in str(hook):  # A space would end the name in LD_PRELOAD, but not in the search path.
        _add_path(environment, "LD_LIBRARY_PATH", hook.parent, first=False)
        hook = Path(hook.name)
    _add_path(environment, "LD_PRELOAD", hook, first=False)  # A sanitizer must stay the first.
    environment.setdefault("TILEWISE_PYTHON", sys.executable)


def _environment(precision: str | None, device: str | None) -> dict[str, str]:
    if sys.platform == "linux":
        environment = supervisor.starting_environment()
    else:
        environment = dict(os.environ)
    environment["TILEWISE_RUN_NUMPY"] = "1"
    if precision is not None:
        if precision not in _PRECISIONS:
            raise ValueError(f"precision must be one of {_PRECISIONS} for a run, not {precision!r}")
        environment["TILEWISE_RUN_PRECISION"] = precision
    if precision == "invariant":
        # Or PyTorch's `linear` would round twice if its batch has gaps, and else once.
        environment.setdefault("TORCH_LINEAR_FLATTEN_3D", "1")
    if device is not None:
        backends.backend(backends.parse_device(device, ()))  # Says why a GPU cannot be used.
        environment["TILEWISE_RUN_DEVICE"] = device
    _add_path(environment, "PYTHONPATH", _STARTUP, first=True)
    if platforms.current() is platforms.CUDA:
        _preload_hook(environment)
    else:
        typer.echo(
            "tilewise: the cuBLAS hook needs CUDA; only NumPy's products are taken", err=True
        )
    return environment


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")
    ],
    precision: Annotated[
        str | None,
        typer.Option(help="full (the default), fast, invariant or reproducible."),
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
    if sys.platform == "linux":
        os.sched_setaffinity(0, STARTING_AFFINITY)
        if report:
            command = [sys.executable, "-I", "-S", supervisor.__file__, *command]
        raise typer.Exit(supervisor.become(command, environment))
    else:
        raise typer.Exit(run_as_child(command, environment, report))
