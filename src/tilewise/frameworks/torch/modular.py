"""Products with a modulus, as operators. They are of integers, and so have no gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy import ndarray
from torch._C import DisableTorchFunction

from tilewise.frameworks.torch import state
from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.batching import multiply_mapped, with_leading_axis
from tilewise.frameworks.torch.conversions import home_of
from tilewise.frameworks.torch.operators import product_shape, stand_in
from tilewise.frameworks.torch.request import SCHEMA, Request
from tilewise.ops.options import parse_modulus
from tilewise.ops.preparation import prepare_matmul
from tilewise.ops.products import Multiply, matmul_operation

# The operators take modulus − 1, as their signed integers cannot hold a modulus of 2⁶³.
_INPUTS = f"Tensor a, Tensor b, Tensor? bias, str? activation, SymInt largest_residue, {SCHEMA}"


def _run(out: Any, a: Any, b: Any, bias: Any, activation: Any, largest: int, *fields: Any) -> Any:
    request = Request(*fields)
    options = out, request.dtype, None, request.device, None
    with request.defaults(), DisableTorchFunction(), torch.no_grad():
        return prepare_matmul(a, b, *options, bias, activation, largest + 1).run()


def _compute(*inputs: Any) -> Any:
    return _run(None, *inputs)


def _write(*inputs: Any) -> None:
    _run(*inputs)


def _operation(request: Request, bias: Any, activation: Any) -> Multiply:
    """The modulus may be a symbol. The result's type does not depend on it."""
    options = request.dtype, request.precision, None, activation, bias is not None
    return matmul_operation(*options, modulus=2)


def _predict(a: Any, b: Any, bias: Any, activation: Any, _: Any, *fields: Any) -> Any:
    request, tensors = Request(*fields), [a, b] if bias is None else [a, b, bias]
    operation = _operation(request, bias, activation)
    dtype = operation.result_type([stand_in(each, 0) for each in tensors], None, FRAMEWORK)
    home = home_of(tensors, request.device)
    return a.new_empty(product_shape(a, b), dtype=getattr(torch, dtype.name), device=home)


def _vectorise(_: Any, mapped: Sequence[Any], *inputs: Any) -> tuple[Any, int]:
    a, b, bias, activation, largest, *fields = inputs

    def product(x: Any, y: Any, addend: Any = None) -> Any:
        return _modular(x, y, addend, activation, largest, *fields)

    operation = _operation(Request(*fields), bias, activation)
    return multiply_mapped(product, *with_leading_axis(operation, (a, b, bias), mapped)), 0


_modular = torch.library.custom_op(
    "tilewise::modular", _compute, mutates_args=(), schema=f"({_INPUTS}) -> Tensor"
)
_modular.register_fake(_predict)
_modular.register_vmap(_vectorise)

_write_modular = torch.library.custom_op(
    "tilewise::write_modular",
    _write,
    mutates_args=["out"],
    schema=f"(Tensor(a!) out, {_INPUTS}) -> ()",
)


def multiply(
    request: Request, a: Any, b: Any, bias: Any, activation: Any, modulus: Any, out: Any
) -> Any:
    # Dynamo sees a NumPy number as an array, whose value is known only when the operator runs.
    is_hidden = torch.compiler.is_dynamo_compiling() and isinstance(modulus, ndarray)
    largest = (modulus.item() if is_hidden else parse_modulus(modulus)) - 1
    inputs = a, b, bias, activation, largest, *request
    if out is None:
        return (_modular if state.is_traced() or state.is_transformed() else _compute)(*inputs)
    (_write_modular if state.is_traced() else _write)(out, *inputs)
    return out
