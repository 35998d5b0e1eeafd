"""Results as tables of text."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tilewise.bench.codes import in_words
from tilewise.bench.results import PARTS, CaseResult, DeviceResult, Report, RowResult, Score

_WORST_SHOWN = 5
_WIDE_SPREAD = 0.2
_BUSY_CORES, _BUSY_SHARE = 0.25, 0.03  # A large machine has more in the background.
_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    lines: Sequence[dict[str, str]]
    notes: Sequence[str]


def three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    power = min(max(math.floor(math.log10(value) / 3), min(_PREFIXES)), max(_PREFIXES))
    return f"{three_digits(value / 1000**power)} {_PREFIXES[power]}{unit}"


def _error(case: CaseResult) -> str:
    if case.wrong_elements:
        return f"{case.wrong_elements} wrong"
    if case.ours.error is None:
        return ""
    if case.integer:
        return "exact"
    peer_errors = [peer.error for peer in case.peers if peer.error is not None]
    return f"{case.ours.error:.1e}" + (f" ({min(peer_errors):.1e})" if peer_errors else "")


def _ratio_range(ours: Score, peer: Score) -> str:
    """From our slowest turn against the peer's fastest to the reverse, where turns disagree."""
    if max(ours.spread or 0, peer.spread or 0) <= _WIDE_SPREAD:
        return ""
    if not (peer.ratio and peer.seconds and ours.seconds):
        return ""
    scale = peer.ratio * ours.seconds / peer.seconds  # Not 1 for a peer that does other work.
    ends = min(peer.turns) / max(ours.turns), max(peer.turns) / min(ours.turns)
    return " [{}–{}]".format(*(three_digits(scale * end) for end in ends))


def _lean(case: CaseResult) -> str:
    ours, *peers = (score.lean for score in (case.ours, *case.peers))
    shown = "".join(f" ({lean:+.1e})" for lean in peers if lean is not None)
    return "" if ours is None else f"{ours:+.1e}{shown}"


def _against(case: CaseResult, peer: Score) -> str:
    if peer.ratio is None:
        return f"{peer.name} fails"
    estimated = "~" * (min(peer.share_timed, case.ours.share_timed) < 1)
    wraps = " (wraps)" * bool(case.integer and peer.error)
    return (
        f"{estimated}{three_digits(peer.ratio)}× {peer.name}{wraps}{_ratio_range(case.ours, peer)}"
    )


def target(ratio: float | str | None) -> str:
    return f"{ratio:g}×" if isinstance(ratio, int | float) else ratio or ""


def _targets(ratio: float | str | None, share_of_copy_rate: float | None) -> str:
    of_copy = share_of_copy_rate and f"{target(share_of_copy_rate)} copy"
    return " or ".join(text for text in (target(ratio), of_copy) if text)


def _floor(case: CaseResult) -> str:
    return quantity(case.rate_floor, f"{case.unit}/s") or _targets(case.floor, case.copy_floor)


def _speed(case: CaseResult) -> str:
    against = [_against(case, peer) for peer in case.peers]
    if case.share_of_read_rate is not None:
        against.append(f"{case.share_of_read_rate:.2f}× read")
    if case.share_of_copy_rate is not None:
        against.append(f"{case.share_of_copy_rate:.2f}× copy")
    return ", ".join(against)


def _extra_memory(case: CaseResult) -> str:
    return "" if case.extra_bytes is None else f"{case.extra_bytes / 2**20:.1f} MiB"


def _part(name: str, case: CaseResult) -> str:
    return "".join(quantity(part.seconds, "s") for part in case.parts if part.name == name)


COLUMNS: dict[str, Callable[[CaseResult], str]] = {
    "work": lambda case: case.label,
    "time": lambda case: "~" * (case.ours.share_timed < 1) + quantity(case.ours.seconds, "s"),
    "rate": lambda case: quantity(case.ours.rate, f"{case.unit}/s"),
    **{name: partial(_part, name) for name in PARTS},
    "extra memory": _extra_memory,
    "error (peer's)": _error,
    "lean (peer's)": _lean,
    "speed": _speed,
    "spread": lambda case: "" if case.spread is None else f"{case.spread:.0%}",
    "floor": _floor,
    "goal": lambda case: _targets(case.goal, case.copy_goal),
    "result": lambda case: case.verdict,
}


