"""Whatever a planner does with its sizes, a replay gives what Python itself would."""

import math
import operator
import random
from types import SimpleNamespace

import pytest

from tilewise.core import _native
from tilewise.core.caching import forget_plans
from tilewise.core.dtypes import UINT8
from tilewise.core.plan import encode_job
from tilewise.core.sizes import (
    ceil_div,
    gcd,
    index_of_least,
    maximum,
    minimum,
    subroutine,
    where,
)
from tilewise.core.view import HOST, Encoding, Layout, View


class Recorded:
    """A function of integers, run through the executor. Its results pass as a job's shape."""

    def __init__(self, function):
        self.plannings = 0

        def planner(threads, numbers, layouts, refusals):
            self.plannings += 1
            return encode_job(None, UINT8, HOST, shape=function(*layouts[0].shape))

        self._routine = _native.Routine(planner)

    def __call__(self, *inputs):
        layout = Layout(inputs, (0,) * len(inputs), Encoding(UINT8), HOST, 16)
        framework = SimpleNamespace(empty=lambda shape, *_: (list(shape), 0))
        return self._routine.run(framework, [View(0, layout, None)], None, (), lambda *_: None)


def outcome(function, inputs):
    try:
        return [int(value) for value in function(*inputs)]
    except ArithmeticError as error:
        return type(error)


@subroutine
def collatz(pair, limit):
    (size, other), steps = pair, 0
    while size > 1 and steps < limit:
        size, steps = 3 * size + 1 if size % 2 else size // 2, steps + 1
    return size + other, steps if steps else 0.5


STEPS = [
    *(getattr(operator, name) for name in ["add", "sub", "mul", "floordiv", "mod", "and_", "or_"]),
    *(getattr(operator, name) for name in ["lt", "le", "eq", "ne", "gt", "ge"]),
    minimum,
    maximum,
    gcd,
    ceil_div,
    lambda x, y: x << y % 70,
    lambda x, y: x >> y % 70,
    lambda x, y: abs(-x).bit_length(),
    lambda x, y: math.floor(x / y * 1.5),
    lambda x, y: math.ceil(maximum(x % 999, 0.5) ** 0.5 - y % 9),
    lambda x, y: x * 0.5 < y,
    lambda x, y: x < 2**63,
    lambda x, y: where(x > y, x, 7),
    lambda x, y: x if x % 3 else y,
    lambda x, y: max(x, y),
    lambda x, y: (3, 1, 4)[x % 3],
    lambda x, y: len({x % 4, y % 4}),
    lambda x, y: len(f"{x % 20}"),
    lambda x, y: index_of_least([x, y, 5]),
    lambda x, y: math.floor(2 * sum(collatz((x % 50, y % 7), 3))),
]


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed):
    source = random.Random(seed)
    program = [(source.choice(STEPS), *source.choices(range(3 + at), k=2)) for at in range(12)]

    def function(*values):
        values = list(values)
        for step, left, right in program:
            values.append(step(values[left], values[right]))
        return [value % 1_000_003 for value in values]

    recorded = Recorded(function)
    for _ in range(400):
        limit = source.choice([4, 4, 100, 100, 2**31, 2**63 - 1])
        inputs = [source.randint(-limit if seed % 2 else 1, limit) for _ in range(3)]
        assert outcome(recorded, inputs) == outcome(function, inputs), inputs


def test_a_planner_is_asked_once_for_each_way_through_it():
    recorded = Recorded(lambda x, y: [ceil_div(x, 8) if x > y else minimum(x, 5) + y])
    results = [recorded(x, y) for x in range(40) for y in range(40)]
    assert results == [
        [-(-x // 8) if x > y else min(x, 5) + y] for x in range(40) for y in range(40)
    ]
    assert recorded.plannings == 2


def test_the_ways_through_subroutines_add_up_and_do_not_multiply():
    @subroutine
    def digits(size):
        return sum(1 for power in range(8) if size >= 2**power)

    recorded, source = Recorded(lambda *sizes: list(map(digits, sizes))), random.Random(0)
    for _ in range(2000):
        sizes = [round(255 ** source.random()) for _ in range(4)]
        assert recorded(*sizes) == [size.bit_length() for size in sizes]
    assert recorded.plannings <= 8


def test_a_size_that_outlives_its_planning_is_a_plain_number():
    first = {}

    def with_a_cache(x, y):
        return [first.setdefault(x, x * 3) + y]

    recorded = Recorded(with_a_cache)
    for turn in range(2):
        assert [recorded(x, y) for x in (1, 2) for y in (5, 6)] == [[8], [9], [11], [12]]
        assert recorded.plannings == 2 + 2 * turn
        forget_plans()


def test_a_subroutine_may_not_use_its_callers_sizes_unseen():
    with pytest.raises(RuntimeError, match="not among its arguments"):
        Recorded(lambda x, y: [subroutine(lambda size: size + y)(x)])(1, 2)


def test_a_plan_that_was_begun_before_a_setting_changed_is_not_kept():
    recorded = Recorded(lambda x: forget_plans() or [x])
    assert [recorded(1), recorded(1), recorded.plannings] == [[1], [1], 2]


def test_the_stores_stay_within_their_limits_and_still_serve():
    forget_plans()
    recorded = Recorded(lambda x: [int(x)] * 500)
    for size in range(6000):
        assert recorded(size)[-1] == size
    jobs, tapes, tape_bytes = _native.census()
    assert (jobs <= 4096, tapes < 6000, tape_bytes <= 16 << 20) == (True, True, True)
    for size in range(6000):
        assert recorded(size)[-1] == size
    assert recorded.plannings < 11_000  # Dropping the oldest would miss every time.
    forget_plans()
