"""Builds libraries with g++. Each is kept on disk under a hash of all that went into it."""

import ctypes
import hashlib
import subprocess
from functools import cache
from pathlib import Path

from simulator.translation import translate
from tilewise.gpu.kernel import HEADERS
from tilewise.gpu.runtime import disk_cache

HERE = Path(__file__).parent

_COMMON = "-std=c++17", "-shared", "-fPIC", "-march=x86-64-v3", "-ffp-contract=off", "-fwrapv"
_COMMON += ("-fno-strict-aliasing", "-pipe")

# machine/faults.cpp has the handlers for these checks. With no start files, all that a library
# leaves uninitialised is its kernel's shared memory.
_KERNEL = "-O1", "-g1", "-w", "-fwhole-program", "-fno-exceptions", "-fno-math-errno"
_KERNEL += "-fsanitize=alignment,unreachable", "-fno-sanitize-recover=all", "-nostdlib"
_SANITIZED = "-fsanitize=address", "--param=asan-stack=0"

_EXPORTS = """
extern "C" {{
extern __attribute__((visibility("hidden"))) char __bss_start[], _end[];
__attribute__((externally_visible)) const char* shared_variables[] = {{__bss_start, _end}};
__attribute__((externally_visible)) unsigned launch_bounds[] = {{{}, {}}};
}}
"""


def _compile(source, *options):
    """Among the kernels, so that no hash depends on where they are."""
    command = "g++", *options
    done = subprocess.run(command, input=source, cwd=HEADERS, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed for the simulated GPU:\n{done.stderr[:6000]}")
    return done.stdout


@cache
def _compiler_version():
    return _compile("", "--version")


def _library(name, source, options, included=()):
    import fcntl  # Windows lacks it, and imports this module.

    inputs = _compiler_version(), source, options, [path.read_text() for path in included]
    folder = disk_cache.folder().absolute() / "simulator"
    path = folder / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]}.so"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Workers want the same library at the same time.
        if not path.exists():
            draft = path.with_suffix(".draft")
            _compile(source, "-x", "c++", "-", "-x", "none", *options, "-o", draft)
            draft.replace(path)
    return path


def build_driver():
    """As one source, which parses the standard headers only once."""
    recorder = (HERE.parent / "support" / "stand_in_driver.cpp").read_text()
    stand_in = _library("stand_in", recorder, _COMMON)
    sources = sorted(HERE.glob("[mp]*/*.cpp"))
    source = "".join(f'#include "{path.relative_to(HERE)}"\n' for path in sources)
    options = *_COMMON, "-O2", "-fno-semantic-interposition", f"-I{HERE}", str(stand_in)
    options += ("-Wl,-soname,libcuda.so.1,-Bsymbolic",)
    included = [*sources, *sorted(HERE.glob("[mp]*/*.h")), HERE / "device" / "interface.h"]
    return _library("driver", source, options, included)


def build_hip(headers):
    machine = sorted(set(HERE.glob("machine/*.cpp")) - {HERE / "machine" / "driver.cpp"})
    sources = [*machine, HERE / "hip" / "library.cpp"]
    source = "".join(f'#include "{path.relative_to(HERE)}"\n' for path in sources)
    options = (
        *_COMMON,
        "-O2",
        "-Wl,-Bsymbolic",
        f"-I{HERE}",
        f"-I{headers}",
        "-D__HIP_PLATFORM_AMD__",
    )
    included = [*sources, *sorted(HERE.glob("machine/*.h")), HERE / "device" / "interface.h"]
    return _library("libamdhip64", source, options, [*included, headers / "hip" / "hip_version.h"])


def build_kernel(kernel, card):
    """Only a change to a header that the kernel includes builds it again."""
    cuda = f"-D__CUDA_ARCH__={card.major}{card.minor}0", "-include", HERE / "device" / "cuda.h"
    hip = "-D__HIPCC__", f"-I{HERE / 'device'}"
    dialect = hip if card.gfx or card.lanes == 64 else cuda
    expanded = _compile(kernel.source(), "-E", "-std=c++17", *dialect, "-xc++", "-")
    source = translate(expanded) + _EXPORTS.format(kernel.threads, kernel.resident_blocks)
    sanitized = _SANITIZED if hasattr(ctypes.CDLL(None), "__asan_init") else ()
    return _library(kernel.name, source, (*_COMMON, *_KERNEL, *sanitized))
