"""The subscripts of `einsum`, and the axes of `tensordot`. An index is one character."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewise.core.caching import recent
from tilewise.core.sizes import where

Shape = tuple[int, ...]
Axes = int | tuple[Shape, Shape]

# The axes of an ellipsis or of `tensordot` get letters that nobody types.
_FIRST_UNNAMED = 0x3400
_MOST_AXES = 256


class Subscripts(NamedTuple):
    """With an index for each axis."""

    inputs: tuple[str, ...]
    output: str

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"

    def sizes(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """Of each index. A size of one stretches to that in another operand."""
        sizes: dict[str, int] = {}
        for position, (term, shape) in enumerate(zip(self.inputs, shapes, strict=True)):
            own: dict[str, int] = {}
            for index, size in zip(term, shape, strict=True):
                if own.setdefault(index, size) != size:
                    raise ValueError(
                        f"{_named(index)} is repeated in operand {position}, "
                        f"with the sizes {own[index]} and {size}"
                    )
                known = sizes.get(index, 1)
                if not (known == size) | (known == 1) | (size == 1):
                    raise ValueError(
                        f"{_named(index)} has size {size} in operand {position}, "
                        f"but {known} in an earlier one"
                    )
                sizes[index] = where(size == 1, known, size)
        return sizes

    @property
    def groups(self) -> tuple[str, str]:
        """The result's indices that only the first operand has, and those of the last alone."""
        a, b = _among(self.inputs[0], self.output), _among(self.inputs[-1], self.output)
        return _without(a, b), _without(b, a)

    @property
    def order_in_memory(self) -> str:
        """Of a fresh result of one or two operands, such that nothing needs to be permuted twice.

        It follows the subscripts alone, so a compiler that traces the call can know it.
        """
        rows, columns = self.groups
        if not (rows and columns):
            return _among(self.inputs[-1 if columns else 0], self.output)
        sides = sorted((rows, columns), key=lambda side: max(map(self.output.index, side)))
        return "".join([_without(self.output, rows + columns), *sides])

    def mapped(self, operands: Sequence[bool]) -> "Subscripts":
        """With a new first axis in the result and in these operands."""
        index = _without(unnamed(0, _MOST_AXES), str(self))[0]
        pairs = zip(operands, self.inputs, strict=False)
        return Subscripts(tuple(index * has + term for has, term in pairs), index + self.output)

    def of_gradient(self, operand: int, shape: Shape) -> "Subscripts":
        """From the result's gradient and any other operand, where there are no diagonals.

        It lacks the axes of the operand along which it is the same, and those of size one.
        """
        inputs = self.output, *self.inputs[:operand], *self.inputs[operand + 1 :]
        axes = zip(self.inputs[operand], shape, strict=True)
        own = "".join(index for index, size in axes if size != 1)
        return Subscripts(inputs, _among(own, "".join(inputs)))

    @classmethod
    def of(cls, text: str) -> "Subscripts":
        """Undoes `str`."""
        inputs, output = _split(text)
        return cls(tuple(inputs), output)


def _among(term: str, others: str) -> str:
    return "".join(index for index in dict.fromkeys(term) if index in others)


def _without(term: str, others: str) -> str:
    return "".join(index for index in term if index not in others)


def unnamed(first: int, count: int) -> str:
    return "".join([chr(_FIRST_UNNAMED + at) for at in range(first, first + count)])


def _named(index: str) -> str:
    is_unnamed = 0 <= ord(index) - _FIRST_UNNAMED < 2 * _MOST_AXES
    return "an axis of '...'" if is_unnamed else f"index {index!r}"


def for_people(subscripts: Subscripts) -> str:
    """With free letters in place of the unnamed ones, as far as they go."""
    text = str(subscripts)
    free = (letter for letter in "zyxwvutsrqponmlkjihgfedcba" if letter not in text)
    strange = (index for index in dict.fromkeys(text) if ord(index) >= _FIRST_UNNAMED)
    return text.translate({ord(old): new for old, new in zip(strange, free, strict=False)})


