"""Write saved runs into the tables of a page: `python tools/page.py PAGE RUN.json ...`.

Each machine has one section, between two comments. A run replaces the rows that it holds, and the
other rows stay. Where two runs hold the same row, the later one counts. The tables are for users:
a row is condensed to a line or a few, with no floors or verdicts.
"""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from tilewise.bench.results import CaseResult, DeviceResult, Report, RowResult, describe_failure
from tilewise.bench.suite import rows_for
from tilewise.bench.tables import device_notes, quantity, three_digits

Line = dict[str, str]

_END = "<!-- end of figures -->\n"
_COLUMNS = "row", "work", "our rate", "speed", "error", "worst case"

# For the rows whose titles are too terse to stand without their cases.
_DESCRIPTIONS = {
    "gpu-16-bit": "bfloat16 and float16 4096³ and 8192³, with and without transposes",
    "gpu-short-k": "float32 with K from 64 to 128, and results from 8192×8192 to 2²⁰×64",
    "gpu-heads": "float32: attention's two products, for 48 to 128 heads of about 1024 tokens",
    "gpu-middling": "float32 512³ to 2048³, and 128 to 256 rows times a matrix of side 4096 and up",
    "gpu-float64": "float64 with sides 1000 to 4096, and complex128 4096³",
    "gpu-tiny-batches": "batches of float products with sides 2 to 8",
    "gpu-few-rows": "float16: 1 to 64 rows times 4096×14336 weights",
    "gpu-reductions": "float32 sum, norm, vecdot and axpy over arrays of 1 GiB",
    "gpu-vector": "a float32, float16 or int8 matrix of side 16384 times one or four vectors",
    "gpu-batches": "batches of bfloat16, float16 and float32 products with sides 9 to 128",
    "gpu-pointer-batches": "`blas.gemm_batched_ex` on 16-bit and float32 matrices of side 9 to 128",
    "gpu-epilogue": "bfloat16 and float32 products with a bias and GELU",
    "gpu-layers": "60 bfloat16 `a @ w.T`, with 1 to 8192 rows and weights of sides 2048 to 20000",
    "gpu-4-bit-weights": "1 to 512 bfloat16 rows times about 4096×14336 int4 weights",
    "gpu-8-bit-weights": "1 to 64 bfloat16 rows times about 4096×14336 int8 weights",
    "gpu-invariant": 'the 60 layers of `gpu-layers`, with `precision="invariant"`',
    "gpu-hostile": "float32 with huge, tiny, widely spread, one-signed or non-finite values",
    "gpu-error": "float32 1024³ and 4096³ with normal, positive or widely spread values",
    "gpu-drift": "float32 2048² and complex64 1024², each turned 1000 times, on both tiers",
    "gpu-numpy": "NumPy's float32 products of sides 7000 to 9000, under `accelerate` with a GPU",
    "cpu-numpy": "NumPy's integer, bool and float16 products near 1000³, under `accelerate`",
    "cpu-floats": "float32, float64, complex64 and complex128, with sides from 256 to 2600",
    "cpu-thin": "a float32 or int8 matrix times a vector, and float32 32×2²⁰ @ 2²⁰×32",
    "cpu-reductions": "float32 sum, norm and vecdot over arrays of 256 MiB",
    "cpu-awkward-sums": "sums of int8, of float16, and of float32 2²⁴×4 along each axis",
    "cpu-shapes": "of 100 random float32 shapes, those that take NumPy over 20 µs",
    "cpu-threads": "float32 2048³ on each of several thread counts",
    "cpu-weights": "one float32 row times 50 million int8 or int4 weights, in blocks of 128",
    "cpu-exact-products": "exact products near 1500³, also of sparse and of whole values",
    "cpu-after-threads": "as `cpu-shapes`, after calls from 8 Python threads",
}

