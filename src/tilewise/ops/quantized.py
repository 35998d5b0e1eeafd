"""`Quantized`: codes and their scales, as one operand."""

import math
import operator
from typing import Any, Self

from tilewise.core import _native, formats
from tilewise.core.conversion import Step
from tilewise.core.formats import Format
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.view import Layout, View, device_name
from tilewise.ops import packing, scheme
from tilewise.ops.call import Call
from tilewise.ops.conversions import Convert, check_values
from tilewise.ops.framework import Framework
from tilewise.ops.registry import common_framework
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
    """Lines follow the blocks, as K does in a product. If those are square, they follow memory."""
    if len(shape) < 2:
        raise ValueError(f"a quantised array needs two axes or more, not the shape {shape}")
    rows, columns = (size or math.inf for size in block)
    is_column_major = min(shape[-2:]) > 1 and abs(strides[-2]) < abs(strides[-1])
    transposed = bool(rows > columns or (rows == columns and is_column_major))
    padding = -shape[-2 if transposed else -1] % format.per_chunk
    return scheme.shared(format, block[::-1] if transposed else block, transposed, padding, False)


def framework_for_codes(*arrays: Any) -> Framework:
    framework = common_framework(*map(type, arrays))
    if not framework.holds_codes:
        raise TypeError(
            "a Quantized takes the arrays of NumPy, PyTorch, CuPy and to_device, "
            f"not {type(arrays[0]).__module__}.{type(arrays[0]).__name__}"
        )
    return framework


class Quantized:
    """A matrix, or a batch of them, whose values are `(codes - zero_points) * scales` in float32.

    `matmul` and `grouped_matmul` take it as an operand. `quantize` makes one from floats.

    Args:
        codes: One for each value. They are int8 for "int8" and "int4"; of that type, or its bit
            patterns as uint8, for FP8; and bit patterns as uint8 for "float4_e2m1fn".
        scales: Floats that broadcast to one for each block.
        format: "int8", "int4", "float8_e4m3fn", "float8_e5m2" or "float4_e2m1fn".
        block: The rows and columns that share a scale. None stands for a whole axis.
        zero_points: For an integer format, integers in the range of its codes, like `scales`.

    It may share memory with `codes` and `scales`, so leave those unchanged.
    """

    __slots__ = ("__weakref__", "_parts")

    _parts: tuple[Any, Any, Scheme]  # The stored codes and scales; ops/scheme.py explains them.

    def __init__(
        self,
        codes: Any,
        scales: Any,
        format: str,
        block: tuple[int | None, int | None] = (1, None),
        zero_points: Any = None,
    ) -> None:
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
        stored_scales = packing.pack_scales(
            factors, next(iter(zeros), None), layout, own, framework
        )
        if not own.transposed and packing.can_be_shared(layout, parsed):
            stored, own = given.array, own._replace(padding=0)
        else:
            stored = packing.pack_codes(given, own, framework)
        self._parts = stored, stored_scales, scheme.shared(*own)

    @classmethod
    def _of(cls, codes: Any, scales: Any, own: Scheme) -> Self:
        new = object.__new__(cls)
        new._parts = codes, scales, own
        return new

    def _read(self) -> tuple[Framework, View, View]:
        codes, scales, _ = self._parts
        framework = common_framework(type(codes))
        return framework, framework.operand(codes), framework.operand(scales)

    @property
    def format(self) -> str:
        return self._parts[2].format.name

    @property
    def block(self) -> tuple[int | None, int | None]:
        own = self._parts[2]
        return own.block[::-1] if own.transposed else own.block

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
    def nbytes(self) -> int:
        """As stored: codes, scales and zero points."""
        codes, scales, _ = self._parts
        return int(math.prod(codes.shape) + 4 * math.prod(scales.shape))

    @property
    def mT(self) -> Self:
        """The same memory, with the last two axes swapped."""
        codes, scales, (format, block, transposed, *rest) = self._parts
        return self._of(codes, scales, scheme.shared(format, block, not transposed, *rest))

    @property
    def T(self) -> Self:
        if self.ndim != 2:
            raise ValueError(f"T is for one matrix, not the shape {self.shape}; use mT")
        return self.mT

    @property
    def codes(self) -> Any:
        """A copy, with one for each value."""
        framework, codes, _ = self._read()
        return packing.unpack_codes(codes, self._parts[2], framework, framework.has_float8)

    @property
    def scales(self) -> Any:
        """A copy, with one float32 for each block."""
        framework, _, scales = self._read()
        return packing.unpack_scales(scales, self._parts[2], framework)

    @property
    def zero_points(self) -> Any:
        """A copy, with one int8 for each block; or None."""
        (framework, _, scales), own = self._read(), self._parts[2]
        return packing.unpack_zero_points(scales, own, framework) if own.has_zero_points else None

    def dequantize(self, dtype: Any = "float32") -> Any:
        """Return the values as a new array of a float type."""
        framework, *views = self._read()
        check_values(parsed := parse_dtype(dtype), "dtype")
        return Call(Convert(Step.DECODE, self._parts[2], parsed), framework, views).run()

    def __reduce__(self) -> tuple[Any, ...]:
        framework, stored, _ = self._read()
        # PyTorch cannot unpickle its FP8 tensors.
        codes = packing.unpack_codes(stored, self._parts[2], framework, as_float8=False)
        return type(self), (codes, self.scales, self.format, self.block, self.zero_points)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, format={self.format!r}, block={self.block})"


def unwrap(a: Any, b: Any) -> tuple[Any, Any, list[Any], list[Scheme | None]]:
    """Two operands with stored codes in place of any Quantized; its scales; each one's Scheme."""
    parts = [each._parts if isinstance(each, Quantized) else (each, None, None) for each in (a, b)]
    scales = [scales for _, scales, own in parts if own]
    return parts[0][0], parts[1][0], scales, [own for _, _, own in parts]


def _scheme_of_values(x: Layout, format: str, block: Any) -> Scheme:
    check_values(x.dtype, "x")
    return scheme_for(x.shape, x.strides, formats.named(format), parse_block(block))


def prepare_scales(x: Any, format: str, block: Any, device: Any) -> Call:
    framework = framework_for_codes(x)
    values = framework.operand(x)
    operation = Convert(Step.FIND_SCALES, _scheme_of_values(values.layout, format, block))
    return Call(operation, framework, (values,), device=device)


def from_values(x: Any, format: str, block: Any, device: Any) -> Quantized:
    first = prepare_scales(x, format, block, device)
    assert isinstance(first.operation, Convert)
    scales, own = first.run(), first.operation.scheme
    operands = (*first.operands, first.framework.operand(scales))
    codes = first._replace(operation=Convert(Step.ENCODE, own), operands=operands).run()
    return Quantized._of(codes, scales, own)


_native.read_quantized_natively(Quantized)
