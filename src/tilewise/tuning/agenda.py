"""What to measure: an endless, seeded series of products, each with some of its candidates."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import NamedTuple

from tilewise.gpu.card import Card
from tilewise.gpu.products import choice
from tilewise.gpu.products.choice import Option
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.tuning import shapes
from tilewise.tuning.shapes import Shape

# Predicted microseconds.
_SLOWEST_PRODUCT = 1500
_SLOWEST_CANDIDATE = 6000
_CHEAP = 200  # Any kernel may have this long, however much faster another is.

_NEAR = 3  # Times the fastest candidate.
_LEADERS, _OTHERS = 4, 8
_ENOUGH = 60  # Products for each row.
_ROUND = ["held out"] + ["drawn", "drawn", "rare"] * 3


class Item(NamedTuple):
    shape: Shape
    held_out: bool  # From the fit, to judge it by.
    options: list[Option]


def options_of(shape: Shape, card: Card) -> list[Option]:
    return choice.options(choice.ways(Subproblem.whole(shape.problem()), card), card)


def _best_of_each_row(options: list[Option]) -> dict[str, Option]:
    """`options` has the fastest first."""
    by_method = {id(option.method): option for option in reversed(options)}
    slowest_first = sorted(by_method.values(), key=lambda option: -option.time)
    return {option.method.cost(option.subproblem).row.name: option for option in slowest_first}


def agenda(card: Card, seed: int = 0) -> Iterator[Item]:
    """Each row is tried even if it is predicted to lose, and rare rows get more products."""
    # Apart, so that the products that are drawn do not depend on the model.
    draws, source = Random(seed), Random(~seed)
    taken_by: dict[str, list[Shape]] = defaultdict(list)
    measured, sought = Counter[str](), Counter[str]()
    seen = set()
    for turn in count():
        purpose = _ROUND[turn % len(_ROUND)]
        rarest = min(taken_by, key=lambda row: measured[row] + sought[row], default=None)
        if purpose == "rare" and rarest and measured[rarest] + sought[rarest] < 2 * _ENOUGH:
            sought[rarest] += 1
            shape = shapes.near(source.choice(taken_by[rarest]), source)
        else:
            shape = shapes.draw(draws)
        if shape in seen or not shape.fits:
            continue
        seen.add(shape)
        options = sorted(options_of(shape, card), key=lambda option: option.time)
        fastest = options[0].time if options else math.inf  # Codes that are expanded have none.
        if fastest > _SLOWEST_PRODUCT:
            continue

        held_out = purpose == "held out"
        chosen = [option for option in options if option.time <= _NEAR * fastest]
        if not held_out:
            others = chosen[_LEADERS:]
            chosen[_LEADERS:] = source.sample(others, min(len(others), _OTHERS))
        for row, option in _best_of_each_row(options).items():
            wanted = held_out or measured[row] < _ENOUGH
            if option.time <= (_SLOWEST_CANDIDATE if wanted else max(_NEAR * fastest, _CHEAP)):
                chosen.append(option)
                measured[row] += not held_out
            if not held_out:
                taken_by[row].append(shape)
        yield Item(shape, held_out, list({id(option): option for option in chosen}.values()))
