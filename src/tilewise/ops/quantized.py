"""Codes and their scales, as one operand."""

import math
import operator
from typing import Any, Self

from tilewise.core import formats
from tilewise.core.conversion import Step
from tilewise.core.dtypes import DType
from tilewise.core.formats import Format
from tilewise.core.view import View, device_name
from tilewise.ops import packing
from tilewise.ops.call import Call
from tilewise.ops.conversions import Convert, check_values
from tilewise.ops.framework import Framework
from tilewise.ops.registry import common_framework, package_of
from tilewise.ops.scheme import Block, Scheme


def parse_block(block: Any) -> Block:
    try:
        rows, columns = (size if size is None else operator.index(size) for size in block)
    except (TypeError, ValueError):
        raise TypeError(f"block must be a pair of integers or None, not {block!r}") from None
    if any(size is not None and not 0 < size < 2**31 for size in (rows, columns)):
        raise ValueError(f"the sizes of a block must lie from 1 to 2³¹ − 1, not {block!r}")
    return rows, columns


def scheme_for(
    shape: tuple[int, ...], strides: tuple[int, ...], format: Format, block: Block
) -> Scheme:
    """Choose how codes are stored.

    Lines run along a block's longer side, which is K in a product. With square blocks, they run as
    the values do in memory.
    """
    if len(shape) < 2:
        raise ValueError(f"a quantised array needs two axes or more, not the shape {shape}")
    rows, columns = (size or math.inf for size in block)
    is_column_major = min(shape[-2:]) > 1 and abs(strides[-2]) < abs(strides[-1])
    transposed = bool(rows > columns or (rows == columns and is_column_major))
    padding = -shape[-2 if transposed else -1] % format.per_chunk
    return Scheme(format, block[::-1] if transposed else block, transposed, padding)


HOLDERS = "a Quantized takes the arrays of NumPy, PyTorch, CuPy and to_device"


def framework_for_codes(*arrays: Any) -> Framework:
    types = list(map(type, arrays))
    if package_of(types[0]) == "dask" or not (framework := common_framework(*types)).holds_codes:
        raise TypeError(f"{HOLDERS}, not {types[0].__module__}.{types[0].__name__}")
    return framework


Parts = tuple[Any, Any, Scheme]
"""The stored codes and scales, which ops/scheme.py explains."""


class Coded:
    """What the layers below the public `Quantized` need of it. Dynamo can trace all of it."""

    __slots__ = ("__weakref__", "_parts")

    _parts: Parts

    @classmethod
    def _of(cls, codes: Any, scales: Any, own: Scheme) -> Self:
        new = object.__new__(cls)
        new._parts = codes, scales, own
        return new

    @property
    def shape(self) -> tuple[int, ...]:
        codes, _, own = self._parts
        *batch, lines, size = codes.shape
        length = own.length(size)
        return (*batch, length, lines) if own.transposed else (*batch, lines, length)

    @property
    def ndim(self) -> int:
        return len(self._parts[0].shape)

    @property
    def mT(self) -> Self:
        """The same memory, with the last two axes swapped."""
        codes, scales, (format, block, transposed, padding, has_zero_points) = self._parts
        own = Scheme(format, block, not transposed, padding, has_zero_points)
        return self._of(codes, scales, own)


def unwrap(a: Any, b: Any) -> tuple[Any, Any, list[Any], list[Scheme | None]]:
    """Replace each Quantized with its codes. Return a, b, their scales and their Schemes."""
    parts = [each._parts if isinstance(each, Coded) else (each, None, None) for each in (a, b)]
    scales = [scales for _, scales, own in parts if own]
    return parts[0][0], parts[1][0], scales, [own for _, _, own in parts]


def from_parts(codes: Any, scales: Any, format: str, block: Any, zero_points: Any) -> Parts:
    parsed, arrays = formats.named(format), [codes, scales]
    arrays += [] if zero_points is None else [zero_points]
    framework = framework_for_codes(*arrays)
    given, factors, *zeros = views = [framework.operand(array) for array in arrays]
    if len(homes := dict.fromkeys(view.layout.device for view in views)) > 1:
        names = " and ".join(map(device_name, homes))
        raise ValueError(f"the parts are on several devices, {names}")
    layout = given.layout
    own = scheme_for(layout.shape, layout.strides, parsed, parse_block(block))
    own = own._replace(has_zero_points=bool(zeros))
    packing.check_codes(layout, parsed)
    stored_scales = packing.pack_scales(factors, next(iter(zeros), None), layout, own, framework)
    if not own.transposed and packing.can_be_shared(layout, parsed):
        stored, own = packing.shared(given, framework), own._replace(padding=0)
    else:
        stored = packing.pack_codes(given, own, framework)
    return stored, stored_scales, own


def prepare_scales(x: Any, format: str, block: Any, device: Any) -> Call:
    """The first of the two steps of `quantize`."""
    framework = framework_for_codes(x)
    values = framework.operand(x)
    layout = values.layout
    check_values(layout.dtype, "x")
    own = scheme_for(layout.shape, layout.strides, formats.named(format), parse_block(block))
    return Call(Convert(Step.FIND_SCALES, own), framework, (values,), device=device)


def prepare_codes(first: Call, scales: View) -> Call:
    operation = Convert(Step.ENCODE, _scheme_of(first))
    return first._replace(operation=operation, operands=(*first.operands, scales))


def encode(first: Call) -> Parts:
    scales = first.run()
    return prepare_codes(first, first.framework.operand(scales)).run(), scales, _scheme_of(first)


def _scheme_of(call: Call) -> Scheme:
    assert isinstance(call.operation, Convert)
    return call.operation.scheme


def from_values(x: Any, format: str, block: Any, device: Any) -> Parts:
    return encode(prepare_scales(x, format, block, device))


def prepare_values(codes: Any, scales: Any, own: Scheme, dtype: DType) -> Call:
    framework = common_framework(type(codes))
    views = framework.operand(codes), framework.operand(scales)
    return Call(Convert(Step.DECODE, own, dtype), framework, views)
