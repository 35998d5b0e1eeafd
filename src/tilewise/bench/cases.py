"""What a benchmark is: a call of ours, the peers beside it, and the ratio that it should reach."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tilewise.core import dtypes
from tilewise.core.activation import Activation
from tilewise.core.dtypes import BOOL, FLOAT64, INT32, DType, Kind
from tilewise.core.formats import Format
from tilewise.core.problem import Precision
from tilewise.ops import promotion
from tilewise.ops.scheme import Block
from tilewise.ops.subscripts import Subscripts

Unit = Literal["FLOP", "OP", "B", "call"]

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def _size_text(size: int) -> str:
    if size > 2**14 and size.bit_count() == 1:
        return "2" + str(size.bit_length() - 1).translate(_SUPERSCRIPTS)
    return str(size)


@dataclass(frozen=True)
class ArraySpec:
    dtype: DType
    shape: tuple[int, ...]
    transposed: bool = False
    format: Format | None = None  # Values of `dtype` are quantised to this.
    block: Block = (None, None)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Without any scales."""
        return self.size * self.format.bits // 8 if self.format else self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return "×".join(map(_size_text, self.shape))


@dataclass(frozen=True)
class Work:
    """One call of a public function."""

    function: str
    operands: tuple[ArraySpec, ...]
    values: str = "random"  # Or "byte values", or the name of a recipe in `data`.
    scalars: tuple[float, ...] = ()  # Arguments that come before the arrays.
    axes: tuple[int, ...] | None = None
    dtype: DType | None = None
    precision: Precision = "full"
    gram: bool = False  # Both operands are views of one array: `a.T @ a`.
    squared: bool = False
    kernel: str | None = None
    chunks: int | None = None  # The operands are Dask arrays, whose blocks have this side.
    out: bool = False  # A product of floats goes to an array that is passed as `out=`.
    bias: bool = False  # A product gains a row of biases, of the type of `b`.
    residual: bool = False  # That bias is a whole matrix instead.
    activation: Activation | None = None
    by_pointers: bool = False  # A batch goes to `blas.gemm_batched_ex`, as tables of addresses.
    numpy_call: str | None = None  # Our product is this call of NumPy's, under `accelerate`.
    grouped: bool = False  # Each row of `a` meets one matrix of `b`, which is drawn at random.
    copies: int = 1  # Our calls take turns with so many of `b`, lest a cache hold ours alone.
    modulus: int = 0  # Of a product, whose operands are then residues.
    skip_nan: bool = False
    subscripts: str = ""  # Of an `einsum`, with an output and no ellipsis.
    float_float: bool | None = None  # Whether a GPU adds as if its float64 were slow.

    @property
    def index_sizes(self) -> dict[str, int]:
        return Subscripts.of(self.subscripts).sizes([operand.shape for operand in self.operands])

    @property
    def arrays(self) -> tuple[ArraySpec, ...]:
        """The operands, and then any bias or the ends of the groups."""
        b = self.operands[-1]
        if self.grouped:
            return *self.operands, ArraySpec(INT32, b.shape[:1])
        rows = self.operands[0].shape[-2:-1] if self.residual else ()
        bias = ArraySpec(b.dtype, (*rows, *b.shape[-1:]))
        return (*self.operands, bias) if self.bias else self.operands

    @property
    def result_type(self) -> DType:
        types = [operand.dtype for operand in self.operands]
        if self.in_place:
            return types[-1]
        default = BOOL if types == [BOOL, BOOL] else promotion.default_result(types, False)
        is_float = self.function in ("norm", "mean", "var") and not self.squared
        if is_float and default.kind is Kind.INTEGER:
            default = FLOAT64
        elif self.function in ("norm", "var"):
            default = dtypes.REAL_TYPES.get(default, default)
        return self.dtype or default

    @property
    def in_place(self) -> bool:
        """Whether the last operand receives the result."""
        return self.function == "axpy"

    @property
    def result_size(self) -> int:
        first, last = self.operands[0], self.operands[-1]
        if self.function == "matmul":
            return math.prod(first.shape[:-1]) * (last.shape[-1] if len(last.shape) > 1 else 1)
        if self.subscripts:
            return math.prod(self.index_sizes[at] for at in Subscripts.of(self.subscripts).output)
        if self.in_place:
            return last.size
        if self.axes is None:
            return 1
        return first.size // math.prod(first.shape[axis] for axis in self.axes)

    def amount(self, unit: Unit) -> int:
        """The operations that a product needs, or the least bytes to read and write."""
        if unit == "call":
            return 1
        if unit == "B":
            distinct = self.operands[:1] if self.gram else self.operands
            read = sum(operand.nbytes for operand in distinct)
            return read + self.result_size * self.result_type.itemsize
        per_step = 8 if self.result_type.kind is Kind.COMPLEX else 2
        if self.subscripts:
            return per_step * math.prod(self.index_sizes.values())
        return per_step * self.result_size * self.operands[0].shape[-1]

    def _product_text(self) -> str:
        a, b = self.operands
        cube = len(b.shape) == 2 and len({*a.shape, *b.shape}) == 1
        text = f"{a.shape[0]}³" if cube else f"{a} @ {b}"
        if a.transposed or b.transposed:
            text += f" a{'.T' * a.transposed}@{'a' if self.gram else 'b'}{'.T' * b.transposed}"
        return text

    def __str__(self) -> str:
        words = ["·".join(dict.fromkeys((x.format or x.dtype).name for x in self.operands))]
        if self.dtype is not None:
            words[0] += f"→{self.dtype}"
        if self.function == "matmul":
            words.append(self._product_text())
        elif self.subscripts:
            words += [self.subscripts, ", ".join(map(str, self.operands))]
        else:
            words += [self.function + "²" * self.squared, str(self.operands[0])]
        if blocks := [operand.block for operand in self.operands if operand.format]:
            sizes = ("×".join(str(size or "k") for size in block) for block in blocks)
            words.append(f"in blocks of {' and '.join(sizes)}")
        if self.grouped:
            words.append("in groups")
        if self.modulus:
            words.append(f"modulo {self.modulus}")
        if self.skip_nan:
            words.append("skip_nan")
        if self.bias:
            words.append("+ matrix" if self.residual else "+ bias")
        if self.activation is not None:
            words.append(self.activation)
        if self.axes is not None:
            words.append("axis " + ",".join(map(str, self.axes)))
        if self.values != "random":
            words.append(self.values)
        if self.chunks is not None:
            words.append(f"Dask chunks of {self.chunks}")
        if self.float_float is not None:
            words.append("in float-float" if self.float_float else "in float64")
        if self.by_pointers:
            words.append("by pointers")
        if self.numpy_call is not None:
            words.append(f"by NumPy's {self.numpy_call}")
        if self.out:
            words.append("with out=")
        if self.precision != "full":
            words.append(f'"{self.precision}"')
        return " ".join(words) + (f", {self.kernel}" if self.kernel else "")


