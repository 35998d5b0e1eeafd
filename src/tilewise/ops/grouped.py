"""The Operation behind `grouped_matmul`, and the gradient of its `b`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewise.core.activation import Activation
from tilewise.core.dtypes import INT32, INT64, DType, Kind
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Axis, Cut, Groups, Precision, Role
from tilewise.core.view import Layout
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.products import Multiply, matmul_operation
from tilewise.ops.scheme import Scheme
from tilewise.ops.shapes import broadcast, stride_of, with_unit_axis


class GroupedMultiply(NamedTuple):
    """Its operands are those of `product`, with `ends` after the first two.

    With `cuts_k`, the result g is a[:, group g] @ b[group g], and there is no bias or Quantized.
    """

    product: Multiply
    cuts_k: bool = False
    reads_result: bool = False
    streams: bool = False
    family: None = None

    @property
    def roles(self) -> tuple[Role, ...]:
        return Role.A, Role.B, Role.ENDS, *self.product.roles[2:]

    @property
    def choice(self) -> Choice:
        return self.product.choice

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        ends, others = operands[2], [*operands[:2], *operands[3:]]
        a, b = self.product.values(others)
        if len(a.shape) != 2 or len(b.shape) != 3 - self.cuts_k or a.shape[1] != b.shape[-2]:
            raise ValueError(f"a must be (m, k) and b (groups, k, n), not {a.shape} and {b.shape}")
        _check_ends(ends, None if self.cuts_k else b.shape[0])
        shape = (*ends.shape[: self.cuts_k], a.shape[0], b.shape[-1])
        if out is not None and out.shape != shape:
            raise ValueError(
                f"shapes {a.shape} and {b.shape} give {shape}, but the output has shape {out.shape}"
            )
        biases = ends.shape[0], b.shape[-1]
        if self.product.has_bias and broadcast(others[2].shape, biases) != biases:
            raise ValueError(
                f"a bias of shape {others[2].shape} does not broadcast to (groups, n) = {biases}"
            )
        dtype = self.product.result_type(others, out, framework)
        if self.choice.precision == "exact" and dtype.kind >= Kind.FLOAT:
            raise TypeError("for floats, precision='exact' does not go with grouped_matmul")
        return shape, dtype

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        ends, others = operands[2], [*operands[:2], *operands[3:]]
        strides = [0, stride_of(others[1], -3), stride_of(result, -3)]
        bias = None
        if self.product.has_bias:
            strides.append(stride_of(others[2], -2))
            bias = with_unit_axis(others[2], min(len(others[2].shape), 1))
        batch = (Axis(ends.shape[0], tuple(strides)),)
        problem = self.product.assemble(others, self.product.values(others), result, bias, batch)
        groups = Groups(Cut.K if self.cuts_k else Cut.ROWS, ends.dtype, stride_of(ends, -1))
        return backend.plan_product(problem._replace(groups=groups))


def _check_ends(ends: Layout, groups: int | None) -> None:
    if ends.dtype not in (INT32, INT64) or not (ends.encoding.plain and ends.aligned):
        raise TypeError(f"ends must be aligned int32 or int64, not {ends.encoding}")
    if len(ends.shape) != 1 or (groups is not None and ends.shape[0] != groups):
        raise ValueError(f"ends must have one entry for each of {groups} groups, not {ends.shape}")


def grouped_operation(
    dtype: Any,
    precision: Precision | None,
    activation: Activation | None = None,
    has_bias: bool = False,
    a_scheme: Scheme | None = None,
    b_scheme: Scheme | None = None,
    cuts_k: bool = False,
) -> GroupedMultiply:
    product = matmul_operation(dtype, precision, None, activation, has_bias, a_scheme, b_scheme)
    return GroupedMultiply(product._replace(choice=Choice(product.choice.precision)), cuts_k)
