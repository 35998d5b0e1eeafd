"""PyTorch's matrix products, with its rules for shapes and types, on tilewise's kernels."""

import warnings
from typing import Any, NamedTuple

import torch

from tilewise.core import _native
from tilewise.core.caching import recent
from tilewise.core.dtypes import Kind
from tilewise.core.function import with_shortcut
from tilewise.core.numpy_types import parse_dtype
from tilewise.frameworks.torch import blocks, state
from tilewise.ops.call import routine
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.options import parse_scalar
from tilewise.ops.preparation import prepare
from tilewise.ops.products import Multiply
from tilewise.ops.shapes import broadcast

_HALVES = torch.float16, torch.bfloat16


def _operation(
    has_bias: bool, has_alpha: bool, has_beta: bool, is_scaled: bool, torch_type: Any, *choice: Any
) -> Multiply:
    """With a `beta` and no bias, the addend is the output."""
    dtype, reads_result = parse_dtype(torch_type), has_beta and not has_bias
    # Scaling by 1 + 0j can change a zero's sign, and "reproducible" must match `gemm`'s bits.
    keeps_ones = has_bias and dtype.kind is Kind.COMPLEX and choice[0] == "reproducible"
    is_scaled = is_scaled or reads_result or keeps_ones
    return Multiply(dtype, Choice(*choice), is_scaled, has_alpha, reads_result, has_bias)


def _multiply_in_python(
    a: Any, b: Any, bias: Any, out: Any, alpha: Any, beta: Any,
    is_scaled: bool, torch_type: Any, precision: str, kernel: str | None,
) -> Any:  # fmt: skip
    operands = (a, b) if bias is None else (a, b, bias)
    if not state.are_plain_and_alike(*operands, out):
        return None
    dtype = parse_dtype(torch_type)
    scalars = parse_scalar("alpha", alpha, dtype), parse_scalar("beta", beta, dtype)
    flags = bias is not None, scalars[0] != 0, scalars[1] != 0, is_scaled
    operation = _operation(*flags, torch_type, precision, kernel)
    call = prepare(operation, operands, out, None)._replace(scalars=scalars * operation.scaled)
    result = blocks.run_outside(call.run)  # The product of kernel="vendor" would come back here.
    return result if out is None else out


@recent
def _routine_for(framework: Framework, _: Choice, *options: Any) -> _native.Routine:
    return routine(_operation(*options), framework, None)


# As for the public `matmul`, a known call goes straight to the executor.
_multiply = with_shortcut(
    _multiply_in_python,
    _native.OperationShortcut(
        [0, 1], [2], 3, False, [4, 5], [6, 7, 8, 9], False, CHOSEN, _routine_for
    ),
)


class AtenProduct(NamedTuple):
    rank_of_a: int
    rank_of_b: int
    has_addend: bool = False  # It is the first argument.
    in_place: bool = False

    def run(
        self, order: blocks.Order, args: Any, beta: Any = 1, alpha: Any = 1, out: Any = None
    ) -> Any:
        """Returns None, with nothing written, for a call that PyTorch should run or refuse."""
        rank_of_a, rank_of_b, has_addend, in_place = self
        c: Any = args[0] if has_addend else None
        a, b = args[-2], args[-1]
        dtype = a.dtype
        if dtype is not b.dtype or (has_addend and dtype is not c.dtype):
            return None
        if a.ndim != rank_of_a or b.ndim != rank_of_b:
            return None
        if rank_of_a == 3 and a.shape[0] != b.shape[0]:  # Unlike `matmul`, these do not broadcast.
            return None
        if in_place:
            out = c
        if out is not None and (out.dtype is not dtype or not _resize(out, a, b, c)):
            return None
        is_scaled = alpha != 1 or beta != 1
        if not has_addend:
            beta = 0
        elif c is out:
            c = None
        elif beta == 0:  # It must not be read, as it may hold NaN.
            if c.device != a.device or _shape(a, b, c) is None:
                return None
            c = None
        owner, precision, kernel = order
        is_exact = precision == "exact" and (a.is_floating_point() or a.is_complex())
        if is_exact and not ((block := blocks.current()) and not block.is_backward):
            return None  # The float gradients of integer layers keep PyTorch's bits.
        try:
            if precision == "invariant" and has_addend and not is_scaled and dtype in _HALVES:
                result = _add_after_rounding(a, b, args[0], out, kernel)
            else:
                result = _multiply(a, b, c, out, alpha, beta, is_scaled, dtype, precision, kernel)
        except (TypeError, ValueError) as refusal:
            if is_exact:
                # Falling back would give an inexact result. `@` would hide a TypeError's message.
                raise RuntimeError(str(refusal)) from None
            return None
        except MemoryError as error:  # Programs catch PyTorch's own error, to try a smaller batch.
            first: BaseException = error
            while isinstance(first, MemoryError) and first.__cause__:
                first = first.__cause__
            raise first from None
        if result is not None:
            with blocks.COUNTING:
                owner.calls += 1
        return result


def _add_after_rounding(a: Any, b: Any, addend: Any, out: Any, kernel: str | None) -> Any:
    """Round the product and then add, as `linear` does if its batch is not contiguous.

    A row then has the same bits at any batch size. Only types with wider sums need this.
    """
    if not state.are_plain_and_alike(a, addend, out) or _shape(a, b, addend) is None:
        return None
    product = _multiply(a, b, None, None, 1, 0, False, a.dtype, "invariant", kernel)
    if product is None:
        return None
    return torch.add(product, addend, out=product if out is None else out)


def _shape(a: Any, b: Any, addend: Any) -> tuple[int, ...] | None:
    """Of the result, or None if the arguments do not fit together."""
    (*rows, inner), right = a.shape, b.shape
    shape = (*rows, right[-1]) if len(right) > 1 else tuple(rows)
    fits = addend is None or _broadcast(addend.shape, shape) == shape
    return shape if fits and inner == right[-2:][0] else None


_broadcast = recent(broadcast)


def _resize(out: Any, a: Any, b: Any, addend: Any) -> bool:
    """Give `out` the result's shape, as PyTorch would. False if it would refuse."""
    shape = _shape(a, b, addend)
    if out.shape == shape:
        return True
    if shape is None or any(out is each for each in (a, b, addend)):
        return False
    if (1, *out.shape) == shape:  # From `matmul` of a vector. Resizing would lose the stride.
        out.unsqueeze_(0)
        return True
    if out.numel():
        warnings.warn(f"an output of shape {tuple(out.shape)} was resized to {shape}", stacklevel=1)
    out.resize_(shape)
    return True


_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}
_RANKS_WITH_ADDEND = {"addmm": (2, 2), "baddbmm": (3, 3), "addmv": (2, 1)}

PRODUCTS = {
    **{name + form: AtenProduct(*ranks) for name, ranks in _RANKS.items() for form in ("", ".out")},
    **{
        name + form: AtenProduct(*ranks, has_addend=True, in_place=form == "_")
        for name, ranks in _RANKS_WITH_ADDEND.items()
        for form in ("", ".out", "_")
    },
}
"""By the name of the operator. `matmul`, `linear`, `einsum` and their kin end in these."""
