"""`kernel="vendor"`: the arrays' own framework does the arithmetic.

The result keeps tilewise's type. So operands are first cast to a type that does not narrow them,
and that wraps no sooner than the result does.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewise.api.vendor_libraries import VendorLibrary, library_of
from tilewise.core import dtypes
from tilewise.core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT64, REAL_TYPES, DType, Kind
from tilewise.core.plan import Scalar
from tilewise.core.problem import Term
from tilewise.core.view import HOST, Layout, View, device_name
from tilewise.ops import ladder
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Expression, Operation
from tilewise.ops.products import Multiply
from tilewise.ops.promotion import default_result
from tilewise.ops.reductions import Reduce
from tilewise.ops.shapes import broadcast

VENDOR = "vendor"


class _Vendor:
    def obstacle(self, operation: Operation, placement: ladder.Placement) -> str | None:
        device, name = placement.device, placement.framework.name
        if (library := library_of(name)) is None:
            return f"has no library to hand {name} arrays to"
        if isinstance(operation, Multiply) and operation.activation:
            return f"has no activation={operation.activation!r}; apply {name}'s own to the result"
        if any(array.device != device for array in placement.arrays):
            return f"hands {name} the arrays where they are, not on {device_name(device)}"
        if device == HOST:
            return None
        if any(array.encoding.swapped or not array.aligned for array in placement.arrays):
            return f"cannot hand {name} an unaligned or byte-swapped array on a GPU"
        integers = operation.family == "products" and placement.result.kind <= Kind.INTEGER
        if integers and not library.multiplies_integers_on_gpu:
            return f"hands the call to {name}, which cannot multiply integers on a GPU"
        return None

    def express(
        self, operation: Operation, framework: Framework, operands: Sequence[Layout], result: Layout
    ) -> Expression:
        library = library_of(framework.name)
        assert library is not None
        if not isinstance(operation, Reduce):
            return VendorProduct(library, operands, result)
        axes = [operation.reduced_axes(len(operand.shape)) for operand in operands]
        return VendorReduction(library, operands, result, operation.term, operation.root, axes)


ladder.DELEGATES[VENDOR] = _Vendor()


@dataclass(frozen=True)
class _VendorCall(Expression):
    library: VendorLibrary
    operands: Sequence[Layout]
    result: Layout

    @cached_property
    def working_type(self) -> DType:
        a, b, result = self.operands[0].dtype, self.operands[:2][-1].dtype, self.result.dtype
        if result is BOOL:
            return INT64
        if result.kind is Kind.INTEGER:  # PyTorch has little arithmetic for the unsigned ones.
            return dtypes.named(result.name.removeprefix("u"))
        return a if result is REAL_TYPES.get(a) else default_result((a, b, result), False)

    def describe(self) -> list[str]:
        return [f"the arrays' framework computes it in {self.working_type}, with its own accuracy"]

    def run(
        self,
        framework: Framework,
        operands: Sequence[View],
        result: View,
        scalars: Sequence[Scalar],
    ) -> None:
        with self.library.scope(self.result.device):
            value = self._compute([view.array for view in operands], result.array, scalars)
            if value is not result.array:
                framework.copy(result.array, self.library.cast(value, self.result.dtype))

    def value(self, operands: Sequence[Any]) -> Any:
        return self.library.cast(self._compute(operands, None, ()), self.result.dtype)

    @abstractmethod
    def _compute(self, operands: Sequence[Any], result: Any, scalars: Sequence[Scalar]) -> Any:
        """A new array with the values, or `result` once they are in it."""


class VendorProduct(_VendorCall):
    @cached_property
    def _fills_result(self) -> bool:
        """Whether the framework's product has just the result's type and shape, and can go there.

        PyTorch may fold a batch into rows, which fails unless the result is row-major.
        """
        a, b = (operand.shape for operand in self.operands[:2])
        shape, dtype = self.result.shape, self.result.dtype
        same_shape = min(len(a), len(b)) > 1 and broadcast(a[:-2], b[:-2]) == shape[:-2]
        row_major = self.result.steps == Layout.dense(shape, dtype, self.result.device).steps
        return same_shape and (len(shape) == 2 or row_major) and self.working_type is dtype

    def _number(self, scalar: Scalar) -> complex:
        dtype = self.working_type
        if isinstance(scalar, int):
            half = 1 << 8 * dtype.itemsize - 1
            return (scalar + half) % (2 * half) - half
        return scalar if dtype.kind is Kind.COMPLEX else scalar.real

    def _compute(self, operands: Sequence[Any], result: Any, scalars: Sequence[Scalar]) -> Any:
        library, module, dtype = self.library, self.library.module, self.working_type
        a, b, *bias = operands
        a, b = library.cast(a, dtype), library.cast(b, dtype)
        if bias and not scalars:
            # 16 bits may not hold a bias of another type, even where they hold the result.
            if dtype in (FLOAT16, BFLOAT16) and self.operands[2].dtype is not dtype:
                dtype = FLOAT32
            return library.cast(library.matmul(a, b), dtype) + library.cast(bias[0], dtype)
        if not scalars:
            return library.matmul(a, b, out=result) if self._fills_result else library.matmul(a, b)
        alpha, beta = map(self._number, scalars)
        old = library.cast(bias[0] if bias else result, dtype)
        addend = beta * old if beta else module.zeros_like(old)
        return alpha * library.matmul(a, b) + addend if alpha else addend


@dataclass(frozen=True)
class VendorReduction(_VendorCall):
    term: Term
    root: bool
    axes: Sequence[tuple[int, ...]]  # Those that are reduced, of each operand.

    def _compute(self, operands: Sequence[Any], result: Any, scalars: Sequence[Scalar]) -> Any:
        return self._reduce(operands).reshape(self.result.shape)

    def _reduce(self, operands: Sequence[Any]) -> Any:
        library, module, dtype = self.library, self.library.module, self.working_type
        if self.term is Term.VALUE:
            # To PyTorch, an empty tuple means all axes.
            x, axes = (operands[0], self.axes[0]) if self.axes[0] else (operands[0][None], (0,))
            return module.sum(x, axis=axes, dtype=library.dtype(dtype))
        rows = [
            _as_rows(module, library.cast(operand, dtype), axes)
            for operand, axes in zip(operands, self.axes, strict=True)
        ]
        x, y = rows[0], rows[-1]
        if self.root:
            return module.linalg.norm(x, axis=-1) if x.ndim > 1 else module.linalg.norm(x)
        if dtype.kind is Kind.INTEGER:
            return module.sum(x * y, axis=-1)
        if dtype.kind is Kind.FLOAT:
            return library.matmul(x[..., None, :], y[..., None])
        dots = library.matmul(x.conj()[..., None, :], y[..., None])
        return dots.real if self.term is Term.SQUARE else dots


def _as_rows(module: Any, array: Any, axes: tuple[int, ...]) -> Any:
    """With the reduced axes joined into a last one."""
    kept = array.ndim - len(axes)
    moved = module.moveaxis(array, axes, tuple(range(kept, array.ndim)))
    return moved.reshape((*moved.shape[:kept], math.prod(moved.shape[kept:])))
