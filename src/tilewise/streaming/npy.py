"""A .npy file as a Store, whose addresses are positions in the file.

It is read and written with system calls. Through a memory map, a full disk or a file that shrinks
would end the process with a signal.
"""

import ctypes
import math
import os
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from numpy.lib import format as npy_format

from tilewise.core.box import Box
from tilewise.core.dtypes import BFLOAT16
from tilewise.core.numpy_types import encoding_of, numpy_dtype
from tilewise.core.system import SYSTEM
from tilewise.core.view import HOST, Layout
from tilewise.streaming import formats
from tilewise.streaming.replacement import naming, replacing, where_supported

# Version 3 differs from 2 only in allowing UTF-8, for the field names of structured types.
_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}
_MOST_AXES = 64  # As in NumPy.


@dataclass(eq=False)
class ArrayFile:
    path: Path
    descriptor: int
    start: int  # Of the first element.
    layout: Layout
    run_cost: int = 16 << 10

    def __post_init__(self) -> None:
        self._first_version = self._version()

    def _version(self) -> tuple[int, int]:
        with naming(self.path):
            status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        """A result must not mix a file's old contents with its new ones."""
        if self._version() != self._first_version:
            raise OSError(f"{self.path}: it was changed while in use")

    def gather(self, box: Box, dense: int, start: int, size: int) -> None:
        self._move(SYSTEM.read_at, box, dense, start, size)

    def scatter(self, box: Box, dense: int, start: int, size: int) -> None:
        self._move(SYSTEM.write_at, box, dense, start, size)

    def _move(self, call: Callable[..., int], box: Box, dense: int, start: int, size: int) -> None:
        memory = memoryview((ctypes.c_char * size).from_address(dense)).cast("B")
        with naming(self.path):
            for position, length in box.runs(start, size):
                left, memory = memory[:length], memory[length:]
                while left:
                    if not (moved := call(self.descriptor, left, position)):
                        raise OSError("it became shorter while in use")
                    left, position = left[moved:], position + moved


def _is_possible(shape: tuple[int, ...], itemsize: int) -> bool:
    """Whether NumPy can have such an array. Even an empty one needs strides that fit 64 bits."""
    if len(shape) > _MOST_AXES or any(type(size) is not int or size < 0 for size in shape):
        return False
    return math.prod(filter(None, shape)) * itemsize < 2**63


def _read_layout(path: Path, file: BinaryIO) -> Layout:
    if not (magic := file.read(npy_format.MAGIC_LEN)):
        raise ValueError("it is empty")
    if not magic.startswith(npy_format.MAGIC_PREFIX[: len(magic)]):
        raise ValueError(formats.how_to_convert(path, magic + file.read(formats.HEAD_SIZE)))
    if len(magic) < npy_format.MAGIC_LEN:
        raise ValueError("it is truncated in its header")
    if (version := (magic[-2], magic[-1])) not in _HEADER_READERS:
        raise ValueError("it has the unknown .npy version {}.{}".format(*version))
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of files from Python 2.
            shape, fortran_order, dtype = _HEADER_READERS[version](file)
    except OSError:
        raise
    except Exception as error:  # The header is Python source, so damage has many symptoms.
        raise ValueError("its header is truncated or damaged") from error
    if not _is_possible(shape, dtype.itemsize):
        raise ValueError(f"its header is damaged: the shape is {shape}")
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, not numbers")
    if dtype.kind == "V" and dtype.names is None:
        raise ValueError(
            "it holds untyped bytes, as NumPy saves bfloat16 and FP8; save it as float32"
        )

    encoding = encoding_of(dtype)
    turn = -1 if fortran_order else 1
    strides = Layout.dense(shape[::turn], encoding.dtype, HOST).strides[::turn]
    needed, present = (
        math.prod(shape) * dtype.itemsize,
        os.fstat(file.fileno()).st_size - file.tell(),
    )
    if present < needed:
        raise ValueError(f"it is truncated: it has {present:,} of {needed:,} bytes of data")
    return Layout(shape, strides, encoding, HOST, dtype.itemsize)


def _check_regular(mode: int) -> None:
    if stat.S_ISFIFO(mode):
        raise ValueError("it is a pipe, but panels are read out of order; save it to a file first")
    if not stat.S_ISREG(mode):
        raise ValueError("it is not a regular file")


@contextmanager
def reading(path: Path) -> Iterator[ArrayFile]:
    with naming(path):
        _check_regular(path.stat().st_mode)  # To open a pipe is to wait for its writer.
        file = path.open("rb")
    with file:
        with naming(path):
            layout = _read_layout(path, file)
        yield ArrayFile(path, file.fileno(), file.tell(), layout)


@contextmanager
def writing(path: Path, layout: Layout) -> Iterator[ArrayFile]:
    """For a row-major layout. The file appears when the block ends without an error."""
    if layout.dtype is BFLOAT16:
        raise TypeError(".npy files have no bfloat16; choose another --dtype")
    header = {"descr": numpy_dtype(layout.dtype).str, "fortran_order": False, "shape": layout.shape}
    with replacing(path) as descriptor:
        with naming(path):
            with open(descriptor, "wb", closefd=False) as file:
                npy_format.write_array_header_1_0(file, header)
                start = file.tell()
            end = start + layout.span[1]
            if end >= 2**63 or not _is_possible(layout.shape, layout.dtype.itemsize):
                raise ValueError(f"no file holds {layout.dtype} of shape {layout.shape}")
            with where_supported():  # So that a full disk shows before the work, and not after it.
                SYSTEM.reserve(descriptor, end)
        yield ArrayFile(path, descriptor, start, layout)
