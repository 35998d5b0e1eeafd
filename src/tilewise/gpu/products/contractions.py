"""Plans for products whose operands are tensors. The pre-pass does the permutation.

A method that has a pre-pass anyway reads the tensors in it (permuting.py). For the other methods,
which would read a matrix in place, the pre-pass is a gather into one plane (gathers.py), which may
also turn a complex product into a real one (real_form.py).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

from tilewise.core.contraction import Contraction, lies_along_batch, with_rows_in_batch
from tilewise.core.plan import Plan
from tilewise.core.problem import Product
from tilewise.core.sizes import index_of_least
from tilewise.gpu.arguments import MAX_AXES
from tilewise.gpu.card import Card
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import by_residues, choice, gathers, permuting
from tilewise.gpu.products.real_form import real_form
from tilewise.gpu.products.subproblem import Subproblem

_MOST_TINY_TERMS = 512  # The threads of smaller products read along the batch anyway.
_DOUBT_OF_A_BATCH = 1.1  # Its tiles share less, so it must win by more than the model errs.

KERNELS = gathers.GATHER, *permuting.KERNELS


class _Way(NamedTuple):
    """A product of plain matrices, and the planes that are gathered for it."""

    product: Product
    planes: dict[int, gathers.Plane]
    note: str

    @classmethod
    def gathering(cls, product: Product) -> Self:
        dense, planes = product, {}
        for array, matrix in enumerate((product.a, product.b)):
            if matrix.modes or _lies_across(product, array):
                dense, planes[array] = gathers.with_plane(dense, array)
        names = " and ".join("ab"[array] for array in planes)
        return cls(dense, planes, f"the pre-pass gathers the axes of {names} in planes")

    def planned(self, plan: Callable[[Product], Plan]) -> LaunchPlan:
        inner = plan(self.product)
        assert isinstance(inner, LaunchPlan)
        return gathers.after_gathers(inner, self.planes, self.note) if self.planes else inner


def _is_tiny(product: Product) -> bool:
    return product.m * product.n * product.k <= _MOST_TINY_TERMS


def _lies_across(product: Product, array: int) -> bool:
    return not _is_tiny(product) and lies_along_batch(product, array, (product.a, product.b)[array])


def _time(product: Product, card: Card) -> float:
    option = choice.choose(Subproblem.whole(product), card)
    return (by_residues(option, card) or option).time


def _rivals(product: Product, usual: _Way, card: Card) -> Iterator[tuple[float, _Way]]:
    """With their times."""
    if not _is_tiny(product) and (found := real_form(product, usual.planes)):
        real, planes = found
        option = choice.choose(Subproblem.whole(real), card)
        if option.on_tensor_cores:
            note = "the pre-pass gathers one operand as real 2×2 matrices, for a float32 product"
            yield option.time + gathers.time_of(planes, card), _Way(real, planes, note)
    of_a, of_b = (with_rows_in_batch(product, array) for array in (0, 1))
    for batched in of_a, of_b, of_a and with_rows_in_batch(of_a, 1):
        if batched and len(batched.batch) < MAX_AXES:
            way = _Way.gathering(batched)
            time = _time(way.product, card) + gathers.time_of(way.planes, card)
            yield _DOUBT_OF_A_BATCH * time, way


def plan_contraction(
    problem: Contraction, product: Product, card: Card, plan: Callable[[Product], Plan]
) -> Plan:
    """`product` is the contraction's, and `plan` takes one of plain matrices."""
    if product.k == 0:
        return plan(product)
    way, fused = _Way.gathering(product), None
    if not problem.promises_bits:
        if way.planes and not (_lies_across(product, 0) or _lies_across(product, 1)):
            fused = permuting.plan(
                problem, way.product, card, lambda own: _Way.gathering(own).planned(plan)
            )
        if rivals := list(_rivals(product, way, card)):
            own = _time(way.product, card) + (0 if fused else gathers.time_of(way.planes, card))
            if best := index_of_least([own, *(time for time, _ in rivals)]):
                way, fused = rivals[best - 1][1], None
    return fused or way.planned(plan)
