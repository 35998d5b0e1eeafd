"""Which kernels give the right answer: by the types for floats, and by the values for integers."""

from typing import NamedTuple

from tilewise.core.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, Kind
from tilewise.core.plan import Encoded
from tilewise.core.problem import Product
from tilewise.core.sizes import maximum, minimum
from tilewise.cpu.products.kernels import Kernel, catalogue


class Range(NamedTuple):
    least: int
    greatest: int

    @classmethod
    def of(cls, dtype: DType) -> "Range":
        """All that an integer or bool type holds."""
        values = 2 if dtype is BOOL else 256**dtype.itemsize
        return cls(-values // 2, values // 2 - 1) if dtype.signed else cls(0, values - 1)

    @property
    def magnitude(self) -> int:
        return max(-self.least, self.greatest)

    def within(self, other: "Range") -> bool:
        return other.least <= self.least and self.greatest <= other.greatest

    def __str__(self) -> str:
        return f"[{self.least}, {self.greatest}]"


_BIT, _INT8, _UINT8 = Range(0, 1), Range(-128, 127), Range(0, 255)


def _either(limit: int) -> tuple[Range, Range]:
    return Range(-limit, limit - 1), Range(-limit, limit - 1)


# What each method's words can hold of A and of B.
_HOLDS = {
    "any bit": (_BIT, _BIT),
    "bit count": (_BIT, _BIT),
    "int8 by int8": (_INT8, _INT8),
    "int8 by uint8": (_INT8, _UINT8),
    "uint8 by int8": (_UINT8, _INT8),
    "uint8 by uint8": (_UINT8, _UINT8),
    "int16 pairs": _either(2**15),
    "int32": _either(2**31),
    "int64": _either(2**63),
    "float32": _either(2**24),
    "float64": _either(2**53),
}

# The largest sum, in magnitude, up to which a lane holds every integer.
_EXACT_UP_TO = {INT32: 2**31 - 1, INT64: 2**63 - 1, FLOAT32: 2**24, FLOAT64: 2**53}


class Condition(NamedTuple):
    """What an integer method needs of the operands' values. None asks for nothing."""

    a: Range | None
    b: Range | None
    product: int | None  # The most that the two largest magnitudes may give when multiplied.

    def holds(self, a: Range, b: Range) -> bool:
        return (
            (self.a is None or a.within(self.a))
            and (self.b is None or b.within(self.b))
            and (self.product is None or a.magnitude * b.magnitude <= self.product)
        )

    def encode(self) -> Encoded:
        return tuple(False if need is None else (True, need) for need in self)

    def __str__(self) -> str:
        needs = [f"{name} in {held}" for name, held in (("a", self.a), ("b", self.b)) if held]
        if self.product is not None:
            needs.append(f"max|a|·max|b| ≤ {self.product}")
        return " and ".join(needs)


ALWAYS = Condition(None, None, None)


def condition(kernel: Kernel, problem: Product, swapped: bool) -> Condition:
    """Lanes are emptied after each block of K, so they need to be exact for that depth only."""
    result = problem.c.dtype
    # Modular arithmetic needs no more bits of an operand, or of a sum, than the result has.
    wraps = kernel.lane.kind is Kind.INTEGER and result is not BOOL
    a: Range | None = None
    b: Range | None = None
    if not wraps or kernel.group == 32 or kernel.element.itemsize < result.itemsize:
        a, b = _HOLDS[kernel.name.removeprefix("unfused ")]
    product = None
    if not wraps or kernel.lane.itemsize < result.itemsize:
        depth = maximum(1, minimum(problem.k, kernel.block_steps * kernel.group))
        product = _EXACT_UP_TO[kernel.lane] // depth
    # Either need may imply the other. What meets only zeros need not fit.
    if a and b and product is not None:
        if a.magnitude * b.magnitude <= product:
            product = None
        elif product <= min(a.greatest, b.greatest):
            a = b = None
    return Condition(b, a, product) if swapped else Condition(a, b, product)


def usable_kernels(problem: Product, isa: str) -> list[Kernel]:
    """For an integer product, each still has its `condition`."""
    methods = catalogue(isa)
    if problem.accumulator is BOOL:
        names = ["any bit", "int16 pairs", "int32"]
    elif problem.accumulator.kind is Kind.INTEGER:
        names = [*_HOLDS, "unfused float32", "unfused float64"]
        names.remove("any bit")
    else:
        name = "float64" if problem.accumulator.real_itemsize == 8 else "float32"
        if problem.precision == "reproducible":
            return [kernel for kernel in methods[name] if not kernel.dot]
        names = [name, f"unfused {name}"]
        if problem.accumulator.kind is Kind.COMPLEX:
            dots = [kernel for name in names for kernel in methods.get(name, ()) if kernel.dot]
            name = problem.accumulator.name
            return [*(methods.get(name) or methods[f"unfused {name}"]), *dots]
        if problem.accumulator is FLOAT32 and problem.a.dtype is problem.b.dtype is BFLOAT16:
            names.append("bfloat16 pairs")
    return [kernel for name in names for kernel in methods.get(name, ())]
