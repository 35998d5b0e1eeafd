"""Plans for correctly rounded products, by the method of core/exact.py."""

from dataclasses import replace
from typing import NamedTuple

from tilewise.core.dtypes import FLOAT32, FLOAT64
from tilewise.core.exact import METHOD
from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div
from tilewise.core.view import Encoding
from tilewise.gpu.arguments import I32, I64, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import coding, conversions, staged, structs
from tilewise.gpu.products.kernels import COPY_ANY_FLOAT32, PREPASS_TILE, ProductKernel
from tilewise.gpu.products.operands import Prepass, TmaOperand
from tilewise.gpu.products.subproblem import Array, Subproblem, output_struct, shape_struct

_TEAM_THREADS, _SETTLED_TILE = 64, (8, 32)
_MEASURES_BYTES, _WORD_BYTES = 24, 8


class Lines(NamedTuple):
    values: Address
    measures: Address
    masks: Address
    number: I64


class ExactArguments(NamedTuple):
    a: Lines
    b: Lines
    length: I32
    words: I32
    sums: Address
    output: structs.Output
    shape: structs.Shape


KERNELS = MEASURE, SETTLE = tuple(
    Kernel(name, "staged/exact.cuh", name, ExactArguments, _TEAM_THREADS, resident_blocks=12)
    for name in ("measure_lines", "settle_sums")
)


def _lines(operand: Array, copy: TmaOperand, words: int, workspace: Workspace) -> Lines:
    number = operand.matrix_count * operand.rows
    measures = workspace.reserve(number * _MEASURES_BYTES)
    return Lines(
        copy.map.address, measures, workspace.reserve(number * words * _WORD_BYTES), number
    )


def _launches(panel: Subproblem, card: Card, workspace: Workspace) -> list[Launch]:
    expanding: list[Launch] = []
    if coding.has_codes(panel.problem):
        expanding, panel = conversions.expanded(panel, workspace)
    operands, words = [panel.a, panel.b], ceil_div(panel.problem.k, PREPASS_TILE)
    prepass = Prepass.over(operands, panel.problem.k, card)
    a, b = copies = [prepass.planes(each, workspace, itemsize=4) for each in operands]
    pairs = list(zip(operands, copies, strict=True))
    of_a, of_b = (_lines(operand, copy, words, workspace) for operand, copy in pairs)
    x, y = (
        copy.copy_of(replace(operand, matrix=operand.matrix._replace(encoding=Encoding(FLOAT32))))
        for operand, copy in pairs
    )
    products, sums = staged.product_of_planes(
        panel, (x, y), None, (FLOAT64, FLOAT64), card, workspace
    )
    strides = [
        (in_a * panel.a.rows, in_b * panel.b.rows, axis.strides[2])
        for in_a, in_b, axis in zip(a.batch_steps, b.batch_steps, panel.problem.batch, strict=True)
    ]
    shape = shape_struct(panel, ProductKernel(SETTLE, *_SETTLED_TILE), strides)
    output = output_struct(panel, direct=False)
    fields = ExactArguments(of_a, of_b, words * PREPASS_TILE, words, sums, output, shape)
    return [
        *expanding,
        prepass.launch(COPY_ANY_FLOAT32, a, b),
        Launch(MEASURE, of_a.number + of_b.number, fields),
        *products,
        Launch(SETTLE, shape.tiles, fields),
    ]


def plan_exact(problem: Product, card: Card) -> LaunchPlan:
    # The product in the middle widens the planes, and FP8 is expanded before they are written.
    entry_bytes = FLOAT32.itemsize * (1 + coding.has_codes(problem)) + FLOAT64.itemsize
    return staged.in_panels(
        problem,
        card,
        problem.k,
        staged.simple_need(entry_bytes, FLOAT64.itemsize),
        lambda panel, workspace: _launches(panel, card, workspace),
        METHOD,
    )
