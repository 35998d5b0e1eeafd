"""Between a Quantized's parts, as its caller sees them, and the arrays that it stores."""

from typing import Any

import numpy as np

from tilewise.core.dtypes import FLOAT32, INT8, UINT8, DType, Kind
from tilewise.core.formats import CHUNK_BYTES, Format
from tilewise.core.view import HOST, Encoding, Layout, View
from tilewise.ops.conversions import check_values
from tilewise.ops.copies import convert_into, copy_view, upload
from tilewise.ops.framework import Framework
from tilewise.ops.scheme import Scheme
from tilewise.ops.shapes import batch_axes, broadcast, broadcast_strides

_SHIFTS = np.arange(0, 16, 4, dtype=np.uint16)[:, None]


def _offset(format: Format) -> int:
    """What is added to a code of 4 bits to store it."""
    return 8 if format.is_integer else 0


def _changed(view: View, offset: int = 0, **fields: Any) -> View:
    return View(view.pointer + offset, view.layout._replace(**fields), view.array)


def _oriented(view: View, scheme: Scheme) -> View:
    return view._replace(layout=scheme.oriented(view.layout))


def _fresh(framework: Framework, shape: tuple[int, ...], dtype: DType, device: int) -> View:
    array, address = framework.empty(shape, dtype, device)
    return View(address, Layout.dense(shape, dtype, device), array)


def _as_bytes(view: View) -> View:
    return _changed(view, encoding=Encoding(UINT8))


def _on_host(view: View, framework: Framework) -> np.ndarray[Any, Any]:
    array: np.ndarray[Any, Any] = copy_view(view, framework, HOST).array
    return array


def _check_range(values: np.ndarray[Any, Any], name: str, least: int, most: int) -> None:
    if values.size and not (least <= values.min() and values.max() <= most):
        found = f"{values.min()} to {values.max()}"
        raise ValueError(f"{name} must lie from {least} to {most}, but these run from {found}")


def check_codes(codes: Layout, format: Format) -> None:
    """Frameworks without FP8 give its bit patterns."""
    types = {format.dtype, format.dtype if format.is_integer else UINT8}
    if codes.dtype not in types or not codes.encoding.plain:
        names = " or ".join(sorted(dtype.name for dtype in types))
        raise TypeError(f"codes of {format} must be {names}, not {codes.encoding}")


def can_be_shared(codes: Layout, format: Format) -> bool:
    """Whether the kernels read these codes at full speed as they lie, row by row."""
    batch = batch_axes([codes], codes.shape, order_by=0)
    steps = [stride for _, stride in codes._replace(shape=(*codes.shape[:-1], 1)).steps]
    return (
        format.bits == 8
        and codes.strides[-1] == 1
        and codes.alignment == CHUNK_BYTES
        and all(stride > 0 and stride % CHUNK_BYTES == 0 for stride in steps)
        and steps == sorted(steps, reverse=True)
        and len(batch) <= 1
    )


def shared(part: View, framework: Framework) -> Any:
    """A view of our own, as the caller's array can change its shape or type in place."""
    return framework.corner(part.array, part.layout.shape)


def pack_codes(codes: View, scheme: Scheme, framework: Framework) -> Any:
    format, source = scheme.format, _oriented(codes, scheme)
    shape, device = source.layout.shape, source.layout.device
    if format.bits == 8:
        stored = _fresh(framework, scheme.codes_shape(shape), UINT8, device)
        convert_into(_changed(stored, shape=shape), _as_bytes(source), framework)
        return stored.array
    values, offset = _on_host(source, framework), _offset(format)
    _check_range(values, f"codes of {format}", -offset, 15 - offset)
    padded = np.pad(values, [(0, 0)] * (len(shape) - 1) + [(0, scheme.padding)]) + offset
    nibbles = padded.astype(np.uint16, order="C").reshape(-1, 4, 8)
    words = np.bitwise_or.reduce(nibbles << _SHIFTS, axis=1)
    return upload(words.view(np.uint8).reshape(scheme.codes_shape(shape)), framework, device)


