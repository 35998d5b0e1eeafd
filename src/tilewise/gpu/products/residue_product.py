"""The one launch that multiplies all planes of residues, and stores a byte for each sum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from tilewise.core.caching import forget_plans
from tilewise.core.dtypes import INT8, UINT32
from tilewise.core.problem import Axis, Product
from tilewise.core.sizes import minimum, round_up
from tilewise.gpu.arguments import I64, MAX_AXES, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import choice, coding, crt, structs, tensor
from tilewise.gpu.products.cost import Division, PrepassCost
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.operands import TmaOperand
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.products.tensor_kernels import BYTES

SQUARE_SIDE = 256
CHUNK_BYTES = 16
_SHORTEST_SIDE, _SHORTEST_K = 192, 128
_SLOWER_THAN_A_COPY = 1.2  # Of the passes before and after.


class Floors(NamedTuple):
    rows: Address = 0
    per_matrix: I64 = 0


class ResidueProductArguments(NamedTuple):
    product: structs.TensorArguments
    reducers: Address = 0
    chosen: Address = 0
    matrices: Divisor = Divisor()
    a_floors: Floors = Floors()
    b_floors: Floors = Floors()
    doubts: structs.Redo = structs.Redo()
    any_doubt: Address = 0


def _like(kernel: Kernel) -> Kernel:
    """That for byte planes, whose engine, tiles and timings it shares."""
    return replace(
        kernel,
        name=f"{kernel.tier}_residues",
        header="staged/product.cuh",
        function=f"residue_product<{kernel.function.replace('ByteMethod<i32>', 'ResidueMethod')}>",
        arguments=ResidueProductArguments,
        waits_itself=False,
    )


_MMA, _RING = BYTES[UINT32].mma, BYTES[UINT32].ring
assert _RING
KERNELS = {kernel.tier: _like(kernel) for kernel in (_MMA.kernel, *_RING.kernels)}

_forcing: list[bool] = []


@contextmanager
def forced(taken: bool = True) -> Iterator[None]:
    """Take residues wherever they can run, or nowhere, in the whole process. It is for checks."""
    _forcing.append(taken)
    forget_plans()
    try:
        yield
    finally:
        _forcing.pop()
        forget_plans()


def is_forced() -> bool:
    return bool(_forcing) and _forcing[-1]


def is_worth_a_look(problem: Product, card: Card) -> bool:
    """Whether the kernel may take it, and its sizes give it a chance."""
    if problem.precision not in ("full", "fast") or problem.groups or coding.has_codes(problem):
        return False
    if card.tier == "portable" or len(problem.batch) == MAX_AXES:
        return False
    if _forcing or choice._steering:
        return is_forced() and problem.k > 0 and not choice.is_careful(problem)
    return (minimum(problem.m, problem.n) >= _SHORTEST_SIDE) & (problem.k >= _SHORTEST_K)


def _tile(card: Card) -> tensor.AnyTile:
    assert _RING
    if card.tier != "wgmma":
        return _MMA
    return RingTile(_RING, _RING.heights[0], _RING.widest, "b" if card.multiprocessors > 1 else "")


def row_bytes(n: int) -> int:
    """Of the sums."""
    return round_up(n, CHUNK_BYTES)


def _into_bytes(panel: Subproblem, address: int) -> Subproblem:
    problem = panel.problem._replace(accumulator=UINT32, resumed=None, n=row_bytes(panel.problem.n))
    return Subproblem(problem, panel.addresses).into_buffer(address, INT8, problem.n)


def time(panel: Subproblem, planes: int, card: Card) -> float:
    cost = tensor.main_cost(_into_bytes(panel, 0), _tile(card), LINE_BYTES, PrepassCost())
    problem = panel.problem
    traffic = problem.batch_size * (problem.m * problem.n + (problem.m + problem.n) * problem.k)
    estimate = cost._replace(blocks=planes * cost.blocks).on(card)
    return estimate.time(Division(problem.k), planes * traffic, 0, card.multiprocessors)


def time_of_passes(launches: int, traffic: int, card: Card) -> float:
    byte = _SLOWER_THAN_A_COPY * 1e6 / card.rates.bandwidth
    return launches * card.timings.shared.prepass_launch + traffic * byte


def _launch(
    part: Subproblem,
    a: TmaOperand,
    b: TmaOperand,
    card: Card,
    left_out: structs.Redo,
    **fields: Any,
) -> Launch:
    launch = tensor.main_launch(
        part, card, _tile(card), a, b, LINE_BYTES, (INT8,), Workspace(), redo=left_out
    )
    arguments = ResidueProductArguments(launch.arguments, **fields)
    return launch._replace(kernel=_like(launch.kernel), arguments=arguments)


def multiply(
    panel: Subproblem,
    planes: tuple[TmaOperand, TmaOperand],
    moduli: crt.Moduli,
    card: Card,
    workspace: Workspace,
    left_out: structs.Redo,
    chosen: int = 0,
) -> tuple[Launch, crt.PlanesOfSums]:
    problem = panel.problem
    pitch = row_bytes(problem.n)
    plane_size = problem.batch_size * problem.m * pitch
    sums = crt.PlanesOfSums(workspace.reserve(moduli.planes * plane_size), pitch, plane_size)
    batch = Axis(moduli.planes, (0, 0, 0)), *problem.batch
    layered = replace(panel, problem=problem._replace(batch=batch))
    a, b = (
        own._replace(batch_steps=(operand.matrix_count, *own.batch_steps))
        for own, operand in zip(planes, (panel.a, panel.b), strict=True)
    )
    fields = {"reducers": moduli.copies, "matrices": Divisor.of(problem.batch_size)}
    part = _into_bytes(layered, sums.data)
    return _launch(part, a, b, card, left_out, chosen=chosen, **fields), sums


def check(
    panel: Subproblem,
    planes: tuple[TmaOperand, TmaOperand],
    plane: int,
    card: Card,
    cleared: structs.Redo,
    **fields: Any,
) -> Launch:
    """`plane` is that of the magnitudes."""

    def only_magnitudes(own: TmaOperand, matrices: int) -> TmaOperand:
        address = own.map.address + plane * own.side.plane_size
        return own._replace(
            map=own.map._replace(address=address, sizes=(*own.map.sizes[:2], matrices))
        )

    a, b = map(only_magnitudes, planes, (panel.a.matrix_count, panel.b.matrix_count))
    # It stores no sums. Their padded rows make TMA fill the last band of columns with zeros.
    part = _into_bytes(panel, a.map.address)
    matrices = Divisor.of(panel.problem.batch_size)
    return _launch(part, a, b, card, cleared, matrices=matrices, **fields)
