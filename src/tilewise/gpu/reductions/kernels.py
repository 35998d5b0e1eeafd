"""The kernels for reductions and updates. A reduction's is a kind of sum with a way to read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tilewise.core import dtypes
from tilewise.core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, UINT64, DType, Kind
from tilewise.core.problem import FIXED_POINT_WORDS, Term
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.reductions.structs import ReduceArguments, StatisticArguments, UpdateArguments

THREADS = 256
VECTOR_BYTES = 16
UPDATES_PER_THREAD = 4
_EXACT_SUMS_PER_BLOCK = 32
_SUMMED = Term.VALUE, Term.SQUARE, Term.PRODUCT

# The lists of types in readers.cuh.
_TYPE_LISTS = {
    "Integers": [dtype for dtype in dtypes.ALL if dtype.kind <= Kind.INTEGER],
    "NarrowFloats": [dtypes.FLOAT16, dtypes.BFLOAT16, FLOAT32],
    "WideFloats": [FLOAT32, FLOAT64],
    "Complexes": [COMPLEX64, COMPLEX128],
    "OneOf<double>": [FLOAT64],
}


@dataclass(frozen=True)
class Reader:
    kernel: Kernel
    places: int = 1  # Among the outputs, for each thread ...
    neighbours: int = 1  # ... and the outputs in each place.
    pass_bytes: int = 64  # What a dense one loads at a time.


@dataclass(frozen=True)
class Family:
    """The kernels that make one kind of partial sum."""

    sum_size: int  # In bytes, as stored between launches.
    scattered: Reader
    merge: Reader
    types: tuple[DType, ...]  # What the next three read.
    rows: Mapping[Term, Reader]
    columns: Mapping[Term, Reader]
    short: Mapping[Term, Reader]
    most_outputs: int = THREADS  # That a block has room for.

    def kernels(self) -> Iterator[Kernel]:
        typed = (*self.rows.values(), *self.columns.values(), *self.short.values())
        return (reader.kernel for reader in (self.scattered, self.merge, *typed))


def _kernel(name: str, sum_type: str, reader: str, blocks: int) -> Kernel:
    header = "reduce/exact.cuh" if "Expansion" in sum_type else "reduce/readers.cuh"
    function = f"reduce<{sum_type}, {reader}>"
    return Kernel(name, header, function, ReduceArguments, THREADS, resident_blocks=blocks)


def _dense(name: str, sum_type: str, reader: str, term: Term, *options: object) -> Kernel:
    word = term.name.lower()
    reader_type = f"{reader}<{', '.join([f'Term::{word}', *map(str, options)])}>"
    # An exact product needs more registers than four blocks leave.
    blocks = 3 if sum_type == "Expansion" and term is not Term.VALUE else 4
    return _kernel(f"{name}_{word}_{reader.lower()}", sum_type, reader_type, blocks)


def _family(
    name: str, sum_type: str, sum_size: int, element: str, types: str, terms: tuple[Term, ...]
) -> Family:
    """`element` is what the scattered reader converts to, and `types` what the others take."""
    width = {8: 4, 16: 2, 24: 2, 32: 1}[sum_size]  # The outputs that a thread has registers for.
    scattered = f"Scattered<{element}, {4 if 'Complex' in element else 8}>"
    short = _kernel(f"{name}_short", sum_type, f"ShortRuns<{types}, {max(width, 2)}>", blocks=3)
    return Family(
        sum_size,
        scattered=Reader(_kernel(f"{name}_scattered", sum_type, scattered, blocks=2)),
        short=dict.fromkeys(terms, Reader(short, places=max(width, 2))),
        merge=Reader(_kernel(f"{name}_merge", sum_type, "Partials", blocks=4)),
        types=tuple(_TYPE_LISTS[types]),
        rows={term: Reader(_dense(name, sum_type, "Rows", term, types)) for term in terms},
        columns={
            term: Reader(_dense(name, sum_type, "Columns", term, types, width), neighbours=width)
            for term in terms
        },
    )


INTEGER = _family("integer", "Integer", 8, "u64", "Integers", _SUMMED)
PLAIN = _family("plain", "double", 8, "double", "NarrowFloats", _SUMMED)
COMPENSATED = _family("compensated", "Compensated", 16, "double", "WideFloats", _SUMMED)
SCALED = _family("scaled", "Scaled", 24, "double", "OneOf<double>", (Term.SQUARE,))
COMPLEX = _family(
    "complex", "Parts<Compensated>", 32, "Complex<double>", "Complexes", (Term.PRODUCT,)
)


def _in_stretches(term: Term, usual: Reader) -> Reader:
    word = term.name.lower()
    reader, blocks = f"RowStretches<Term::{word}>", 4
    if usual.neighbours > 1:
        reader, blocks = f"ColumnStretches<Term::{word}, {usual.neighbours}>", 3
    kernel = _kernel(usual.kernel.name.replace("plain", "float_float"), "double", reader, blocks)
    return replace(usual, kernel=replace(kernel, header="reduce/stretches.cuh"))


FLOAT_FLOAT = {
    usual: _in_stretches(term, usual)
    for term, usual in (*PLAIN.rows.items(), *PLAIN.columns.items())
}
"""What stands in for a reader on a card with slow float64."""

_EXACT_MERGE = Reader(_kernel("exact_merge", "Expansion", "ExactPartials", blocks=2))


def _exact_family(name: str, parts: int, reader: str, terms: tuple[Term, ...] = ()) -> Family:
    sum_type = "Expansion" if parts == 1 else "Parts<Expansion>"
    scattered = Reader(_kernel(name, sum_type, reader, blocks=2))
    return Family(
        parts * FIXED_POINT_WORDS * 8,
        scattered=scattered,
        merge=_EXACT_MERGE,
        types=tuple(_TYPE_LISTS["WideFloats"]),
        rows={
            term: Reader(_dense("exact", sum_type, "Rows", term, "WideFloats")) for term in terms
        },
        columns={},
        short={},
        most_outputs=_EXACT_SUMS_PER_BLOCK // parts,
    )


EXACT = _exact_family("exact_scattered", 1, "Scattered<double, 8>", _SUMMED)
EXACT_LONG_INTEGERS = _exact_family("exact_long_integers", 1, "TwoFactors")
EXACT_COMPLEX = _exact_family("exact_complex", 2, "TwoFactors")


def _sampler(name: str, sum_type: str, reader: str, blocks: int) -> Kernel:
    header, function = "reduce/statistics.cuh", f"reduce_statistic<{sum_type}, {reader}>"
    return Kernel(name, header, function, StatisticArguments, THREADS, resident_blocks=blocks)


def _for_statistics(reader: Reader) -> dict[Term, Reader]:
    return dict.fromkeys((Term.MEAN, Term.VARIANCE), reader)


def _moments_family(name: str, sum_type: str, sum_size: int, element: str) -> Family:
    scattered = f"ScatteredSamples<{element}, {4 if 'Complex' in element else 8}>"
    return Family(
        sum_size,
        scattered=Reader(_sampler(f"{name}_scattered", sum_type, scattered, blocks=2)),
        merge=Reader(_sampler(f"{name}_merge", sum_type, "Partials", 1 if sum_size > 64 else 2)),
        types=(),
        rows={},
        columns={},
        short={},
    )


def _real_moments_family(
    name: str,
    sum_type: str,
    sum_size: int,
    types: str,
    width: int,
    row_blocks: int,
    column_bytes: int,
) -> Family:
    """Where fewer blocks fit, each keeps more loads in flight, as far as its registers allow."""
    row_bytes = 256 // row_blocks
    rows = _sampler(f"{name}_rows", sum_type, f"SampleRows<{types}, {row_bytes}>", row_blocks)
    reader = f"SampleColumns<{types}, {width}, {column_bytes}>"
    columns = _sampler(f"{name}_columns", sum_type, reader, blocks=2)
    short = _sampler(f"{name}_short", sum_type, f"ShortRuns<{types}, {width}>", blocks=2)
    return replace(
        _moments_family(name, sum_type, sum_size, "double"),
        types=tuple(_TYPE_LISTS[types]),
        rows=_for_statistics(Reader(rows, pass_bytes=row_bytes)),
        columns=_for_statistics(Reader(columns, neighbours=width, pass_bytes=column_bytes)),
        short=_for_statistics(Reader(short, places=width)),
    )


MOMENTS = _real_moments_family(
    "moments", "Moments", 32, "NarrowFloats", width=4, row_blocks=4, column_bytes=96
)
WIDE_MOMENTS = _real_moments_family(
    "wide_moments", "WideMoments", 56, "WideFloats", width=2, row_blocks=2, column_bytes=64
)
COMPLEX_MOMENTS = _moments_family("complex_moments", "Parts<WideMoments>", 112, "Complex<double>")


def _exact_moments_family(parts: int, sums: int) -> Family:
    name, sum_type = f"exact_{'complex_' * (parts - 1)}moments", f"ExactMoments<{parts}>"
    return Family(
        sums * FIXED_POINT_WORDS * 8,
        scattered=Reader(_sampler(name, sum_type, f"ExactSamples<{parts}>", blocks=2)),
        merge=Reader(_sampler(f"{name}_merge", sum_type, f"ExactMomentPartials<{parts}>", 2)),
        types=(),
        rows={},
        columns={},
        short={},
        most_outputs=_EXACT_SUMS_PER_BLOCK // (2 * parts),
    )


EXACT_MOMENTS = {
    (parts, sums): _exact_moments_family(parts, sums)
    for parts in (1, 2)
    for sums in (parts, parts + 1)
}
"""By the parts of a sample, and the sums in a record."""


def _update(name: str, function: str) -> Kernel:
    return Kernel(name, "reduce/update.cuh", function, UpdateArguments, THREADS, resident_blocks=3)


UPDATE_DENSE = _update("dense_update", "update_dense")
UPDATE_SCATTERED = {
    dtype: _update(f"scattered_update_{dtype}", f"update_scattered<{element}>")
    for dtype, element in (
        (UINT64, "u64"),
        (FLOAT32, "float"),
        (FLOAT64, "double"),
        (COMPLEX64, "Complex<float>"),
        (COMPLEX128, "Complex<double>"),
    )
}

_FAMILIES = (
    *(INTEGER, PLAIN, COMPENSATED, SCALED, COMPLEX, EXACT, EXACT_LONG_INTEGERS, EXACT_COMPLEX),
    *(MOMENTS, WIDE_MOMENTS, COMPLEX_MOMENTS, *EXACT_MOMENTS.values()),
)

ALL = (
    *dict.fromkeys(kernel for family in _FAMILIES for kernel in family.kernels()),
    *(reader.kernel for reader in FLOAT_FLOAT.values()),
    UPDATE_DENSE,
    *UPDATE_SCATTERED.values(),
)
