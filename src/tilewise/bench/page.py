"""Refresh a Markdown page from saved runs: `python -m tilewise.bench.page PAGE RUN.json ...`.

Each machine has one section, between two comments. A run replaces its own machine's section, or
adds it at the end. Where two runs hold the same row, the later one counts.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tilewise.bench.results import DeviceResult, Report, RowResult, describe_failure
from tilewise.bench.tables import COLUMNS, device_notes, row_table

_END = "<!-- end of figures -->\n"


def _markdown_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines)
    )


def _rows_together(rows: Sequence[RowResult]) -> list[str]:
    """One table for these rows, then their notes."""
    tables = [(row.name, row_table(row)) for row in rows]
    header = [column for column in COLUMNS if any(column in table.header for _, table in tables)]
    lines = [
        [name, *(line[column] for column in header)]
        for name, table in tables
        for line in table.lines
    ]
    notes = [f"{name}: {note}" for name, table in tables for note in table.notes]
    return [_markdown_table(["row", *header], lines), *notes]


def _section(device: DeviceResult) -> str:
    blocks = [f"## {device.hardware}", " ".join(device_notes(device))]
    if speeds := [row for row in device.rows if row.kind == "speed"]:
        blocks += _rows_together(speeds)
    for row in device.rows:
        if row.kind != "speed":
            blocks += [f"### {row.title[:1].upper()}{row.title[1:]}", *_rows_together([row])]
    return "".join(f"{block}\n\n" for block in blocks)


def _by_machine(reports: Iterable[Report]) -> Iterable[DeviceResult]:
    machines: dict[str, DeviceResult] = {}
    for device in (device for report in reports for device in report.devices):
        earlier = machines.get(device.hardware, device)
        rows = {row.name: row for row in (*earlier.rows, *device.rows)}
        rates = earlier.memory_rates | device.memory_rates
        machines[device.hardware] = replace(device, rows=list(rows.values()), memory_rates=rates)
    return machines.values()


def refreshed(page: str, reports: Iterable[Report]) -> str:
    for device in _by_machine(reports):
        start = f"<!-- figures: {device.hardware} -->\n"
        before, found, rest = page.partition(start)
        if found and _END not in rest:
            raise ValueError(f"the page has no {_END.strip()} after {start.strip()}")
        gap = "" if found else "\n"
        page = f"{before}{gap}{start}{_section(device)}{_END}{rest.partition(_END)[2]}"
    return page


def main(arguments: Sequence[str]) -> str | None:
    """Return what went wrong, if anything did."""
    if len(arguments) < 2:
        return "usage: python -m tilewise.bench.page PAGE RUN.json ..."
    page, *runs = map(Path, arguments)
    try:
        reports = [Report.from_json(run.read_text()) for run in runs]
        page.write_text(refreshed(page.read_text("utf-8"), reports), "utf-8")
    except (OSError, ValueError, KeyError, TypeError) as error:
        return f"cannot refresh {page}: {describe_failure(error)}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
