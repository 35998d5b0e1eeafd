"""The `tilewise` command. Each subcommand is one module and one line here."""

import sys
from collections.abc import Sequence

import typer

from tilewise.cli import files
from tilewise.cli.bench import bench
from tilewise.cli.check import check
from tilewise.cli.info import info

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(info)
app.command()(check)
app.command()(bench)
app.command()(files.matmul)
app.command()(files.sum)

# Typer exports no name for this class, and takes it from Click in some versions only.
(_UsageError,) = typer.BadParameter.__bases__


@app.callback()
def _tilewise() -> None:
    """Matrix products and reductions for every number type, on the CPU and on NVIDIA GPUs."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 1 for a wrong result or a failed call, 2 for bad arguments."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return int(app(list(arguments) or ["--help"], "tilewise", standalone_mode=False) or 0)
    except Exception as error:
        if not isinstance(error, _UsageError):
            raise
        print("tilewise:", *error.format_message().split(), file=sys.stderr)  # type: ignore[attr-defined]
        return 2