# The shorthand of labels and of peers' names, and what the page says for it.
_PLAIN_WORDS = {
    r"(\w+)·(\w+)": r"\1 times \2",
    r"(\w+)→(\w+)": r"\1 into \2",
    r" (a(?:\.T)?)@([ab](?:\.T)?)": r" as `\1 @ \2`",
    r"a\[:m\]@w\.T": "`a[:m] @ w.T`",
    r"NumPy's (@|dot|einsum|matrix_power)": r"NumPy's `\1` under `accelerate`",
    r"our matmul": "`tw.matmul`",
    r"out=": "`out=`",
    r"first pass": "first pass after `release()`",
    r' ("\w+")': r" with `precision=\1`",
    r", (naive|tiled|packed|shared|register|warps?|tensor|blocks|tuned)$": r' with `kernel="\1"`',
    r", (\w+) tier": r" with `TILEWISE_GPU_TIER=\1`",
    r" axis (\d)": r" along axis \1",
    r" byte values": " with values that fit a byte",
    r" near ": " with values near ",
    r" (all-positive|wide-ranged)": r" with \1 values",
    r" Dask chunks": " in Dask chunks",
    r" \+ bias (\w+)": r' with a bias and `activation="\1"`',
    r" \+ bias": " with a bias",
    r" \+ matrix": " with a matrix as the bias",
    r"cublasGemmBatchedEx": "`cublasGemmBatchedEx`",
    r"_(int|scaled|grouped)_mm": r"`_\1_mm`",
    r"PyTorch round trip": "PyTorch with its transfers",
    r"our whole sum": "our sum of the whole array",
}


def plainly(text: str) -> str:
    for shorthand, words in _PLAIN_WORDS.items():
        text = re.sub(shorthand, words, text)
    return text


def _span(values: Sequence[float], unit: str) -> str:
    """From the least to the greatest, with the unit once if both have the same."""
    if not values:
        return ""
    low, high = (
        f"{three_digits(value)}×" if unit == "×" else quantity(value, unit)
        for value in (min(values), max(values))
    )
    if low == high:
        return low
    number = low.rstrip("×").partition(" ")[0]
    return f"{number}–{high}" if high.endswith(low.removeprefix(number)) else f"{low}–{high}"


def _rate(cases: Sequence[CaseResult]) -> str:
    if extra := [max(case.extra_bytes, 1) for case in cases if case.extra_bytes is not None]:
        return f"{_span(extra, 'B')} of memory"
    unit = cases[0].unit
    rates = [case.ours.rate for case in cases if case.ours.rate and case.unit == unit]
    if unit == "call":
        return f"{_span([1 / rate for rate in rates], 's')} a call"
    return _span(rates, f"{unit}/s")


def _error_ratios(cases: Sequence[CaseResult]) -> Iterator[float]:
    for case in cases:
        errors = [peer.error for peer in case.peers if peer.error]
        if case.unit == "FLOP" and case.ours.error and errors:
            yield case.ours.error / min(errors)


def _error(cases: Sequence[CaseResult]) -> str:
    if all(case.integer for case in cases):
        return "exact"
    ratios = list(_error_ratios(cases))
    return f"{_span(ratios, '×')} the peer's" if ratios else ""


def _labels(cases: Sequence[CaseResult]) -> str:
    return "; ".join(plainly(case.label) for case in cases)


def _line(row: RowResult, cases: Sequence[CaseResult]) -> Line:
    ratios = [case.ratio for case in cases if case.ratio]
    worst = min(cases, key=lambda case: case.ratio or math.inf)
    peers = (p.name for case in cases for p in case.peers if p.ratio and p.ratio == case.ratio)
    work = _DESCRIPTIONS.get(row.display_name, row.title)
    if len(cases) <= 2 and row.kind != "sweep":
        work = _labels(cases)
    return {
        "row": f"`{row.display_name}`",
        "work": work,
        "our rate": _rate(cases),
        "speed": f"{_span(ratios, '×')} {plainly(' or '.join(dict.fromkeys(peers)))}".strip(),
        "error": _error(cases),
        "worst case": plainly(worst.label) if len(ratios) > 1 else "",
    }


def _calls_line(row: RowResult, cases: Sequence[CaseResult]) -> Line:
    others = f", and {len(cases) - 1} calls like it" if len(cases) > 1 else ""
    return _line(row, cases) | {"work": plainly(cases[0].label) + others}


def _lines(row: RowResult) -> list[Line]:
    if row.mean_ratio is not None:
        line = _line(row, [row.cases[at] for at in row.worst])
        speed = f"{line['speed']}; geometric mean {three_digits(row.mean_ratio)}×"
        return [line | {"our rate": "", "speed": speed, "error": ""}]
    is_of_calls = row.cases[0].unit == "call"
    if row.kind in ("ladder", "programs") or len(row.cases) <= (3 if is_of_calls else 2):
        return [_line(row, [case]) for case in row.cases]
    if is_of_calls:  # Its products and its sums differ in their floors.
        return [_calls_line(row, [*alike]) for _, alike in groupby(row.cases, attrgetter("floor"))]
    # The cases with floors are the row's subject. The rest are other sizes, and get their own line.
    subject = [case for case in row.cases if case.floor or case.copy_floor] or row.cases
    others = [case for case in row.cases if case not in subject]
    lines = [_line(row, subject)]
    return [*lines, _line(row, others) | {"work": _labels(others)}] if others else lines


