"""`Quantized` and `quantize`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Self

from tilewise.api.handover import integration_for, run, untraced
from tilewise.core import _native
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.problem import Precision
from tilewise.ops import packing
from tilewise.ops.conversions import check_values
from tilewise.ops.options import check_precision
from tilewise.ops.quantized import Coded, from_parts, from_values, prepare_values
from tilewise.ops.registry import ONLY_IN_PRODUCTS, framework_of
from tilewise.ops.scheme import Scheme


class Quantized(Coded):
    """A matrix, or a batch of them, whose values are `(codes - zero_points) * scales` in float32.

    `matmul` and `grouped_matmul` take it as an operand. `quantize` makes one from floats.

    Args:
        codes: One code for each value. "int8" and "int4" take an int8 array. The float formats take
            their bit patterns as uint8, and FP8 also an array of its own type.
        scales: Floats that broadcast to one for each block.
        format: "int8", "int4", "float8_e4m3fn", "float8_e5m2" or "float4_e2m1fn".
        block: The rows and columns that share a scale. None stands for a whole axis.
        zero_points: For an integer format, integers in the range of its codes, like `scales`.

    It may share memory with `codes` and `scales`, so leave those unchanged. They get no gradient.
    """

    __slots__ = ()

    def __init__(
        self,
        codes: Any,
        scales: Any,
        format: str,
        block: tuple[int | None, int | None] = (1, None),
        zero_points: Any = None,
    ) -> None:
        codes, scales = _detached(codes), _detached(scales)
        self._parts = untraced(from_parts, codes, scales, format, block, zero_points)

    @property
    def format(self) -> str:
        """The name of the codes' format."""
        return self._parts[2].format.name

    @property
    def block(self) -> tuple[int | None, int | None]:
        """The rows and columns that share a scale. None stands for a whole axis."""
        return self._parts[2].callers_block

    @property
    def nbytes(self) -> int:
        """The bytes that the codes, scales and zero points take."""
        codes, scales, _ = self._parts
        return int(math.prod(codes.shape) + 4 * math.prod(scales.shape))

    @property
    def T(self) -> Self:
        """The transpose of one matrix, in the same memory. For a batch, use `mT`."""
        if self.ndim != 2:
            raise ValueError(f"T is for one matrix, not the shape {self.shape}; use mT")
        return self.mT

    @property
    def codes(self) -> Any:
        """A copy of the codes, with one for each value."""
        codes, _, own = self._parts
        return untraced(_unpack, packing.unpack_codes, codes, own)

    @property
    def scales(self) -> Any:
        """A copy of the scales, with one float32 for each block."""
        return untraced(_unpack, packing.unpack_scales, *self._parts[1:])

    @property
    def zero_points(self) -> Any:
        """A copy of the zero points, with one int8 for each block; or None."""
        if not self._parts[2].has_zero_points:
            return None
        return untraced(_unpack, packing.unpack_zero_points, *self._parts[1:])

    def dequantize(self, dtype: Any = "float32") -> Any:
        """Return the values as a new array of a float type."""
        check_values(parsed := parse_dtype("float32" if dtype is None else dtype), "dtype")
        if integration := integration_for(self):
            return integration.dequantize(self, parsed.name)
        return run(prepare_values, *self._parts, parsed)

    def __reduce__(self) -> tuple[Any, ...]:
        # Square blocks do not show along which axis the codes are stored, so the state says it.
        transposed = self._parts[2].transposed
        lines = self.mT if transposed else self
        stored, _, own = lines._parts
        # PyTorch cannot unpickle its FP8 tensors.
        codes = _unpack(partial(packing.unpack_codes, as_bits=True), stored, own)
        parts = codes, lines.scales, lines.format, lines.block, lines.zero_points
        return type(self), parts, {"transposed": transposed}

    def __setstate__(self, state: dict[str, bool]) -> None:
        if state["transposed"]:
            self._parts = self.mT._parts

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(ONLY_IN_PRODUCTS)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, format={self.format!r}, block={self.block})"


_native.read_quantized_natively(Quantized)


def _detached(array: Any) -> Any:
    return array.detach() if hasattr(array, "requires_grad") else array


def _unpack(part: Callable[..., Any], stored: Any, own: Scheme) -> Any:
    framework = framework_of(type(stored))
    return part(framework.operand(stored), own, framework)


def quantize(
    x: Any,
    format: str,
    *,
    block: tuple[int | None, int | None] = (1, None),
    precision: Precision | None = None,
    device: Any = None,
) -> Quantized:
    """Round floats to codes of 8 or 4 bits, with one scale for each block of the last two axes.

    A block's largest magnitude gets the format's largest code. A block of zeros has the scale 0,
    and one with an infinity or a NaN becomes NaN throughout. No gradient reaches `x`.

    Args:
        x: A float array of NumPy, PyTorch, CuPy or `to_device`, with two axes or more.
        format: "int8", "int4", "float8_e4m3fn", "float8_e5m2" or "float4_e2m1fn".
        block: The rows and columns that share a scale. None stands for a whole axis. Products are
            fastest if blocks run along the axis that they sum over.
        precision: Every mode gives the same codes, on every device.
        device: As for `matmul`.
    """
    if precision is not None:
        check_precision(precision)
    x = _detached(x)
    if integration := integration_for(x):
        return Quantized._of(*integration.quantize(x, format, block, device))
    return Quantized._of(*untraced(from_values, x, format, block, device))
