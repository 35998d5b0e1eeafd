"""`tilewise tune`."""

import math
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from tilewise import gpu
from tilewise.cli.arguments import refusals
from tilewise.cli.display import Display
from tilewise.core.view import HOST, device_name
from tilewise.gpu.card import Card
from tilewise.gpu.runtime import disk_cache, tuned
from tilewise.ops import backends
from tilewise.streaming.replacement import write_text
from tilewise.tuning.agenda import agenda
from tilewise.tuning.fit import Outcome, mean_regret
from tilewise.tuning.recording import Recording
from tilewise.tuning.stopwatch import load_kernels, product_kernels, stopwatch

_FITTING_SHARE = 0.3  # Of the time for measuring.
_LEAST_MEASURING_SHARE = 0.4  # Of the whole time, however long compiling takes.
_FEWEST_PRODUCTS = 20


def _compile(card: Card, display: Display) -> None:
    kernels = product_kernels(card)
    with display.progress(len(kernels)) as starting:
        for _ in load_kernels(kernels, card):
            starting("kernels compiled", 1)


def _measure(recording: Recording, seconds: float, display: Display) -> None:
    card, start, shown = recording.card, time.perf_counter(), 0
    with stopwatch(card) as watch, display.progress(math.ceil(seconds)) as starting:
        for item in agenda(card):
            elapsed = time.perf_counter() - start
            if elapsed > seconds and len(recording.trials) >= _FEWEST_PRODUCTS:
                break
            if elapsed >= shown:
                starting(f"seconds; {len(recording.trials)} products measured", 1)
                shown += 1
            recording.add(item, watch.times(item.shape, item.options))


def _writable_cache() -> Path:
    try:
        folder = disk_cache.folder()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:  # The latter: there is no home folder.
        raise OSError(f"cannot keep a table ({error}); set TILEWISE_CACHE_DIR") from None
    return folder


def tune(
    device: Annotated[str, typer.Option(help="cuda or cuda:<index>.")] = "cuda",
    seconds: Annotated[
        int, typer.Option(min=1, help="About how long to take, with compiling.")
    ] = 110,
    save: Annotated[
        Path | None, typer.Option(help="Keep the measured times in this JSON file.")
    ] = None,
) -> None:
    """Time the ways to compute products on a GPU, so that later calls choose the fastest."""
    start, display = time.perf_counter(), Display(quiet=False)
    with refusals():
        index = backends.parse_device(device, ())
        if index == HOST:
            raise ValueError("only a GPU can be tuned")
        card, folder = gpu.backend(index).card, _writable_cache()
        if save is not None:
            save.open("a").close()
        display.say(f"{device_name(index)}: {card.model}; timings {card.timings.origin}", "bold")

        _compile(card, display)
        left = max(seconds - (time.perf_counter() - start), _LEAST_MEASURING_SHARE * seconds)
        recording = Recording(card)
        try:
            _measure(recording, left / (1 + _FITTING_SHARE), display)
        finally:
            if save is not None and recording.trials:
                write_text(save, recording.to_json())

        outcome = Outcome.of([recording], card)
        for line in outcome.lines():
            display.say(line)
        if mean_regret(outcome.after) < mean_regret(outcome.before):
            tuned.store(card, outcome.table)
            verdict = f"The table is in {folder / tuned.key(card)}."
        else:
            verdict = "The new table is no better, so nothing has changed."
    display.say(f"{verdict} Took {time.perf_counter() - start:.0f} s.", "bold")
