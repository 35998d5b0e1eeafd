"""`quantize`."""

from typing import Any

from tilewise.api.handover import untraced
from tilewise.core.problem import Precision
from tilewise.ops.defaults import resolve
from tilewise.ops.quantized import Quantized, from_values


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
    and one with an infinity or a NaN becomes NaN throughout.

    Args:
        x: A float array of NumPy, PyTorch, CuPy or `to_device`, with two axes or more.
        format: "int8", "int4", "float8_e4m3fn", "float8_e5m2" or "float4_e2m1fn".
        block: The rows and columns that share a scale. None stands for a whole axis. Products are
            fastest if blocks run along their inner axis.
        precision: Every mode gives the same codes, on every device.
        device: As for `matmul`.
    """
    resolve(precision, None)
    result: Quantized = untraced(from_values, x, format, block, device)
    return result
