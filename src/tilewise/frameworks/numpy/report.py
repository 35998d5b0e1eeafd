"""This process's part of `tilewise run --report`: a line of JSON for each distinct call."""

import json
import os
from contextlib import suppress
from threading import Lock

from tilewise.core.system import SYSTEM
from tilewise.frameworks.numpy.products import ProductCall


class CallLog:
    """Each call updates its count in the file, since a pool's workers end with no exit handlers."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start()
        SYSTEM.after_fork(self._start)

    def _start(self) -> None:
        self._path = os.path.join(self._folder, f"numpy-{os.urandom(8).hex()}.jsonl")
        self._lines: dict[object, tuple[int, bytes, int]] = {}  # Offset, text and count.
        self._size = 0
        self._lock = Lock()

    def add(self, call: str, product: ProductCall, taken: bool, why: str) -> None:
        dtype, batch, m, n, k, _ = product
        key = call, dtype, batch, m, n, k, taken, why
        with self._lock:
            if key in self._lines:
                offset, text, count = self._lines[key]
            else:
                fields = {"library": "NumPy", "call": call, "dtype": dtype.name, "m": m, "n": n}
                fields |= {"k": k, "batch": batch, "taken": taken, "why": why}
                offset, text, count = self._size, json.dumps(fields).encode()[:-1], 0
            self._lines[key] = offset, text, count + 1
            line = b'%s, "count": %12d}\n' % (text, count + 1)
            self._size = max(self._size, offset + len(line))
            # A descriptor that stayed open might be closed by the program, and become one of its
            # files. The folder is gone if this process has outlived the command.
            with suppress(OSError):
                file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
                try:
                    SYSTEM.write_at(file, memoryview(line), offset)
                finally:
                    os.close(file)