def _shown_cases(row: RowResult) -> list[CaseResult]:
    if row.kind != "sweep":
        return row.cases
    faulty = [case for case in row.cases if case.verdict in ("WRONG", "FAILED")]
    worst = [row.cases[at] for at in row.worst if row.cases[at] not in faulty]
    return faulty[:_WORST_SHOWN] + worst[:_WORST_SHOWN]


def _sweep_note(row: RowResult, mean_ratio: float) -> str:
    worst = row.cases[row.worst[0]]
    note = f"The worst are shown, from {three_digits(worst.ratio or 0)}×"
    if worst.floor is not None:
        note += f"; {sum(case.verdict == 'MISS' for case in row.cases)} under the floor"
    note += f". Geometric mean over {len(row.worst)} of {len(row.cases)} cases"
    note += f": {three_digits(mean_ratio)}×"
    if row.mean_floor is not None:
        goal = f", goal {target(row.mean_goal)}" if row.mean_goal else ""
        return f"{note}, floor {target(row.mean_floor)}{goal}: {row.verdicts[-1]}."
    return f"{note}."


def _mean_note(case: CaseResult) -> str:
    scores = [score for score in (case.ours, *case.peers) if score.mean_seconds]
    means = ", ".join(f"{score.name} {quantity(score.mean_seconds, 's')}" for score in scores)
    return f"{case.label}: the time is the median. Means: {means}."


def _notes(row: RowResult) -> list[str]:
    scores = [score for case in row.cases for score in (case.ours, *case.parts, *case.peers)]
    notes = [f"{score.name}: {score.failure:.200}" for score in scores if score.failure]
    if any(score.share_timed < 1 for score in scores):
        notes.append("~ A slow contestant was timed on the first rows, and its time scaled up.")
    if any(case.parts for case in row.cases):
        notes.append(
            "The time is the whole call's, in which the three steps beside it may overlap."
        )
    notes += [_mean_note(case) for case in row.cases if case.ours.mean_seconds]
    if row.mean_ratio is not None:
        notes.append(_sweep_note(row, row.mean_ratio))
    return list(dict.fromkeys(notes))


def row_table(row: RowResult) -> TextTable:
    """The header leaves out the columns with nothing in them."""
    cases = _shown_cases(row) or row.cases
    lines = [{column: cell(case) for column, cell in COLUMNS.items()} for case in cases]
    header = [column for column in COLUMNS if any(line[column] for line in lines)]
    return TextTable(header, lines, _notes(row))


def _is_unsteady(row: RowResult) -> bool:
    spreads = [case.spread for case in row.cases if case.spread is not None]
    # A sweep's turns are brief, and its figure is a mean over many cases.
    typical = statistics.median if row.kind == "sweep" else max
    return bool(spreads) and typical(spreads) > _WIDE_SPREAD


def timing_warnings(report: Report) -> list[str]:
    busy: dict[str, float] = {}
    unsteady: dict[str, None] = {}
    for device in report.devices:
        for row in device.rows:
            taken = row.cores_taken or 0
            if taken > max(_BUSY_CORES, _BUSY_SHARE * device.processors):
                busy[row.display_name] = taken
            elif _is_unsteady(row):
                unsteady[row.display_name] = None
    warnings = []
    if busy:
        warnings.append(
            f"Warning: the machine was busy. Other programs took up to {max(busy.values()):.1f} "
            f"cores, which can skew times and ratios either way, in: {', '.join(busy)}."
        )
    if unsteady:
        warnings.append(
            f"Warning: turns differ by over {_WIDE_SPREAD:.0%} in: {', '.join(unsteady)}. "
            "Use a quiet machine, or more --rounds."
        )
    return warnings


def device_notes(device: DeviceResult) -> list[str]:
    notes = [", ".join(f"{name} {version}" for name, version in device.versions.items()) + "."]
    if device.memory_rates:
        rates = [f"{name} {quantity(rate, 'B/s')}" for name, rate in device.memory_rates.items()]
        notes.append(f"Memory: {', '.join(rates)}.")
    return notes + list(map(in_words, device.notes))
