"""The adapter. During a call, each array is seen as NumPy's or ours, over the same memory."""

from collections.abc import Sequence
from typing import Any

from tilewise.core import dlpack
from tilewise.core.numpy_types import array_at
from tilewise.core.view import HOST, View
from tilewise.frameworks.device.adapter import FRAMEWORK as TILEWISE
from tilewise.frameworks.device.adapter import DeviceAdapter
from tilewise.frameworks.device.array import DeviceArray
from tilewise.frameworks.foreign import cuda_interface
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.gpu import runtime
from tilewise.ops.framework import Framework
from tilewise.ops.registry import (
    NUMPY_INTERFACES,
    check_bare,
    framework_of,
    has_buffer,
    not_an_array,
)

_CANNOT_IMPORT = (BufferError, RuntimeError, TypeError, ValueError)


class _Loan(View):
    lender: Any  # The caller's array.
    writable: bool


def _read_as_numpy(array: Any, role: str | None) -> tuple[View, bool]:
    if not (has_buffer(type(array)) or any(hasattr(array, way) for way in NUMPY_INTERFACES)):
        if not hasattr(array, "__array__"):
            raise not_an_array(type(array))
        if role:
            raise TypeError(
                f"{role} must share its memory, and the __array__ of this {type(array).__name__} "
                "may give a copy; write to a NumPy array, and assign that"
            )
    view = NUMPY.operand(array)
    return view, view.array.flags.writeable


def _read(array: Any, role: str | None = None) -> tuple[View, bool]:
    """A View, and whether it may be written. `role` names an output."""
    refusal = None
    if hasattr(array, "__dlpack__"):
        try:
            return dlpack.read(array)
        except BufferError as error:
            refusal = error
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return cuda_interface.read(array, interface)
    if refusal is None:
        return _read_as_numpy(array, role)
    raise TypeError(f"this {type(array).__name__} cannot be shared: {refusal}") from refusal


def _borrow(array: Any, role: str | None = None) -> _Loan:
    check_bare(array)
    view, writable = _read(array, role)
    if not view.pointer and 0 not in view.layout.shape:
        raise TypeError(f"this {type(array).__name__} has no memory of its own")
    stand_in = array_at(view) if view.layout.device == HOST else DeviceArray(view)
    loan = _Loan(view.pointer, view.layout, stand_in)
    loan.lender, loan.writable = array, writable
    return loan


class _HostResult:
    """Exports bfloat16 too, which NumPy does not."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_pair(HOST)

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        return dlpack.write(self._view, max_version)


def _importer(operand: View) -> Any:
    """The `from_dlpack` of the operand's library or class, if it has one."""
    if not isinstance(operand, _Loan):
        return None
    namespace = getattr(operand.lender, "__array_namespace__", None)
    return getattr(namespace() if namespace else type(operand.lender), "from_dlpack", None)


def _in_kind(result: Any, operands: Sequence[View]) -> Any:
    """The result as an array of the operands' library, if it can hold it unchanged; else None."""
    importers = set(map(_importer, operands))
    if len(importers) > 1 or (importer := importers.pop()) is None:
        return None
    ours = TILEWISE.operand(result)
    try:
        imported = importer(_HostResult(ours) if ours.layout.device == HOST else result)
        theirs = _read(imported)[0].layout
    except _CANNOT_IMPORT:
        return None
    kept = ours.layout.shape, ours.layout.dtype, ours.layout.device
    return imported if (theirs.shape, theirs.dtype, theirs.device) == kept else None


class ForeignAdapter(DeviceAdapter):
    name = "another library"
    holds_codes = False
    borrows = True

    def takes(self, other: Framework) -> bool:
        return other is TILEWISE or super().takes(other)

    def operand(self, array: Any) -> View:
        return _borrow(array) if framework_of(type(array)) is self else super().operand(array)

    def output(self, array: Any, role: str) -> View:
        if framework_of(type(array)) is not self:
            return super().output(array, role)
        loan = _borrow(array, role)
        if not loan.writable:
            raise ValueError(f"{role} is read-only, or its library shares only a copy of it")
        return loan

    def give_back(self, result: Any, operands: Sequence[View], out: View | None) -> Any:
        # Nothing tells on which stream a lender goes on to read, write or free its array.
        for device in {view.layout.device for view in (*operands, out) if view} - {HOST}:
            runtime.driver().finish(device, 0)
        if out is not None:
            return None
        if (imported := _in_kind(result, operands)) is not None:
            return imported
        return result if result.shape else self.scalar(result)


FRAMEWORK = ForeignAdapter()
