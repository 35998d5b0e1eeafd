"""A call of a public function, apart from its arrays."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from torch._C import DisableTorchFunction

from tilewise.core.activation import Activation
from tilewise.core.problem import Precision, Term
from tilewise.ops import contractions, preparation, products, reductions
from tilewise.ops.call import Call
from tilewise.ops.defaults import resolve, using
from tilewise.ops.operation import Choice, Operation
from tilewise.ops.subscripts import Subscripts

# The term that each adds up, and whether it takes the root.
_REDUCTIONS = {
    "sum": (Term.VALUE, False),
    "vecdot": (Term.PRODUCT, False),
    "norm": (Term.SQUARE, True),
    "squared_norm": (Term.SQUARE, False),
}

_STATISTICS = {"mean": Term.MEAN, "var": Term.VARIANCE}

SCHEMA = (
    "str function, int[]? axes, bool keepdims, str? dtype, str? device, "
    "str precision, str? kernel, bool insists"
)
"""The fields of a Request, as the arguments of an operator."""


class Request(NamedTuple):
    # "matmul", "gemm", "axpy", one of the reductions, or one of layers.py. Exported programs hold
    # the fields, so further options follow the name: "nanvar:1" has skip_nan and a correction,
    # and "einsum:ij,j->i" has subscripts.
    function: str
    axes: Sequence[int] | None
    keepdims: bool
    dtype: str | None
    device: str | None
    precision: Precision
    kernel: str | None
    insists: bool

    @property
    def statistic(self) -> reductions.Reduce | None:
        """Its Operation, if it is a mean or a variance."""
        name, _, correction = self.function.partition(":")
        if (term := _STATISTICS.get(name.removeprefix("nan"))) is None:
            return None
        options = self._axis(), self.keepdims, self.dtype, self.precision
        skip_nan = name.startswith("nan")
        return reductions.statistic_operation(term, float(correction or 0), skip_nan, *options)

    @property
    def subscripts(self) -> Subscripts | None:
        """If it is a step of an `einsum`."""
        name, _, text = self.function.partition(":")
        return Subscripts.of(text) if name == "einsum" else None

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        """Counted from the end, for an operand that has passed the checks."""
        if self.axes is None or rank == 0:
            return tuple(range(-rank, 0))
        return tuple(axis % rank - rank for axis in self.axes)

    def operation(self, activation: Activation | None, has_bias: bool) -> Operation:
        """Enough to find the result's type, for the functions that return a new array."""
        if self.function == "matmul":
            return products.matmul_operation(self.dtype, self.precision, None, activation, has_bias)
        if statistic := self.statistic:
            return statistic
        if subscripts := self.subscripts:
            return contractions.step_operation(subscripts, self.dtype, self.precision)
        options = self._axis(), self.keepdims, self.dtype, self.precision, None
        term, root = _REDUCTIONS[self.function]
        return reductions.reduce_operation(term, root, *options)

    def run(
        self,
        x: Any,
        y: Any,
        bias: Any = None,
        activation: Activation | None = None,
        out: Any = None,
        scalars: tuple[complex, complex] = (1, 0),
    ) -> Any:
        """Run it at once, unseen by PyTorch. `y` is None where there is one operand."""
        with self.defaults(), DisableTorchFunction():
            return self._prepare(x, y, (bias, activation), out, *scalars).run()

    def defaults(self) -> AbstractContextManager[Any]:
        resolve(self.precision, self.kernel)  # Refuses unknown names.
        return using(Choice(self.precision, self.kernel, self.insists))

    def _axis(self) -> tuple[int, ...] | None:
        return None if self.axes is None else tuple(self.axes)

    def _prepare(
        self, x: Any, y: Any, epilogue: tuple[Any, Any], out: Any, alpha: complex, beta: complex
    ) -> Call:
        options = out, self.dtype, None, self.device, None
        match self.function:
            case "matmul":
                return preparation.prepare_matmul(x, y, *options, *epilogue)
            case "gemm":
                return preparation.prepare_gemm(x, y, out, alpha, beta, None, self.device, None)
            case "axpy":
                return preparation.prepare_axpy(alpha, x, out, self.device)
            case "sum":
                return preparation.prepare_sum(x, self._axis(), self.keepdims, *options)
            case "vecdot":
                return preparation.prepare_vecdot(x, y, self._axis(), self.keepdims, *options)
            case "norm" | "squared_norm":
                squared = self.function == "squared_norm"
                return preparation.prepare_norm(x, self._axis(), squared, self.keepdims, *options)
        operands = (x,) if y is None else (x, y)
        return preparation.prepare(self.operation(None, False), operands, out, self.device)


def unpack(inputs: Sequence[Any]) -> tuple[Request, Any, Any, Any, Any]:
    """An operator's Request, x, y, bias and activation. `compute` lacks the last two."""
    count = len(Request._fields)
    x, y, bias, activation = (*inputs[:-count], None, None)[:4]
    return Request(*inputs[-count:]), x, y, bias, activation
