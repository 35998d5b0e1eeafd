"""libtilewise and the hook: programs that are built on them, and their functions through ctypes."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support.blas_calls import address_of
from tilewise.blas.files import HOOK, LIBRARIES

LIBRARY = LIBRARIES / "libtilewise.so"
STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Werror"
CPU, CURRENT_GPU = -1, -2

_ADDRESSES = "a", "b", "c", "a_array", "b_array", "c_array", "alpha", "beta"
_ENUMS = "transa", "transb", "a_type", "b_type", "c_type", "compute_type", "algo"


def run(*command, **environment):
    """Return what it prints. It must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def flags(*options):
    return run(sys.executable, "-m", "tilewise", "config", *options).split()


def build(target, *arguments, compiler="cc"):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    run(compiler, *arguments, "-o", target)
    return target


def hooked(folder, precision=""):
    """The environment that turns the hook on."""
    return {
        "LD_PRELOAD": str(HOOK),
        "TILEWISE_RUN_REPORT": str(folder),
        "TILEWISE_RUN_PRECISION": precision,
    }


def report(folder):
    """The hook's lines, from all processes."""
    lines = (
        line for path in Path(folder).glob("*.jsonl") for line in path.read_text().splitlines()
    )
    return [SimpleNamespace(**json.loads(line)) for line in lines]


@cache
def library():
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.tilewiseGetLastError.restype = loaded.tilewiseGetStatusString.restype = ctypes.c_char_p
    return loaded


def c_arguments(arguments, scalar_type, size=ctypes.c_int64):
    """From those that `tilewise.blas` takes, by name. `size` is the type of m, ld and the like."""
    for name, value in arguments.items():
        if name in ("alpha", "beta") and np.isscalar(value):
            yield np.array(value, scalar_type).tobytes()
        elif name in _ADDRESSES:
            yield ctypes.c_void_p(value if isinstance(value, int | None) else address_of(value))
        elif name in _ENUMS:
            yield ctypes.c_int(value)
        else:
            yield ctypes.c_int64(value) if name.startswith("stride") else size(value)


class Handle:
    """One of libtilewise's."""

    def __init__(self, device):
        self._as_parameter_ = ctypes.c_void_p()
        status = library().tilewiseCreate(ctypes.byref(self._as_parameter_), device)
        assert status == 0, library().tilewiseGetLastError()

    def close(self):
        assert library().tilewiseDestroy(self) == 0

    def call(self, function, arguments, scalar_type="float32"):
        """Return the status. `function` has its name in Python."""
        name = "tilewise" + function.title().replace("_", "")
        return getattr(library(), name)(self, *c_arguments(arguments, scalar_type))

    def run(self, call, target):
        """As `Call.run`."""
        arguments, arrays = call.arguments(target)
        assert library().tilewiseSetPointerMode(self, len(call.on_device) // 2) == 0
        return self.call(call.function, arguments, call.types[2]), target.get(arrays[2][0])