def product(
    types: str,
    sides: int | tuple[int, int, int],
    layout: str = "nn",
    *,
    batch: tuple[int, ...] = (),
    to: str | None = None,
    **options: Any,
) -> Work:
    """`types` is one name or two. `sides` is m, n, k. In `layout`, "t" transposes an operand."""
    m, n, k = (sides,) * 3 if isinstance(sides, int) else sides
    names = types.split()
    a = ArraySpec(dtypes.named(names[0]), (*batch, m, k), layout[0] == "t")
    b = ArraySpec(dtypes.named(names[-1]), (*batch, k, n), layout[1] == "t")
    return Work("matmul", (a, b), dtype=None if to is None else dtypes.named(to), **options)


def contraction(dtype: str, subscripts: str, sizes: Mapping[str, int]) -> Work:
    shapes = (tuple(sizes[index] for index in term) for term in Subscripts.of(subscripts).inputs)
    operands = tuple(ArraySpec(dtypes.named(dtype), shape) for shape in shapes)
    return Work("einsum", operands, subscripts=subscripts)


def layer(work: Work, activation: Activation | None = None) -> Work:
    return replace(work, bias=True, activation=activation)


def with_residual(work: Work) -> Work:
    return replace(work, bias=True, residual=True)


def streaming(function: str, dtype: str, shape: int | tuple[int, ...], /, **options: Any) -> Work:
    """A function that passes once over its operands: a reduction, or `axpy`."""
    operand = ArraySpec(dtypes.named(dtype), (shape,) if isinstance(shape, int) else shape)
    operands = (operand,) * (2 if function in ("vecdot", "axpy") else 1)
    alpha = {Kind.BOOL: 1, Kind.INTEGER: 3}.get(operand.dtype.kind, 0.375)
    return Work(function, operands, scalars=(alpha,) if function == "axpy" else (), **options)


