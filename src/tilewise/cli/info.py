"""`tilewise info`."""

import platform
from dataclasses import asdict
from json import dumps
from typing import Any

import typer

import tilewise
from tilewise import cpu
from tilewise.cli.arguments import JsonOption, refusals
from tilewise.core import platforms
from tilewise.gpu.properties import Properties, Survey, survey
from tilewise.gpu.runtime import disk_cache


def _size(size: int) -> str:
    power = min(max((size.bit_length() - 1) // 10, 1), 3)
    return f"{size / 1024**power:.4g} {'KMG'[power - 1]}iB"


def _cache_folder() -> str | None:
    try:
        return str(disk_cache.folder())
    except RuntimeError:  # There is no home folder.
        return None


def _cpu_lines(host: dict[str, Any]) -> dict[str, object]:
    available = ", ".join(host["instruction_sets"])
    return {
        "instruction set": f"{host['instruction_set']} (it can run {available})",
        "threads": host["threads"],
        "memory": _size(host["memory"]),
    }


def _gpu_lines(card: Properties) -> dict[str, object]:
    each = "{} for a block, {} for an SM".format
    lines = {
        "architecture": card.architecture,
        "compute capability": card.compute_capability,
        "tier": card.tier or "none",
        "timings": card.timings,
        "SMs": card.multiprocessors,
        "CUDA cores": card.cuda_cores,
        "clocks": f"{card.clock / 1e6:.0f} MHz; memory {card.memory_clock / 1e6:.0f} MHz",
        "memory": f"{_size(card.memory)}; L2 cache {_size(card.l2_cache)}",
        "peak bandwidth": f"{card.peak_bandwidth / 1e9:.0f} GB/s, on {card.memory_bus_bits} bits",
        "shared memory": each(
            _size(card.shared_memory_per_block), _size(card.shared_memory_per_multiprocessor)
        ),
        "registers": each(card.registers_per_block, card.registers_per_multiprocessor),
        "warp size": f"{card.warp_size}; up to {card.threads_per_block} threads in a block",
        "peer access": ", ".join(card.peer_access) or "none",
    }
    return {name: value for name, value in lines.items() if value is not None}


def _software_lines(found: Survey) -> dict[str, object]:
    if found.platform == platforms.ROCM.name:
        return {"HIP": f"{found.hip}; support is experimental" if found.hip else "not found"}
    driver = filter(None, [found.driver, found.driver_cuda and f"for CUDA {found.driver_cuda}"])
    return {"driver": ", ".join(driver) or "not found", "NVRTC": found.nvrtc or "not found"}


def _section(title: str, lines: dict[str, object]) -> None:
    typer.secho(title, bold=True)
    for name, value in lines.items():
        typer.echo(f"  {name:20}{value}")


def info(json: JsonOption = False) -> None:
    """Describe the CPU, each GPU and its software, or say why there is no GPU to use."""
    with refusals():
        machine, found = cpu.description(), survey()
    host = {
        "model": machine.model,
        "instruction_set": machine.isa,
        "instruction_sets": cpu.available_isas(),
        "threads": tilewise.get_num_threads(),
        "memory": machine.memory,
    }
    versions = {"tilewise": tilewise.__version__, "python": platform.python_version()}
    cache = _cache_folder()
    if json:
        typer.echo(dumps({**versions, "cpu": host, **asdict(found), "cache": cache}, indent=1))
        return

    _section(f"cpu: {machine.model}", _cpu_lines(host))
    for card in found.gpus:
        _section(f"{card.name}: {card.model}", _gpu_lines(card))
    software = _software_lines(found) | {"cache folder": cache or "none; set TILEWISE_CACHE_DIR"}
    _section("tilewise {tilewise} on Python {python}".format(**versions), software)
    for problem in found.problems:
        typer.secho(f"GPU: {problem}", fg="yellow")
