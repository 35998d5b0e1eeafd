"""PyTorch's matrix products, with its rules for shapes and types, on tilewise's kernels."""

import warnings
from typing import Any, NamedTuple

import torch

from tilewise.core import _native, dtypes
from tilewise.core.caching import recent
from tilewise.core.function import with_shortcut
from tilewise.frameworks.torch.state import PLAIN_CLASSES
from tilewise.ops.call import routine
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.preparation import prepare_addmm, prepare_gemm, prepare_matmul
from tilewise.ops.products import matmul_operation
from tilewise.ops.shapes import broadcast

TYPE_NAMES = {getattr(torch, dtype.name): dtype.name for dtype in dtypes.ALL}


def are_alike(first: Any, *others: Any) -> bool:
    """Plain tensors, of one type that we have, on one device. Any but the first may be None."""
    dtype, device = first.dtype, first.device
    for each in others:
        if each is not None and (
            type(each) not in PLAIN_CLASSES or each.dtype is not dtype or each.device != device
        ):
            return False
    return type(first) in PLAIN_CLASSES and dtype in TYPE_NAMES


def _multiply_in_python(a: Any, b: Any, bias: Any, out: Any, dtype: str) -> Any:
    result = prepare_matmul(a, b, out, dtype, None, None, None, bias).run()
    return result if out is None else out


@recent
def _routine_for(framework: Framework, _: Choice, has_bias: bool, dtype: str) -> _native.Routine:
    return routine(matmul_operation(dtype, None, None, None, has_bias), framework, None)


# As for the public `matmul`, a known call goes straight to the executor.
_multiply = with_shortcut(
    _multiply_in_python,
    _native.OperationShortcut([0, 1], [2], 3, False, [], [4], CHOSEN, _routine_for),
)


class Product(NamedTuple):
    ranks: tuple[int, int]
    has_addend: bool = False  # It is the first argument.
    in_place: bool = False

    def run(
        self, choice: Choice, *args: Any, beta: Any = 1, alpha: Any = 1, out: Any = None
    ) -> Any:
        """Returns None, with nothing written, for a call that PyTorch should run or refuse."""
        c, a, b = args[0] if self.has_addend else None, args[-2], args[-1]
        out = c if self.in_place else out
        if (a.ndim, b.ndim) != self.ranks or not are_alike(a, b, c, out):
            return None
        if a.ndim == 3 and len(a) != len(b):  # Unlike `matmul`, these do not broadcast.
            return None
        if out is not None and not _resize(out, a, b, c):
            return None
        token = CHOSEN.set(choice)
        try:
            if c is None or (alpha == beta == 1 and out is not c and not c.is_complex()):
                return _multiply(a, b, c, out, TYPE_NAMES[a.dtype])
            return _add_scaled(c, a, b, alpha, beta, out)
        except (TypeError, ValueError) as refusal:
            if choice.precision == "exact" and (a.is_floating_point() or a.is_complex()):
                # PyTorch's result would pass for exact. And its `@` hides a TypeError's message.
                raise RuntimeError(str(refusal)) from None
            return None
        except MemoryError as error:  # Programs catch PyTorch's own error, to try a smaller batch.
            first: BaseException = error
            while isinstance(first, MemoryError) and first.__cause__:
                first = first.__cause__
            raise first from None
        finally:
            CHOSEN.reset(token)


def _shape(a: Any, b: Any, addend: Any) -> tuple[int, ...] | None:
    """Of the result, or None if the arguments do not fit together."""
    shape = (*a.shape[:-1], b.shape[-1]) if b.ndim > 1 else tuple(a.shape[:-1])
    fits = addend is None or broadcast(addend.shape, shape) == shape
    return shape if fits and a.shape[-1] == b.shape[-min(b.ndim, 2)] else None


def _resize(out: Any, a: Any, b: Any, addend: Any) -> bool:
    """Give `out` the result's shape, as PyTorch would. False if it would refuse."""
    shape = _shape(a, b, addend)
    if out.shape == shape:
        return True
    if shape is None or any(out is each for each in (a, b, addend)):
        return False
    if out.numel():
        warnings.warn(f"an output of shape {tuple(out.shape)} was resized to {shape}", stacklevel=1)
    out.resize_(shape)
    return True


def _add_scaled(addend: Any, a: Any, b: Any, alpha: Any, beta: Any, out: Any) -> Any:
    """beta * addend + alpha * (a @ b), rounded once."""
    if out is addend:
        call = prepare_gemm(a, b, out, alpha, beta, None, None, None)
    elif _shape(a, b, addend) is None:
        return None
    else:
        call = prepare_addmm(a, b, addend, out, alpha, beta)
    result = call.run()
    return result if out is None else out


_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}
_RANKS_WITH_ADDEND = {"addmm": (2, 2), "baddbmm": (3, 3), "addmv": (2, 1)}

PRODUCTS = {
    **{name + form: Product(ranks) for name, ranks in _RANKS.items() for form in ("", ".out")},
    **{
        name + form: Product(ranks, True, form == "_")
        for name, ranks in _RANKS_WITH_ADDEND.items()
        for form in ("", ".out", "_")
    },
}
"""By the name of the operator. `matmul`, `linear`, `einsum` and their kin end in these."""