@recent
def _split(text: str) -> tuple[list[str], str]:
    """The inputs and the output, which may still have ellipses."""
    left, arrow, output = text.replace(" ", "").partition("->")
    inputs = left.split(",")
    for term in (*inputs, output):
        for character in term.replace("...", "", 1):
            if not character.isalpha():
                raise ValueError(
                    f"the subscripts {text!r} have a stray {character!r}: "
                    "each term takes letters, and one '...'"
                )
    letters = re.sub("[.,]", "", left)
    if not arrow:
        return inputs, "..." + "".join(sorted(at for at in letters if letters.count(at) == 1))
    for index in output.replace("...", ""):
        if output.count(index) > 1:
            raise ValueError(f"index {index!r} is repeated in the output of {text!r}")
        if index not in letters:
            raise ValueError(f"index {index!r} of the output of {text!r} is in no operand")
    return inputs, output


def check_subscripts(text: Any, operands: int) -> str:
    if not isinstance(text, str):
        raise TypeError(
            f"the subscripts come first, as a string such as 'ij,jk->ik', not {type(text).__name__}"
        )
    if (terms := len(_split(text)[0])) != operands:
        raise ValueError(f"the subscripts {text!r} are for {terms} operand(s), not {operands}")
    return text


@recent
def sums_an_operand_alone(text: str) -> bool:
    """Whether one of several has a summed index that no other has."""
    inputs, output = _split(text)
    letters = "".join(index for term in inputs for index in set(term) - {"."})
    return len(inputs) > 1 and any(letters.count(at) == 1 for at in _without(letters, output))


@recent
def parse(text: str, ranks: Shape) -> Subscripts:
    inputs, output = _split(text)
    spreads = []
    for position, (term, rank) in enumerate(zip(inputs, ranks, strict=True)):
        spreads.append(rank - len(term.replace("...", "")))
        if spreads[-1] < 0 or (spreads[-1] and "..." not in term):
            raise ValueError(f"operand {position} has {rank} axes, but the subscripts {term!r}")
    widest = max(spreads)
    if widest and "..." not in output:
        raise ValueError(f"the output of {text!r} needs '...', for {widest} axes of the operands")
    # A step of a longer call comes with such letters already.
    free = _without(unnamed(0, _MOST_AXES), text)[:widest]
    spelled = (
        term.replace("...", free[widest - n :]) for term, n in zip(inputs, spreads, strict=True)
    )
    return Subscripts(tuple(spelled), output.replace("...", free))


def parse_paired_axes(axes: Any) -> Axes:
    """Those of `tensordot`, as a value that cannot change."""

    def number(axis: Any) -> int:
        if isinstance(axis, bool) or not (isinstance(axis, int) or hasattr(axis, "__index__")):
            raise TypeError(f"axes must be an integer, or two sequences of integers, not {axes!r}")
        return operator.index(axis)

    def is_sequence(value: Any) -> bool:
        if isinstance(value, int):  # PyTorch's compiler cannot ask a symbol for an attribute.
            return False
        return isinstance(value, (list, tuple, range)) or bool(getattr(value, "ndim", 0))

    if not is_sequence(axes):
        return number(axes)
    if len(axes) != 2:
        raise ValueError(f"axes must have a sequence for each of the two operands, not {axes!r}")
    a, b = (tuple(map(number, side if is_sequence(side) else [side])) for side in axes)
    return a, b


def paired(axes: Axes, a: Shape, b: Shape) -> Subscripts:
    """Those of `tensordot`, for operands of these shapes."""
    if isinstance(axes, int):
        if not 0 <= axes <= min(len(a), len(b)):
            raise ValueError(f"cannot sum over {axes} axes of the shapes {a} and {b}")
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    if len(axes[0]) != len(axes[1]):
        raise ValueError(f"the axes {axes[0]} of a and {axes[1]} of b do not pair up")
    for name, own, shape in (("a", axes[0], a), ("b", axes[1], b)):
        for axis in own:
            if not -len(shape) <= axis < len(shape):
                raise ValueError(f"axis {axis} is out of bounds for {name}, of shape {shape}")
        if len({axis % len(shape) for axis in own}) < len(own):
            raise ValueError(f"the axes {own} of {name} repeat one")
    left, right = unnamed(0, len(a)), list(unnamed(len(a), len(b)))
    for i, j in zip(*axes, strict=True):
        if a[i] != b[j]:
            raise ValueError(f"axis {i} of a has size {a[i]}, but axis {j} of b has {b[j]}")
        right[j] = left[i]
    second = "".join(right)
    return Subscripts((left, second), _without(left, second) + _without(second, left))
