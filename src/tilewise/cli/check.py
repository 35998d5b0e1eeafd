"""`tilewise check`."""

import time
from collections import Counter
from contextlib import suppress

import typer

from tilewise import gpu
from tilewise.api.devices import Device
from tilewise.bench.cases import Work
from tilewise.cli.arguments import DevicesOption, choose_devices, refusals
from tilewise.cli.display import Display
from tilewise.gpu.card import Card
from tilewise.gpu.properties import survey
from tilewise.ops import backends
from tilewise.ops.ladder import split_name
from tilewise.selftest import OracleTrial, coverage, exact_outcomes
from tilewise.selftest.exact_trials import ExactTrial
from tilewise.selftest.trials import trials, trials_of_codes_and_groups

_FAULTS_SHOWN = 10


def _compile(card: Card, display: Display) -> None:
    # If no thread can start, each call compiles what it needs.
    with suppress(RuntimeError), display.progress(len(coverage.runnable(card))) as starting:
        for _ in coverage.compile_all(card):
            starting("compiling", 1)


def _check_device(device: Device, display: Display) -> int:
    """Return the number of calls that failed or were wrong."""
    display.say(f"{device.name}: {device.model}, {device.tier}", "bold")
    card = None
    if device.name != "cpu":
        card = gpu.description(backends.parse_device(device.name, ()))
        _compile(card, display)
    works, calls, faults = trials(device.name), Counter[str](), []
    everything: list[Work | ExactTrial] = [*works, *trials_of_codes_and_groups()]
    with display.progress(len(everything)) as starting:
        for work in everything:
            starting(str(work), 1)
            if isinstance(work, ExactTrial):
                outcomes = exact_outcomes(work, device.name, card)
            else:
                outcomes = OracleTrial(work).outcomes(device.name, card)
            for outcome in outcomes:
                calls[work.function] += 1
                faults += [outcome] if outcome.fault else []

    counts = ", ".join(f"{count} of {function}" for function, count in calls.items())
    display.say(f"  calls in {len({work.operands[-1].dtype for work in works})} types: {counts}")
    names = dict.fromkeys(split_name(work.kernel)[0] for work in works if work.kernel)
    display.say(f"  kernels by name: {', '.join(names)}")
    if card is not None:
        missed, total = coverage.unreached(card), len(coverage.runnable(card))
        reached = f"  launched {total - len(missed)} of the {total} kernels that this card can run"
        display.say(reached + (f"; not {', '.join(missed):.200}" if missed else ""))
    for call, fault in faults[:_FAULTS_SHOWN]:
        display.say(f"  WRONG {call}: {fault}", "red")
    if len(faults) > _FAULTS_SHOWN:
        display.say(f"  and {len(faults) - _FAULTS_SHOWN} more", "red")
    return len(faults)


def check(device: DevicesOption = None) -> None:
    """Test every type and kernel on each device against NumPy, in about a minute."""
    start, display = time.perf_counter(), Display(quiet=False)
    with refusals():
        devices = choose_devices(device)
        faults = sum(_check_device(each, display) for each in devices)
        problems = survey().problems if device is None else []
    for problem in problems:
        display.say(f"GPU: {problem}", "yellow")
    verdict = f"{faults} call(s) failed or were wrong." if faults else "Every result is right."
    display.say(f"{verdict} Took {time.perf_counter() - start:.0f} s.", "bold")
    if faults:
        raise typer.Exit(1)
