"""Draw results as bars, for `--plot`.

Each group of bars has its own scale, and each bar carries its figure.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tilewise.api.vendor import VENDOR
from tilewise.bench.results import CaseResult, Report, RowResult, Score
from tilewise.bench.tables import COLUMNS, quantity, three_digits

_OURS, _PEER, _PART, _FAULTY = "#1f6fb4", "#a3a8af", "#9cc5e6", "#c8372d"
_FORMATS = ".svg", ".png", ".pdf"
_LINE_INCHES, _WIDTH_INCHES, _DOTS_PER_INCH = 0.23, 7.5, 120
_MOST_DOTS = 2**15


class Bar(NamedTuple):
    name: str
    length: float
    text: str
    colour: str
    peer: float = 0  # The length of a thin bar inside this one.


@dataclass(frozen=True)
class Group:
    title: str
    bars: Sequence[Bar]


def _our_bar(case: CaseResult, name: str, length: float | None, text: str) -> Bar:
    if case.verdict in ("WRONG", "FAILED"):
        return Bar(name, length or 0, f"{text} {case.verdict}".strip(), _FAULTY)
    text += " (estimated)" * (case.ours.share_timed < 1)
    return Bar(name, length or 0, text, _PEER if case.kernel == VENDOR else _OURS)


def _rates(title: str, cases: Sequence[CaseResult]) -> Group:
    """The cases do the same work. A peer that ran beside several gets its median."""
    unit = f"{cases[0].unit}/s"
    bars = [
        _our_bar(case, case.kernel or "tilewise", case.ours.rate, quantity(case.ours.rate, unit))
        for case in cases
    ]
    speeds: dict[str, list[float]] = {}
    for case in cases:
        for peer in case.peers:
            if peer.ratio and case.ours.rate:
                name = peer.name + " (estimated)" * (peer.share_timed < 1)
                speeds.setdefault(name, []).append(case.ours.rate / peer.ratio)
    medians = {name: statistics.median(rates) for name, rates in speeds.items()}
    bars += [Bar(name, rate, quantity(rate, unit), _PEER) for name, rate in medians.items()]
    return Group(title, bars)


def _times(title: str, case: CaseResult) -> Group:
    def bars(scores: Sequence[Score], colour: str) -> list[Bar]:
        return [
            Bar(s.name, s.seconds, quantity(s.seconds, "s"), colour) for s in scores if s.seconds
        ]

    whole = _our_bar(case, "tilewise", case.ours.seconds, quantity(case.ours.seconds, "s"))
    others = [*bars(case.parts, _PART), *bars(case.peers, _PEER)]
    return Group(f"{title} (time: shorter is faster)", [whole, *others])


def _sweep(title: str, row: RowResult) -> Group:
    ratios = {"the peer": 1.0}
    if row.mean_ratio is not None:
        worst, best = (row.cases[row.worst[at]].ratio or 0 for at in (0, -1))
        ratios = {"worst case": worst, "geometric mean": row.mean_ratio, "best case": best} | ratios
    bars = [Bar(name, ratio, f"{three_digits(ratio)}×", _OURS) for name, ratio in ratios.items()]
    faulty = [case for case in row.cases if case.verdict in ("WRONG", "FAILED")]
    flags = [_our_bar(case, "a case", 0, case.label) for case in faulty[:1]]
    return Group(title, [*bars[:-1], bars[-1]._replace(colour=_PEER), *flags])


def _programs(title: str, row: RowResult) -> Group:
    def bar(case: CaseResult) -> Bar:
        before, after = (quantity(score.seconds, "s") for score in (case.peers[0], case.ours))
        text = f"{three_digits(case.ratio)}×: {before} → {after}" if case.ratio else ""
        return _our_bar(case, case.label, case.ratio, text)._replace(peer=1)

    cases = sorted((case for case in row.cases if case.peers), key=lambda case: -(case.ratio or 0))
    return Group(f"{title} (speed; grey is without it)", list(map(bar, cases)))


def _groups(row: RowResult, prefix: str) -> Iterator[Group]:
    if row.kind == "sweep":
        yield _sweep(prefix + row.title, row)
    elif row.kind == "programs":
        yield _programs(row.title, row)
    elif row.kind == "ladder" and not any(case.parts for case in row.cases):
        yield _rates(row.title, row.cases)
    elif row.kind == "memory":
        memory = COLUMNS["extra memory"]
        bars = [_our_bar(case, case.label, case.extra_bytes, memory(case)) for case in row.cases]
        yield Group(prefix + row.title, bars)
    else:
        for case in row.cases:
            title = prefix + case.label
            yield _times(title, case) if case.parts else _rates(title, [case])


def _lines(report: Report) -> Iterator[str | Group]:
    for device in report.devices:
        yield device.model if device.name != "cpu" else device.hardware
        for row in device.rows:
            yield from _groups(row, "" if row.name == device.name else f"{row.display_name}: ")


def check_target(path: Path) -> None:
    """Raise now what `draw` would raise after the run."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"cannot draw {path}: its name must end in {', '.join(_FORMATS)}")
    try:
        import_module("matplotlib.figure")
    except ImportError:
        raise ValueError(
            "a chart needs matplotlib; install tilewise with its bench extra"
        ) from None
    existed = path.exists()
    path.open("ab").close()
    if not existed:
        path.unlink()


def _draw_group(axes: Any, group: Group, top: float) -> None:
    axes.text(0, top, group.title, va="center", color="#333333", style="italic")
    longest = max((max(bar.length, bar.peer) for bar in group.bars), default=0) or 1
    for line, bar in enumerate(group.bars, 1):
        length = bar.length / longest
        axes.barh(top + line, length, height=0.76, color=bar.colour)
        if bar.peer:
            axes.barh(top + line, bar.peer / longest, height=0.3, color=_PEER)
        axes.text(-0.012, top + line, bar.name, ha="right", va="center")
        axes.text(max(length, bar.peer / longest) + 0.012, top + line, bar.text, va="center")


def draw(report: Report, path: Path) -> None:
    matplotlib, figures = map(import_module, ("matplotlib", "matplotlib.figure"))
    # Text stays text, and names are fixed, so that an SVG is small and the same each time.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "tilewise", "font.size": 9.5}
    with matplotlib.rc_context(settings | {"font.sans-serif": ["DejaVu Sans", "Verdana"]}):
        figure = figures.Figure()
        axes = figure.add_axes((0, 0, 1, 1))
        top = 0.0
        for line in _lines(report):
            if isinstance(line, str):
                axes.text(0, top, line, va="center", weight="bold", size=11)
                top += 1.3
            else:
                _draw_group(axes, line, top)
                top += len(line.bars) + 1.6
        axes.set(xlim=(-0.36, 1.24), ylim=(top - 0.6, -1))
        axes.set_axis_off()
        height = (top + 0.4) * _LINE_INCHES
        figure.set_size_inches(_WIDTH_INCHES, height)
        figure.savefig(
            path,
            dpi=min(_DOTS_PER_INCH, _MOST_DOTS / height),
            bbox_inches="tight",
            metadata={"Date": None, "Creator": None} if path.suffix.lower() == ".svg" else None,
        )
