"""`quantize` and `dequantize` as operators, and a Quantized as an operator's arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._C import DisableTorchFunction

from tilewise.core import dtypes, formats
from tilewise.core.conversion import Step
from tilewise.core.view import device_name
from tilewise.frameworks.torch import state
from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.operators import stand_in
from tilewise.ops import quantized
from tilewise.ops.call import Call
from tilewise.ops.conversions import Convert, check_values
from tilewise.ops.job import choose_devices
from tilewise.ops.quantized import Coded, Parts
from tilewise.ops.scheme import Scheme


def flatten(operand: Any) -> tuple[Any, Any, list[int] | None]:
    """A tensor and two Nones; or the codes, the scales and the Scheme of a Quantized."""
    if not isinstance(operand, Coded):
        return operand, None, None
    codes, scales, scheme = operand._parts
    return codes, scales, _numbers(scheme)


def unflatten(tensor: Any, scales: Any, numbers: Sequence[int] | None) -> Any:
    return tensor if numbers is None else Coded._of(tensor, scales, _scheme(numbers))


def _numbers(scheme: Scheme) -> list[int]:
    """A Scheme as integers. Exported programs store them, so their meaning is fixed."""
    format, (lines, along), transposed, padding, has_zero_points = scheme
    return [format.code, lines or 0, along or 0, int(transposed), padding, int(has_zero_points)]


def _scheme(numbers: Sequence[int]) -> Scheme:
    code, lines, along, transposed, padding, has_zero_points = numbers
    block = lines or None, along or None
    return Scheme(formats.ALL[code], block, bool(transposed), padding, bool(has_zero_points))


def home_of(tensors: Sequence[Any], device: str | None) -> str:
    """The device of a call's result."""
    return device_name(choose_devices([stand_in(each, 0) for each in tensors], None, device)[0])


def _encode(x: Any, numbers: Sequence[int], device: str | None) -> tuple[Any, Any]:
    with DisableTorchFunction():
        values, operation = FRAMEWORK.operand(x), Convert(Step.FIND_SCALES, _scheme(numbers))
        check_values(values.layout.dtype, "x")
        return quantized.encode(Call(operation, FRAMEWORK, (values,), device=device))[:2]


def _predict_parts(x: Any, numbers: Sequence[int], device: str | None) -> tuple[Any, Any]:
    scheme, home = _scheme(numbers), home_of([x], device)
    shape = tuple((x.mT if scheme.transposed else x).shape)
    return (
        x.new_empty(scheme.codes_shape(shape), dtype=torch.uint8, device=home),
        x.new_empty(scheme.scales_shape(shape), dtype=torch.float32, device=home),
    )


def _decode(codes: Any, scales: Any, numbers: Sequence[int], dtype: str) -> Any:
    with DisableTorchFunction():
        return quantized.prepare_values(codes, scales, _scheme(numbers), dtypes.named(dtype)).run()


def _predict_values(codes: Any, scales: Any, numbers: Sequence[int], dtype: str) -> Any:
    return codes.new_empty(unflatten(codes, scales, numbers).shape, dtype=getattr(torch, dtype))


_quantize = torch.library.custom_op(
    "tilewise::quantize",
    _encode,
    mutates_args=(),
    schema="(Tensor x, int[] scheme, str? device) -> (Tensor, Tensor)",
)
_quantize.register_fake(_predict_parts)

_dequantize = torch.library.custom_op(
    "tilewise::dequantize",
    _decode,
    mutates_args=(),
    schema="(Tensor codes, Tensor scales, int[] scheme, str dtype) -> Tensor",
)
_dequantize.register_fake(_predict_values)


def quantize(x: Any, format: str, block: Any, device: str | None) -> Parts:
    parsed = formats.named(format), quantized.parse_block(block)
    scheme = quantized.scheme_for(tuple(x.shape), x.stride(), *parsed)
    codes, scales = (_quantize if state.is_traced() else _encode)(x, _numbers(scheme), device)
    return codes, scales, scheme


def dequantize(x: Coded, dtype: str) -> Any:
    codes, scales, scheme = x._parts
    return (_dequantize if state.is_traced() else _decode)(codes, scales, _numbers(scheme), dtype)
