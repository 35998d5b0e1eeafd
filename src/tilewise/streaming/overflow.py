"""Tells a result that overflowed from one that has its infinities and NaNs from an operand."""

import ctypes
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tilewise.core.box import Box
from tilewise.core.dtypes import REAL_TYPES, DType, Kind
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.plan import host_memory
from tilewise.core.view import Encoding
from tilewise.streaming.npy import ArrayFile
from tilewise.streaming.places import Store

_PIECE_SIZE = 1 << 18  # It stays in the cache.


def _non_finite(address: int, size: int, encoding: Encoding) -> set[str]:
    """Which of "inf" and "nan" occur in this memory."""
    dtype = numpy_dtype(REAL_TYPES.get(encoding.dtype, encoding.dtype))
    dtype = dtype.newbyteorder() if encoding.swapped else dtype
    memory: Any = (ctypes.c_char * size).from_address(address)
    # Both have every bit of the exponent set. `isfinite` is several times slower on float16.
    words = np.frombuffer(memory, f"{dtype.byteorder}u{dtype.itemsize}")
    exponent = np.array(np.inf, dtype).view(words.dtype)
    found, step = set(), _PIECE_SIZE // dtype.itemsize
    for start in range(0, len(words), step):
        if ((piece := words[start : start + step]) & exponent).max() == exponent:
            tests = {"inf": np.isinf, "nan": np.isnan}
            found |= {name for name, test in tests.items() if test(piece.view(dtype)).any()}
    return found


def _non_finite_in(file: ArrayFile) -> Iterator[str]:
    if file.layout.dtype.kind < Kind.FLOAT:
        return
    whole = Box(file.start, file.layout.span[1])
    _owner, address = host_memory(_PIECE_SIZE)
    for start in range(0, whole.size, _PIECE_SIZE):
        size = min(_PIECE_SIZE, whole.size - start)
        file.gather(whole, address, start, size)
        yield from _non_finite(address, size, file.layout.encoding)


class WatchedResult:
    """A Store that looks at a result on its way to another."""

    def __init__(self, store: Store, dtype: DType, excuses_nan: bool = False) -> None:
        self._store, self._dtype, self._excuses_nan = store, dtype, excuses_nan
        self.run_cost = store.run_cost
        self._found: set[str] = set()

    def gather(self, box: Box, dense: int, start: int, size: int) -> None:
        self._store.gather(box, dense, start, size)

    def scatter(self, box: Box, dense: int, start: int, size: int) -> None:
        if self._dtype.kind >= Kind.FLOAT:
            self._found |= _non_finite(dense, size, Encoding(self._dtype))
        self._store.scatter(box, dense, start, size)

    def overflowed(self, operands: Iterable[ArrayFile]) -> bool:
        """This reads the operands again, but only if the result is not finite.

        An operand's infinity can give both an infinity and a NaN. Its NaN gives only NaNs.
        """
        if not self._found or (self._excuses_nan and "inf" not in self._found):
            return False
        excuses = {"inf"} if "inf" in self._found else {"inf", "nan"}
        return not any(kind in excuses for file in operands for kind in _non_finite_in(file))
