"""Whether to take a call that was meant for cuBLAS, and how.

native/hook/judge.cpp has already left to cuBLAS the calls that need no planner's opinion.
"""

from typing import NamedTuple, Self, cast, get_args

from tilewise import gpu
from tilewise.blas.enums import DTYPES
from tilewise.blas.planning import Factor, folded, plan_for
from tilewise.blas.status import BlasError, Status
from tilewise.core.activation import Activation
from tilewise.core.dtypes import Kind
from tilewise.core.plan import NativePlan
from tilewise.core.problem import Axis, Epilogue, Matrix, Precision, Product
from tilewise.core.sizes import where
from tilewise.core.view import Encoding
from tilewise.gpu.card import Card
from tilewise.gpu.products import by_residues, choice, plan_product
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.timings.rates import Unit

_ACTIVATIONS: tuple[Activation | None, ...] = None, "relu", "gelu_tanh"  # As in native/c/offer.h.

# The share of the tensor cores' peak that cuBLAS gets on an H100, in the layouts that come here.
_INT8_SHARE_ON_HOPPER = 0.25


def cublas_time(problem: Product, card: Card) -> float:
    """In microseconds, and on the low side: its arithmetic at the card's peak rate."""
    terms = problem.batch_size * problem.m * problem.n * problem.k
    if problem.accumulator.kind is Kind.INTEGER:
        share = _INT8_SHARE_ON_HOPPER if card.tier == "wgmma" else 1
        rate = share * card.rates.multiply_adds(Unit.TENSOR_INT8)
    elif problem.accumulator.real_itemsize == 8:
        rate = card.rates.multiply_adds(Unit.TENSOR_FLOAT64)
    else:
        rate = card.rates.multiply_adds(Unit.FLOAT32)
    parts = 4 if problem.accumulator.kind is Kind.COMPLEX else 1
    return terms * (parts / rate / card.multiprocessors)


class Offer(NamedTuple):
    device: int
    precision: Precision | None  # In place of the call's own.
    activation: Activation | None
    addend: Matrix | None  # In place of c.
    addend_stride: int
    is_scaled: bool  # By an alpha or a beta that is not one.

    @classmethod
    def of(cls, device: int, precision: str, epilogue: list[int], numbers: list[int]) -> Self:
        """From the words of native/c/offer.cpp."""
        if precision and precision not in get_args(Precision):
            raise BlasError(Status.NOT_INITIALIZED, f"there is no precision {precision!r}")
        (activation, code, alignment), (alpha, beta, *_, ld, stride) = epilogue, numbers
        addend = None
        if dtype := DTYPES.get(code):
            addend = Matrix(Encoding(dtype), dtype.itemsize, ld * dtype.itemsize, alignment)
            stride *= dtype.itemsize
        is_scaled = bool(addend and (alpha != Factor.ONE.value) | (beta != Factor.ONE.value))
        chosen = cast(Precision | None, precision or None)
        return cls(device, chosen, _ACTIVATIONS[activation], addend, stride, is_scaled)

    def plan(self, problem: Product) -> NativePlan | None:
        """None leaves the call to cuBLAS."""
        problem = self._amended(problem)
        if self.precision not in (None, "full", "fast"):
            keeps_bits = self.precision == "invariant" or (
                problem.precision != "exact" and self.activation in (None, "relu")
            )
            return plan_for(problem, self.device, 1) if keeps_bits else None
        card, problem = gpu.backend(self.device).card, folded(problem)
        option = choice.choose(Subproblem.whole(problem), card)
        way = by_residues(option, card)
        if (way or option).time >= cublas_time(problem, card):
            return None
        if way is None:
            return plan_product(problem, card, lambda *_: option)
        return way.plan_in(way.sizes)  # With no room for it, cuBLAS is faster than small panels.

    def _amended(self, problem: Product) -> Product:
        if self.precision and problem.accumulator.kind >= Kind.FLOAT:
            problem = problem._replace(precision=self.precision)
        if self.addend is None:
            scaled = problem.epilogue.scaled or problem.precision == "reproducible"
            epilogue = problem.epilogue._replace(scaled=scaled, activation=self.activation)
            return problem._replace(epilogue=epilogue)
        addend = self.addend._replace(
            row_stride=where(problem.m > 1, self.addend.row_stride, 0),
            column_stride=where(problem.n > 1, self.addend.column_stride, 0),
        )
        return problem._replace(
            batch=tuple(Axis(size, (*own, self.addend_stride)) for size, own in problem.batch),
            epilogue=Epilogue(self.is_scaled, bias=addend, activation=self.activation),
        )
