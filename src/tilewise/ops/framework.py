"""What tilewise needs from an array library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tilewise.core.dtypes import UINT8, DType
from tilewise.core.view import View


class Framework(ABC):
    name: str
    shuns_uint64 = False
    has_float8 = True
    holds_codes = True  # Its arrays may be the parts of a Quantized.
    borrows = False  # Its arrays are shared through a protocol, so each call ends with `give_back`.

    def takes(self, other: "Framework") -> bool:
        """Whether that framework's arrays may stand beside this one's in a call."""
        return False

    @abstractmethod
    def operand(self, array: Any) -> View:
        """View an array for reading, or refuse it."""

    @abstractmethod
    def output(self, array: Any, role: str) -> View:
        """View an array for writing, or refuse it under the argument's name, `role`."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        """A fresh row-major array and its address."""

    def restrided(self, fresh: Any, strides: tuple[int, ...]) -> Any:
        """An array from `empty`, with its axes in another order in memory. Strides count bytes."""
        raise NotImplementedError

    @abstractmethod
    def copy(self, target: Any, source: Any) -> None:
        """Copy between arrays of one shape, type and device."""

    def corner(self, array: Any, shape: tuple[int, ...]) -> Any:
        """A view of the first elements along each axis."""
        return array[tuple(map(slice, shape))]

    def mark_written(self, array: Any) -> None:  # noqa: B027
        """Tell the framework that a kernel wrote to the array."""

    def scalar(self, array: Any) -> Any:
        """What the framework returns in place of a fresh 0-d result."""
        return array

    def give_back(self, result: Any, operands: Sequence[View], out: View | None) -> Any:
        """Be done with a call's arrays. Return what the caller gets in place of a fresh result."""
        raise NotImplementedError

    def stream(self, device: int) -> int:
        return 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        return self.empty((size,), UINT8, device)
