"""`to_device` and `to_host`."""

import math
from typing import Any

import numpy as np

from tilewise import dtypes, hardware
from tilewise.arrays import framework_of
from tilewise.arrays.device_adapter import FRAMEWORK as TILEWISE
from tilewise.arrays.device_array import DeviceArray
from tilewise.arrays.framework import Framework
from tilewise.arrays.numpy_types import array_at
from tilewise.arrays.overlap import overlaps_itself
from tilewise.arrays.view import HOST, Encoding, Layout, View, alignment_of, make_view
from tilewise.ops.defaults import Choice
from tilewise.ops.job import find_job, run
from tilewise.ops.problem import Term
from tilewise.ops.reduce import Reduce

# A sum over no axes copies, and one of unsigned integers keeps every bit.
_COPY = Reduce(Term.VALUE, False, (), False, None, Choice())


def to_device(x: Any, device: Any = "cuda") -> DeviceArray:
    """Copy an array to a GPU, where every function takes it and leaves its results.

    The copy has `shape`, `ndim`, `dtype`, `device` and `T`, and other libraries take it through
    DLPack or `__cuda_array_interface__`.

    Args:
        x: Any array that tilewise takes, with any strides.
        device: "cuda:<index>"; or "cuda", for the GPU that holds `x`, or else the first.
    """
    framework = framework_of(type(x))
    source = framework.operand(x)
    index = hardware.parse_device(device, (source.layout.device,))
    if index == HOST:
        raise ValueError("to_device copies to a GPU; to_host copies to the CPU")
    array: DeviceArray = _copy(source, framework, index).array
    return array


def to_host(x: Any) -> np.ndarray[Any, Any]:
    """Copy any array that tilewise takes to a new NumPy array, once its values are ready."""
    array: np.ndarray[Any, Any] = copy_to(HOST, x).array
    return array


def copy_to(device: int, array: Any) -> View:
    framework = framework_of(type(array))
    return _copy(framework.operand(array), framework, device)


def _is_solid(layout: Layout) -> bool:
    """Whether the elements fill their memory as plain values, with the axes in any order."""
    size = math.prod(layout.shape) * layout.dtype.itemsize
    return layout.encoding.plain and layout.span == (0, size) and not overlaps_itself(layout)


def _finish(framework: Framework, device: int) -> None:
    if device != HOST:
        from tilewise.gpu import queues

        queues.finish(device, framework.stream(device))


def _resolved(source: View, framework: Framework) -> View:
    """Without PyTorch's lazy conjugation or negation."""
    shape, _, encoding, home, _ = source.layout
    if not (encoding.conjugated or encoding.negated):
        return source
    array, _ = framework.empty(shape, encoding.dtype, home)
    framework.copy(array, source.array)
    return framework.operand(array)


def _empty_like(layout: Layout, device: int) -> View:
    """With the axes in the same order if it is solid, so that the bytes can move in one piece."""
    rank = len(layout.shape)
    order = list(range(rank))
    if _is_solid(layout):
        moving = [axis for axis in order if layout.shape[axis] > 1]
        by_stride = iter(sorted(moving, key=layout.strides.__getitem__, reverse=True))
        order = [next(by_stride) if axis in moving else axis for axis in order]
    array, _ = TILEWISE.empty(tuple(layout.shape[axis] for axis in order), layout.dtype, device)
    back = [order.index(axis) for axis in range(rank)]
    if order != sorted(order):
        array = array.transpose(back) if device == HOST else array._transpose(back)
    return TILEWISE.operand(array)


def _copy_within(source: View) -> View:
    """A solid copy on the same device."""
    target = _empty_like(source.layout, source.layout.device)
    if source.layout.device == HOST:
        np.copyto(target.array, array_at(source))
    else:
        copy_bits(target, source)
        _finish(TILEWISE, source.layout.device)
    return target


def _copy(source: View, framework: Framework, device: int) -> View:
    home = source.layout.device
    for each in {home, device}:
        hardware.backend(each)  # Says what is missing.
    source = _resolved(source, framework)
    _finish(framework, home)
    if device == home == HOST or not _is_solid(source.layout):
        source = _copy_within(source)
        if device == home:
            return source
    target = _empty_like(source.layout, device)
    if size := target.layout.span[1]:
        from tilewise.gpu import transfer

        transfer.copy(target.pointer, device, source.pointer, home, size)
    return target


def _in_words(view: View, width: int, backwards: bool) -> View:
    """With two more axes: an element's components, and the unsigned integers in each."""
    shape, strides, encoding, device, _ = view.layout
    size = encoding.dtype.real_itemsize
    return make_view(
        view.array,
        view.pointer + (size - width if backwards else 0),
        (*shape, encoding.dtype.itemsize // size, size // width),
        (*strides, size, -width if backwards else width),
        Encoding(dtypes.named(f"uint{8 * width}")),
        device,
    )


def copy_bits(target: View, source: View) -> None:
    """Between arrays of one shape and type that lie apart on one device, on its default stream."""
    swaps = target.layout.encoding.swapped != source.layout.encoding.swapped
    strides = [stride for view in (target, source) for _, stride in view.layout.steps]
    size = source.layout.dtype.real_itemsize
    width = 1 if swaps else alignment_of([size, target.pointer, source.pointer, *strides])
    operands, out = (_in_words(source, width, swaps),), _in_words(target, width, False)
    run(find_job(_COPY, TILEWISE, operands, out, None), TILEWISE, operands, out, ())
