"""`tilewise config`."""

from typing import Annotated

import typer

from tilewise.blas.files import HEADERS, LIBRARIES
from tilewise.cli.arguments import refusals
from tilewise.core.system import require_linux


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="The flags for compiling.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="The flags for linking.")] = False,
) -> None:
    """Print the flags that a C or C++ program needs for libtilewise; by default, all."""
    with refusals():
        require_linux("libtilewise and the cuBLAS hook")
    flags = []
    if cflags or not libs:
        flags += [f"-I{HEADERS}"]
    if libs or not cflags:
        # nvcc takes -Xlinker too, but not -Wl.
        flags += [f"-L{LIBRARIES}", "-Xlinker", f"-rpath={LIBRARIES}", "-ltilewise"]
    typer.echo(" ".join(flags))
