"""Products with a modulus, as operators. They are of integers, and so have no gradients."""

from typing import Any

import torch
from torch._C import DisableTorchFunction

from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.conversions import home_of
from tilewise.frameworks.torch.operators import product_shape, stand_in
from tilewise.frameworks.torch.request import SCHEMA, Request
from tilewise.ops.preparation import prepare_matmul
from tilewise.ops.products import matmul_operation

# An operator's integers have a sign, so they could not hold a modulus of 2⁶³.
_INPUTS = f"Tensor a, Tensor b, Tensor? bias, str? activation, int largest_residue, {SCHEMA}"


def _run(out: Any, a: Any, b: Any, bias: Any, activation: Any, largest: int, *fields: Any) -> Any:
    request = Request(*fields)
    options = out, request.dtype, None, request.device, None
    with request.defaults(), DisableTorchFunction():
        return prepare_matmul(a, b, *options, bias, activation, largest + 1).run()


def _compute(*inputs: Any) -> Any:
    return _run(None, *inputs)


def _write(*inputs: Any) -> None:
    _run(*inputs)


def _predict(a: Any, b: Any, bias: Any, activation: Any, largest: int, *fields: Any) -> Any:
    request, tensors = Request(*fields), [a, b] if bias is None else [a, b, bias]
    options = request.dtype, request.precision, None, activation, bias is not None
    operation = matmul_operation(*options, modulus=int(largest) + 1)
    dtype = operation.result_type([stand_in(each, 0) for each in tensors], None, FRAMEWORK)
    home = home_of(tensors, request.device)
    return a.new_empty(product_shape(a, b), dtype=getattr(torch, dtype.name), device=home)


_modular = torch.library.custom_op(
    "tilewise::modular", _compute, mutates_args=(), schema=f"({_INPUTS}) -> Tensor"
)
_modular.register_fake(_predict)

_write_modular = torch.library.custom_op(
    "tilewise::write_modular",
    _write,
    mutates_args=["out"],
    schema=f"(Tensor(a!) out, {_INPUTS}) -> ()",
)


def multiply(
    request: Request, a: Any, b: Any, bias: Any, activation: Any, modulus: int, out: Any
) -> Any:
    if out is None:
        return _modular(a, b, bias, activation, modulus - 1, *request)
    _write_modular(out, a, b, bias, activation, modulus - 1, *request)
    return out
