"""What the examples share: the arrays on each device, and a timed comparison."""

import time
from importlib.util import find_spec

import numpy as np

import tilewise as tw


def on_each_device(array):
    """Yield NumPy and the array; then, if there is a GPU, PyTorch and a copy on that GPU."""
    cpu, *gpus = tw.devices()
    print(f"{cpu.model}, {cpu.processors} threads, beside NumPy")
    yield np, array
    if gpus and find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            print(f"{gpus[0].model}, beside PyTorch")
            yield torch, torch.from_numpy(array).to(gpus[0].name)


def timed(function, xp, *arguments):
    """The result, and the least time of three calls; on the CPU, of as many as a second allows."""
    wait = (lambda: None) if xp is np else xp.cuda.synchronize
    times = []
    while len(times) < 3 and (xp is not np or sum(times) < 1):
        wait()
        start = time.perf_counter()
        result = function(xp, *arguments)
        wait()
        times.append(time.perf_counter() - start)
    return result, min(times)


def race(title, ours, usual, xp, *arguments):
    """Print the times of both functions, and return their results."""
    (result, seconds), (expected, usual_seconds) = (timed(f, xp, *arguments) for f in (ours, usual))
    print(
        f"  {title}: {1000 * seconds:,.1f} ms; the usual way {1000 * usual_seconds:,.1f} ms"
        f" ({usual_seconds / seconds:.1f}× as long)"
    )
    return result, expected
