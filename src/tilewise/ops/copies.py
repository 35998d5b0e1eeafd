"""Copies of whole arrays that keep every bit. One on the host is a NumPy array."""

import math
from typing import Any

import numpy as np

from tilewise.core import _native, dtypes
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import array_at, encoding_of, numpy_dtype
from tilewise.core.overlap import overlaps_itself
from tilewise.core.problem import Term
from tilewise.core.view import HOST, Encoding, Layout, View, alignment_of, make_view
from tilewise.ops import backends
from tilewise.ops.call import Call
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.reductions import Reduce
from tilewise.ops.registry import framework_of

# A sum over no axes copies, and one of unsigned integers keeps every bit.
_COPY = Reduce(Term.VALUE, False, (), False, None, Choice())


def allocate(layout: Layout) -> View:
    """For a dense layout on a GPU. The View's array is the Block that owns the memory."""
    block = _native.Block(math.prod(layout.shape) * layout.dtype.itemsize, layout.device, 0)
    return View(block.address, layout, block)


class _Views(Framework):
    """Bare Views as arrays, for work on the default stream."""

    name = "tilewise"

    def operand(self, array: View) -> View:
        return array

    def output(self, array: View, role: str) -> View:
        return array

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        view = allocate(Layout.dense(shape, dtype, device))
        return view, view.pointer

    def copy(self, target: View, source: View) -> None:
        copy_bits(target, source)


_VIEWS = _Views()


def copy_to(device: int, array: Any) -> View:
    framework = framework_of(type(array))
    return copy_view(framework.operand(array), framework, device)


def _is_solid(layout: Layout) -> bool:
    """Whether the elements fill their memory as plain values, with the axes in any order."""
    size = math.prod(layout.shape) * layout.dtype.itemsize
    return layout.encoding.plain and layout.span == (0, size) and not overlaps_itself(layout)


def _finish(framework: Framework, device: int) -> None:
    if device != HOST:
        from tilewise.gpu import runtime

        runtime.driver().finish(device, framework.stream(device))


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
    stored = Layout.dense(tuple(layout.shape[axis] for axis in order), layout.dtype, device)
    back = [order.index(axis) for axis in range(rank)]
    like = stored._replace(shape=layout.shape, strides=tuple(stored.strides[at] for at in back))
    if device != HOST:
        return allocate(like)
    array = np.empty(stored.shape, numpy_dtype(layout.dtype))
    array = array if order == sorted(order) else array.transpose(back)
    return make_view(
        array, _native.array_address(array), like.shape, like.strides, like.encoding, HOST
    )


def _copy_within(source: View) -> View:
    """A solid copy on the same device."""
    target = _empty_like(source.layout, source.layout.device)
    if source.layout.device == HOST:
        np.copyto(target.array, array_at(source))
    else:
        copy_bits(target, source)
        _finish(_VIEWS, source.layout.device)
    return target


def copy_view(source: View, framework: Framework, device: int) -> View:
    home = source.layout.device
    for each in {home, device}:
        backends.backend(each)  # Says what is missing.
    source = _resolved(source, framework)
    _finish(framework, home)
    if device == home == HOST or not _is_solid(source.layout):
        source = _copy_within(source)
        if device == home:
            return source
    target = _empty_like(source.layout, device)
    if size := target.layout.span[1]:
        from tilewise.streaming import transfer

        transfer.copy(target.pointer, device, source.pointer, home, size)
    return target


def upload(values: np.ndarray[Any, Any], framework: Framework, device: int) -> Any:
    """A new row-major array of that framework."""
    values = np.ascontiguousarray(values)
    array, address = framework.empty(values.shape, encoding_of(values.dtype).dtype, device)
    if device == HOST:
        np.copyto(array_at(framework.operand(array)), values)
    elif values.size:
        from tilewise.streaming import transfer

        _finish(framework, device)  # Work on its stream may still use that memory.
        transfer.copy(address, device, _native.array_address(values), HOST, values.nbytes)
    return array


def convert_into(target: View, source: View, framework: Framework) -> None:
    """Between arrays of one shape on one device, on the framework's stream. A −0 becomes +0."""
    Call(_COPY, framework, (source,), target).run()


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
    Call(_COPY, _VIEWS, operands, out).run()
