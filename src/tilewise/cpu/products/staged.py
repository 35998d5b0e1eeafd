"""Plans for products modulo q, and for exact ones. native/gemm/staged.h has the idea."""

import math
from abc import abstractmethod
from typing import NamedTuple

from tilewise.core.dtypes import FLOAT32, FLOAT64, INT8, INT32, UINT32, DType
from tilewise.core.exact import METHOD
from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Matrix, Product
from tilewise.core.residues import Basis, as_int64, basis_for
from tilewise.core.sizes import ceil_div, index_of_least, maximum, minimum, where
from tilewise.core.view import MAX_ALIGNMENT, Encoding
from tilewise.cpu.encoding import encode_product
from tilewise.cpu.machine import ISA_NUMBERS, Description
from tilewise.cpu.products.methods import usable_kernels
from tilewise.cpu.products.packed import safest
from tilewise.cpu.products.route import Route, find_route
from tilewise.cpu.products.schedule import (
    CYCLES_WORTH_A_THREAD,
    CYCLES_WORTH_THE_GIL,
    encode_route,
    even_part,
    make_schedule,
)

_PANEL_BYTES = 64 << 20  # Of one operand's planes.
_TILE_BYTES = 4 << 20  # Of one thread's sums.
_ITEM_BYTES = 8 << 20  # Of the planes and sums of a product that one thread takes whole.
_LONGEST_MODULAR_DEPTH = 2048  # A longer one would need smaller panels, and more moduli.
_PASS_CYCLES = 3.0  # For an element of one plane.
_ITEM_CYCLES, _PLANE_CYCLES, _ROW_CYCLES = 1500, 500, 90  # For starting each.
_GRAIN = 32
_WIDE_SUMS_TILE = 8


class _Planes(NamedTuple):
    number: int
    entry: DType
    sums: DType
    depth: int
    along_k: tuple[bool, bool]  # How the lines of a and of b run.


class _Staging(NamedTuple):
    route: Route  # Of one tile of one plane.
    panel: tuple[int, int, int]
    task_items: int
    threads: int
    cycles: float


def _matrix(dtype: DType, columns: int) -> Matrix:
    """Rows take an odd number of cache lines, so that they fall into different sets."""
    pitch = (ceil_div(columns * dtype.itemsize, 64) | 1) * 64
    return Matrix(Encoding(dtype), pitch, dtype.itemsize, MAX_ALIGNMENT)