@dataclass
class Section:
    """One machine's part of the page. The keys are the cells of the column "row"."""

    lines: dict[str, list[Line]] = field(default_factory=dict)
    software: dict[str, str] = field(default_factory=dict)
    """What each row was measured with."""
    memory: str = ""

    @staticmethod
    def parse(text: str) -> "Section":
        section = Section(memory="".join(re.findall(r"^Memory: .*", text, re.M)))
        table = [
            [cell.strip() for cell in line.split("|")[1:-1]]
            for line in text.splitlines()
            if line.startswith("|")
        ]
        if table and not {"row"} <= set(table[0]) <= set(_COLUMNS):
            raise ValueError(f"a table's columns must be among {', '.join(_COLUMNS)}")
        for cells in table[2:]:
            line = dict(zip(table[0], cells, strict=True))
            section.lines.setdefault(line["row"], []).append(line)
        for names, software in re.findall(r"^(?:Measured|(`.*`) measured) with (.*)", text, re.M):
            section.software |= dict.fromkeys(
                names.split(", ") if names else section.lines, software
            )
        return section

    def take(self, device: DeviceResult) -> None:
        versions, *notes = device_notes(device)
        self.memory = next((note for note in notes if note.startswith("Memory:")), self.memory)
        # A list of skipped rows is true of one run alone.
        caveats = [note for note in notes if not note.startswith(("Memory:", "Rows that"))]
        for row in device.rows:
            self.lines[f"`{row.display_name}`"] = _lines(row)
            self.software[f"`{row.display_name}`"] = " ".join([versions, *caveats])
        order = {f"`{row.name}`": at for at, row in enumerate(rows_for(device.name))}
        self.lines = dict(sorted(self.lines.items(), key=lambda row: order.get(row[0], len(order))))

    def _notes(self) -> Iterator[str]:
        """The software of most rows, and then the exceptions."""
        groups: dict[str, list[str]] = {}
        for name in self.lines:
            groups.setdefault(self.software.get(name, "unknown versions."), []).append(name)
        usual = max(groups, key=lambda software: len(groups[software]))
        yield f"Measured with {usual}"
        for software, names in groups.items():
            if software != usual:
                yield f"{', '.join(names)} measured with {software}"
        if self.memory:
            yield self.memory

    def __str__(self) -> str:
        lines = [line for lines in self.lines.values() for line in lines]
        header = [column for column in _COLUMNS if any(line.get(column) for line in lines)]
        body = ([line.get(column, "") for column in header] for line in lines)
        table = (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *body))
        return "\n".join([*self._notes(), "", *table, ""])


def _check(reports: Sequence[Report]) -> None:
    """The tables have no verdicts, so they may hold only results that were right."""
    latest = {}
    for device in (device for report in reports for device in report.devices):
        for row in device.rows:
            if row.name == device.name:
                raise ValueError("a run is not of the suite; make it with --suite or --only")
            latest[device.hardware, row.name] = row
    bad = [row.display_name for row in latest.values() if {"WRONG", "FAILED"} & set(row.verdicts)]
    if bad:
        raise ValueError(f"there are wrong results or failed calls in {', '.join(bad)}")


def refreshed(page: str, reports: Sequence[Report]) -> str:
    _check(reports)
    for device in (device for report in reports for device in report.devices if device.rows):
        start = f"<!-- figures: {device.hardware} -->\n"
        before, found, rest = page.partition(start)
        old, end, after = rest.partition(_END)
        if found and (not end or "<!-- figures:" in old):
            raise ValueError(f"the page has no {_END.strip()} after {start.strip()}")
        section = Section.parse(old)
        section.take(device)
        gap = "" if found else "\n"
        page = f"{before}{gap}{start}### {device.hardware}\n\n{section}\n{_END}{after}"
    return page


def main(arguments: Sequence[str]) -> str | None:
    """Return what went wrong, if anything did."""
    if len(arguments) < 2:
        return "usage: python tools/page.py PAGE RUN.json ..."
    page, *runs = map(Path, arguments)
    try:
        reports = [Report.from_json(run.read_text()) for run in runs]
        page.write_text(refreshed(page.read_text("utf-8"), reports), "utf-8")
    except (OSError, ValueError, KeyError, TypeError) as error:
        return f"cannot refresh {page}: {describe_failure(error)}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
