"""Runs code in a fresh interpreter whose CUDA driver is stand_in_driver.cpp, so it needs no GPU.

That code has `np`, `tw`, and the functions below `connect`.
"""

import ctypes
import json
import shutil
import subprocess
import sys
import tempfile
import textwrap
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.process import run_python
from tilewise.core import dtypes
from tilewise.core.view import Layout, View
from tilewise.frameworks.device.array import DeviceArray
from tilewise.gpu.arguments import layout_of
from tilewise.gpu.products import stream_k
from tilewise.gpu.runtime import binaries

_PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import numpy as np, tilewise as tw
from support.stand_in import CONTEXTS, calls, connect, driver, launches, phantom
connect()
"""

CONTEXTS = 0x100, 0x101


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_name("stand_in_driver.cpp")
    options = "-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"
    subprocess.run(["c++", *options, source, "-o", f"{folder.name}/libcuda.so.1"], check=True)
    return folder


def run_on_stand_in(code, **environment):
    """Return what the code prints. It must succeed."""
    if sys.platform != "linux":
        pytest.skip("only on Linux")
    pytest.importorskip("cuda.bindings")
    if not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    return run_python(
        _PRELUDE + textwrap.dedent(code), LD_LIBRARY_PATH=_folder().name, **environment
    )


def connect():
    """No kernel is compiled, as none runs. Plans are the same in every process."""
    stream_k._TOKEN = 1
    binaries.binary_for = lambda kernel, _: b"%d\0" % ctypes.sizeof(layout_of(kernel.arguments))


@cache
def driver():
    """`fail(call, status)` makes a call fail, after as many as `fail("successes", count)` allows.

    `capture(stream, blocking)` starts a capture.
    """
    library = ctypes.CDLL("libcuda.so.1")
    library.take_log.restype = ctypes.c_char_p
    capture = library.capture
    library.capture = lambda stream, blocking=False: capture(stream, blocking)
    return library


def calls(*names):
    """Those with these names, or all, since the last look at any."""
    found = (SimpleNamespace(**json.loads(line)) for line in driver().take_log().splitlines())
    return [each for each in found if each.call in names or not names]


def launches():
    """All that reached the driver for each."""
    return [(each.kernel, each.words, each.arguments) for each in calls("launch")]


def phantom(shape, dtype, address=1 << 50):
    """An array on the first card that takes no memory."""
    layout = Layout.dense(shape, dtypes.named(dtype), 0)._replace(
        alignment=min(address & -address, 16)
    )
    return DeviceArray(View(address, layout, None))