def unpack_codes(stored: View, scheme: Scheme, framework: Framework, as_bits: bool = False) -> Any:
    format, layout = scheme.format, scheme.values(stored.layout)
    if format.bits == 8:
        is_typed = format.is_integer or (framework.has_float8 and not as_bits)
        dtype = format.dtype if is_typed else UINT8
        codes = _fresh(framework, layout.shape, dtype, layout.device)
        convert_into(_as_bytes(codes), _as_bytes(stored._replace(layout=layout)), framework)
        return codes.array
    *outer, size = stored.layout.shape
    words = np.ascontiguousarray(_on_host(stored, framework)).reshape(-1).view(np.uint16)
    nibbles = (words.reshape(-1, 1, 8) >> _SHIFTS & 15).astype(format.dtype.name)
    lines = nibbles.reshape(*outer, 2 * size)[..., : scheme.length(size)] - _offset(format)
    return upload(lines.mT if scheme.transposed else lines, framework, layout.device)


def _stretched(part: View, name: str, grid: Layout, scheme: Scheme) -> View:
    """Broadcast scales or zero points to one entry for each block, in the stored order."""
    shape = scheme.oriented(grid).shape
    if broadcast(part.layout.shape, shape) != shape:
        raise ValueError(
            f"{name} of shape {part.layout.shape} do not broadcast to {shape}, one for each block"
        )
    strides = broadcast_strides(part.layout, len(shape))
    return _oriented(_changed(part, shape=shape, strides=strides), scheme)


def _every_other(pairs: View, first: int) -> View:
    """From interleaved pairs, the scales if `first` is 0, and the zero points if it is 1."""
    (*shape, last), (*strides, step) = pairs.layout.shape, pairs.layout.strides
    fields = {"shape": (*shape, last // 2), "strides": (*strides, 2 * step), "alignment": step}
    return _changed(pairs, first * step, **fields)


def pack_scales(
    scales: View, zero_points: View | None, codes: Layout, scheme: Scheme, framework: Framework
) -> Any:
    """Build the stored array of scales. `codes` is in the caller's order of axes."""
    shape = scheme.scales_shape(scheme.oriented(codes).shape)
    grid = Layout.dense(shape, FLOAT32, codes.device)
    check_values(scales.layout.dtype, "scales")
    source = _stretched(scales, "scales", grid, scheme)
    if zero_points is None:
        given = scales.layout
        is_ready = given[:3] == grid[:3] and given.aligned and not scheme.transposed
        if is_ready:
            return shared(scales, framework)
        stored = _fresh(framework, shape, FLOAT32, codes.device)
        convert_into(stored, source, framework)
        return stored.array
    format, dtype = scheme.format, zero_points.layout.dtype
    if not format.is_integer:
        raise ValueError(f"zero points are for the integer formats, not for {format}")
    if dtype.kind is not Kind.INTEGER:
        raise TypeError(f"zero points must be integers, not {dtype}")
    zeros, most = _stretched(zero_points, "zero points", grid, scheme), int(format.largest)
    _check_range(_on_host(zero_points, framework), f"zero points of {format}", -most - 1, most)
    stored = _fresh(framework, (*shape[:-1], 2 * shape[-1]), FLOAT32, codes.device)
    convert_into(_every_other(stored, 0), source, framework)
    convert_into(_every_other(stored, 1), zeros, framework)
    return stored.array


def unpack_scales(stored: View, scheme: Scheme, framework: Framework) -> Any:
    source = _oriented(_every_other(stored, 0) if scheme.has_zero_points else stored, scheme)
    scales = _fresh(framework, source.layout.shape, FLOAT32, source.layout.device)
    convert_into(scales, source, framework)
    return scales.array


def unpack_zero_points(stored: View, scheme: Scheme, framework: Framework) -> Any:
    zeros = _on_host(stored, framework)[..., 1::2].astype(INT8.name)
    return upload(zeros.mT if scheme.transposed else zeros, framework, stored.layout.device)