def _staging(problem: Product, planes: _Planes, isa: str, threads: int) -> _Staging:
    count, entry, sums, depth, along_k = planes
    m, n, items = problem.m, problem.n, problem.batch_size
    most_lines = _PANEL_BYTES // (count * _matrix(entry, depth).row_stride)
    rows, columns = (minimum(size, even_part(size, most_lines, _GRAIN)) for size in (m, n))
    passes = _PASS_CYCLES * count * (m * n + (m + n) * depth)
    work = items * (passes + count * m * n * depth / 64)
    workers = where(work > 8 * CYCLES_WORTH_A_THREAD, threads, 1)
    item_bytes = count * ((m + n) * _matrix(entry, depth).row_stride + m * n * sums.itemsize)
    whole_items = (workers == 1) | ((items >= 4 * workers) & (item_bytes < _ITEM_BYTES))

    area = _TILE_BYTES // (count * sums.itemsize)
    area = where(whole_items, area, minimum(area, ceil_div(rows * columns, 2 * workers)))
    height = minimum(rows, even_part(rows, math.isqrt(1 << int(area.bit_length())), _GRAIN))
    width = minimum(columns, even_part(columns, area // height, _GRAIN))
    a, b = (
        _matrix(entry, depth) if is_along else _matrix(entry, lines).transposed()
        for is_along, lines in zip(along_k, (rows, columns), strict=True)
    )
    accumulator = UINT32 if sums is INT32 else sums
    tile = Product(
        height, width, depth, (), a, b.transposed(), _matrix(sums, width), accumulator, "full"
    )
    route = safest(tile, [find_route(each, tile, False) for each in usable_kernels(tile, isa)])
    products = count * (route.total_cycles + _PLANE_CYCLES) * (m / height) * (n / width)
    each = _ITEM_CYCLES + count * m * _ROW_CYCLES + passes + products
    cycles = items * each * (maximum(problem.k, 1) / maximum(depth, 1))
    task_items = where(whole_items, ceil_div(items, 8 * workers), 0)
    return _Staging(route, (rows, columns, depth), task_items, workers, cycles)


def _sharing(threads: int) -> str:
    return "one thread" if threads == 1 else f"{threads} threads"


class _StagedPlan(NativePlan):
    def __init__(self, problem: Product, staging: _Staging, machine: Description) -> None:
        self._problem, self._staging, self._machine = problem, staging, machine
        self.cycles = staging.cycles

    @abstractmethod
    def _method(self) -> str: ...

    def _encode(self, kind: PlanKind) -> Encoded:
        route, panel, task_items, threads, _ = self._staging
        schedule = make_schedule(route, 1, False, self._machine.l2_size)
        tile = encode_route(route.kernel, False, route.problem, schedule)
        whole = ISA_NUMBERS[self._machine.isa], encode_product(self._problem)
        return kind, whole, tile, panel, task_items, threads

    def describe(self) -> list[str]:
        route, (rows, columns, depth), _, threads, _ = self._staging
        panels = f"panels of {rows}×{columns}×{depth}"
        return [self._method(), f"kernel: {route.kernel}", f"{_sharing(threads)}, in {panels}"]


class ExactPlan(_StagedPlan):
    def __init__(self, problem: Product, machine: Description, threads: int) -> None:
        planes = _Planes(1, FLOAT32, FLOAT64, problem.k, (True, True))
        super().__init__(problem, _staging(problem, planes, machine.isa, threads), machine)

    def _method(self) -> str:
        return METHOD

    def encode(self) -> Encoded:
        return self._encode(PlanKind.EXACT)


def _runs_along_k(operand: Matrix, lines: int) -> bool:
    """For its planes, which follow the operand as long as their lines are not short."""
    return bool((lines < _GRAIN) | (abs(operand.column_stride) <= abs(operand.row_stride)))


class ModularPlan(_StagedPlan):
    def __init__(self, problem: Product, machine: Description, threads: int) -> None:
        a, b, modulus = problem.a, problem.b, problem.epilogue.modulus
        depth = even_part(maximum(problem.k, 1), _LONGEST_MODULAR_DEPTH, 1)
        along_k = _runs_along_k(a, problem.m), _runs_along_k(b.transposed(), problem.n)

        def candidate(entry: DType, sums: DType, *limits: int) -> tuple[Basis, _Staging]:
            basis = basis_for(modulus, a.dtype, b.dtype, depth, *limits)
            planes = _Planes(basis.planes, entry, sums, depth, along_k)
            return basis, _staging(problem, planes, machine.isa, threads)

        found = candidate(INT8, INT32, 2**8, 2**30), candidate(FLOAT32, FLOAT64, 2**24, 2**52)
        self._basis, staging = found[index_of_least([staging.cycles for _, staging in found])]
        super().__init__(problem, staging, machine)

    def _method(self) -> str:
        return str(self._basis)

    def encode(self) -> Encoded:
        basis = self._basis
        moduli = [(p, basis.inverse(p), basis.weight(p)) for p in basis.moduli]
        return self._encode(PlanKind.MODULAR), as_int64(basis.modulus), basis.total_weight, moduli


class WideSumsPlan(NativePlan):
    """It needs no planes, which pays for thin and tiny products."""

    def __init__(self, problem: Product, machine: Description, threads: int) -> None:
        m, n, k = problem.m, problem.n, problem.k
        down, across = ceil_div(m, _WIDE_SUMS_TILE), ceil_div(n, _WIDE_SUMS_TILE)
        # For each tile, result, term, and entry that a tile reads.
        each = 400.0 * down * across + m * n * (40 + 1.5 * k) + (m * across + n * down) * 1.5 * k
        self.cycles = problem.batch_size * each
        self._problem, self._isa = problem, machine.isa
        self._threads = where(self.cycles > 8 * CYCLES_WORTH_A_THREAD, threads, 1)

    def describe(self) -> list[str]:
        return ["whole terms in sums of 192 bits, reduced at the end", _sharing(self._threads)]

    def encode(self) -> Encoded:
        whole = ISA_NUMBERS[self._isa], encode_product(self._problem)
        modulus, brief = (
            as_int64(self._problem.epilogue.modulus),
            self.cycles < CYCLES_WORTH_THE_GIL,
        )
        return PlanKind.WIDE_SUMS, whole, modulus, self._threads, brief


def plan_modular(problem: Product, machine: Description, threads: int) -> NativePlan:
    plans = ModularPlan(problem, machine, threads), WideSumsPlan(problem, machine, threads)
    return plans[index_of_least([plan.cycles for plan in plans])]
