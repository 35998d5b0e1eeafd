"""The steps of an `einsum`, each of which takes one or two arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilewise.core.caching import recent
from tilewise.core.dtypes import REAL_TYPES, DType, Kind
from tilewise.core.problem import Precision
from tilewise.ops import promotion
from tilewise.ops.subscripts import Shape, Subscripts, parse


class Step(NamedTuple):
    positions: tuple[int, ...]  # Among the operands, and then the results of earlier steps.
    subscripts: Subscripts
    dtype: DType


def _pairs(whole: Subscripts, sizes: dict[str, int], in_order: bool) -> list[Sequence[int]]:
    """Positions in a list, from which they leave and to whose end their result comes."""
    if in_order or len(whole.inputs) <= 2:
        return [range(len(whole.inputs))]
    from opt_einsum.paths import auto

    # Sets of numbers have one order in every process, and so ties fall alike.
    *inputs, output = (frozenset(map(ord, term)) for term in (*whole.inputs, whole.output))
    return list(auto(inputs, output, {ord(index): size for index, size in sizes.items()}))


@recent
def steps_of(
    text: str,
    shapes: tuple[Shape, ...],
    types: tuple[DType, ...],
    result: DType,
    precision: Precision,
) -> tuple[Step, ...]:
    """The last gives the result. A precision that promises bits goes from left to right."""
    whole = parse(text, tuple(map(len, shapes)))
    sizes, count = whole.sizes(shapes), len(shapes)
    is_float = result.kind >= Kind.FLOAT
    if is_float and precision == "exact" and count > 2:
        raise TypeError(
            "for floats, precision='exact' takes two operands at most; "
            "'reproducible' gives the same bits everywhere too"
        )
    promises_bits = precision not in ("full", "fast")
    if count == 1 or (count == 2 and promises_bits):
        return (Step(tuple(range(count)), whole, result),)

    # Integers wrap, so the result's type has all the bits that matter.
    sums = result
    for dtype in types if is_float else ():
        sums = promotion.product_accumulator(dtype, dtype, sums)
    terms, kinds = dict(enumerate(whole.inputs)), [dtype.kind for dtype in types]
    steps: list[Step] = []

    def needed(inputs: Sequence[str], others: Sequence[str]) -> str:
        wanted = "".join([whole.output, *others])
        return "".join(index for index in dict.fromkeys("".join(inputs)) if index in wanted)

    def add_step(*positions: int) -> int:
        inputs = tuple(terms.pop(at) for at in positions)
        order = Subscripts(inputs, needed(inputs, [*terms.values()])).order_in_memory
        kinds.append(max(kinds[at] for at in positions))
        dtype = sums if kinds[-1] is Kind.COMPLEX else REAL_TYPES.get(sums, sums)
        own = Subscripts(inputs, order if terms else whole.output)
        steps.append(Step(positions, own, dtype if terms else result))
        terms[len(kinds) - 1] = order
        return len(kinds) - 1

    waiting = []
    for at, term in enumerate(whole.inputs):
        others = [other for position, other in terms.items() if position != at]
        waiting.append(add_step(at) if len(needed([term], others)) < len(set(term)) else at)
    reduced = Subscripts(tuple(terms[at] for at in waiting), whole.output)
    for taken in _pairs(reduced, sizes, promises_bits and is_float):
        first, *rest = chosen = [waiting[at] for at in sorted(taken)]
        for other in rest:
            first = add_step(first, other)
        waiting = [*(at for at in waiting if at not in chosen), first]
    return tuple(steps)


def follow(steps: Sequence[Step], operands: Sequence[Any], take: Callable[..., Any]) -> Any:
    """`take(step, arrays)` does one. Each result is let go once it has been used."""
    arrays = dict(enumerate(operands))
    for position, step in enumerate(steps, len(operands)):
        arrays[position] = take(step, [arrays.pop(at) for at in step.positions])
    (result,) = arrays.values()
    return result


def without_diagonals(
    subscripts: Subscripts, arrays: Sequence[Any], diagonal: Callable[[Any, int, int], Any]
) -> tuple[Subscripts, list[Any]]:
    """For a framework that differentiates those itself. A diagonal takes its first axis's place."""
    terms, taken = [], []
    for term, array in zip(subscripts.inputs, arrays, strict=True):
        for second in reversed(range(len(term))):
            if (first := term.index(term[second])) < second:
                array = diagonal(array, first, second)
        terms.append("".join(dict.fromkeys(term)))
        taken.append(array)
    return Subscripts(tuple(terms), subscripts.output), taken
