"""The `tilewise` command. Each subcommand is one module and one line here."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tilewise
from tilewise.cli import files
from tilewise.cli.bench import bench
from tilewise.cli.check import check
from tilewise.cli.config import config
from tilewise.cli.info import info
from tilewise.cli.output import OutputError, checked_output, complain
from tilewise.cli.run import run
from tilewise.cli.tune import tune

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command(context_settings={"allow_interspersed_args": False})(run)
app.command()(info)
app.command()(check)
app.command()(bench)
app.command()(tune)
app.command()(config)
app.command()(files.matmul)
app.command()(files.sum)
app.command()(files.mean)
app.command()(files.var)

# Typer exports no name for this class, and takes it from Click in some versions only.
(_UsageError,) = typer.BadParameter.__bases__


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"tilewise {tilewise.__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
)


@app.callback()
def _tilewise(version: Annotated[bool, _VERSION] = False) -> None:
    """Matrix products and reductions for every number type, on the CPU and on NVIDIA GPUs."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 1 for a wrong result or a failed call, 2 for a refusal."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with checked_output():
            return int(app(list(arguments) or ["--help"], "tilewise", standalone_mode=False) or 0)
    except OutputError as error:
        complain(error)
    except Exception as error:
        if not isinstance(error, _UsageError):
            raise
        complain(error.format_message())  # type: ignore[attr-defined]
    return 2