@dataclass(frozen=True)
class Peer:
    name: str
    library: str
    """Whose arrays and functions it uses: "NumPy", "PyTorch", "CuPy" or "tilewise"."""
    function: Callable[..., Any] | None = None
    """Takes the library's module and the operands, in place of the library's usual function."""
    substitute: Callable[[Work], Work] | None = None
    """The work that it does in place of ours, on the same values."""
    by_rate: bool = False
    """Compare bytes per second and not times, as the substitute moves other bytes."""
    bind: Callable[..., Callable[[], Any]] | None = None
    """In place of `function`: takes the module and our own operands, and returns the call."""
    gives_array: bool = True


@dataclass(frozen=True)
class NewShapes:
    """Many products of distinct shapes."""

    count: int
    timed: Literal["first call", "first pass", "later passes"]
    """First calls are timed one by one, and differ in the row count. A pass is one loop over
    shapes that differ in every side; the first is the one after `tilewise.release()`."""

    def describe(self, work: Work) -> str:
        a, b = work.operands
        if self.timed == "first call":
            return f"{a.dtype} a[:m]@w{'.T' * b.transposed}, first call at {self.count} row counts"
        return f"{self.count} shapes up to {work}, {self.timed}"


@dataclass(frozen=True)
class Program:
    title: str
    steps: Callable[[Any], Iterator[Any]]
    """One of `workloads`, with its sizes."""
    library: Literal["PyTorch", "CuPy"] = "PyTorch"
    tolerance: float = 2e-5
    """How far the hook may move its result, as a share of the norm."""


@dataclass(frozen=True)
class Case:
    work: Work
    peers: Sequence[Peer]
    """The floor is a ratio to the fastest of these."""
    floor: float | None = None
    goal: float | Literal["read", "copy"] | None = None
    """A ratio to the fastest of all peers, or one of the machine's memory rates."""
    others: Sequence[Peer] = ()
    """Peers that count for the goal alone."""
    rate_floor: float | None = None
    """In place of a ratio: what we must do in a second."""
    from_host: bool = False
    """The operands are NumPy arrays, which each call takes to the GPU."""
    counts: Unit | None = None
    per_thread: bool = False
    """The floor and the goal are multiplied by the thread count."""
    no_larger_error: bool = False
    """The floor also asks for an error no larger than the peer's."""
    tiers: tuple[str, ...] | None = None
    """The kernel families that it applies to, if not all."""
    tier_cap: str | None = None
    """Our GPU kernels come from no better family than this one."""
    threads: int | None = None
    may_shorten: bool = False
    """A peer that would take seconds is timed on the first rows of the product."""
    slow_kernel: bool = False
    """So is our own call, and only those rows are checked."""
    new_shapes: NewShapes | None = None
    """These are timed in place of the work, which gives their type and the range of their sides."""
    rotations: int = 0
    """The errors are those of `a` after this many products with orthogonal matrices."""
    copy_floor: float | None = None
    """It passes, whatever its ratio, if it moves its bytes at this share of the copy rate."""
    copy_goal: float | None = None
    """In place of a ratio: a share of the copy rate."""
    program: Program | None = None
    """A step of this is timed in place of the work, with the cuBLAS hook and without."""

    @property
    def unit(self) -> Unit:
        if self.counts is not None:
            return self.counts
        if self.work.function not in ("matmul", "einsum"):
            return "B"
        return "FLOP" if self.work.result_type.kind >= Kind.FLOAT else "OP"

    def __str__(self) -> str:
        if self.program is not None:
            return self.program.title
        if self.new_shapes is not None:
            return self.new_shapes.describe(self.work)
        words = [str(self.work)]
        if self.rotations:
            words.append(f"{self.rotations} rotations")
        if self.tier_cap is not None:
            words.append(f"{self.tier_cap} tier")
        if self.threads is not None:
            words.append(f"{self.threads} thread{'s' * (self.threads > 1)}")
        return ", ".join(words)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    cases: Sequence[Case]
    kind: Literal["speed", "ladder", "sweep", "memory", "programs"] = "speed"
    """A ladder's cases differ in the kernel alone. A sweep's many short cases take turns together,
    and only the worst are shown."""
    mean_floor: float | None = None
    """For the geometric mean of the ratios."""
    shortest_counted: float = 0
    """The mean and the worst leave out cases that take the peer no more seconds than this."""
    mean_goal: float | None = None
    after_threads: int = 0
    """So many Python threads make threaded calls first, and stay alive during the row."""
    group_size: int | None = None
    """So many of a sweep's cases are in memory at a time, if not all."""

    @property
    def groups(self) -> list[Sequence[Case]]:
        """The cases that take turns together."""
        size = (self.group_size or len(self.cases)) if self.kind in ("sweep", "programs") else 1
        return [self.cases[at : at + size] for at in range(0, len(self.cases), size)]
