"""Runs code under the hook, with stand-ins for the CUDA driver and for cuBLAS.

That code has the names of `support.stand_in`, and those below `run_hooked`.
"""

import ctypes
import inspect
import os
import sys
import tempfile
import textwrap
from functools import cache
from pathlib import Path

from support.blas_calls import CODES, STRIDED, TABLED, TYPED
from support.c_library import build, c_arguments, hooked, report
from support.stand_in import launches, run_on_stand_in
from tilewise import blas

_FORMS = {"": "gemm_ex", "StridedBatched": STRIDED, "Batched": TABLED}
_TYPE_NAMES = "a_type", "b_type", "c_type", "compute_type", "algo"


def _functions():
    """Name, the Python function with the same arguments, the types, and the arguments it lacks."""
    for form, general in _FORMS.items():
        yield f"cublasGemm{form}Ex", general, TYPED["sgemm"], ()
        for name, types in (*TYPED.items(), ("cgemm3m", TYPED["cgemm"])):
            suffix = form or ("_v2" if name[0] != "h" and "3m" not in name else "")
            yield f"cublas{name.capitalize()}{suffix}", general, types, _TYPE_NAMES
    yield "cublasZgemm3m", "gemm_ex", TYPED["zgemm"], _TYPE_NAMES
    yield "cublasSgemmEx", "gemm_ex", ("bfloat16", "float32", "float32", 68), _TYPE_NAMES[3:]
    for name in "cublasCgemmEx", "cublasCgemm3mEx":
        yield name, "gemm_ex", TYPED["cgemm"], _TYPE_NAMES[3:]


FUNCTIONS = {name + wide: rest for name, *rest in _functions() for wide in ("", "_64")}


@cache
def _folder():
    return tempfile.TemporaryDirectory()


@cache
def stand_in_cublas(version):
    """As the real one, it gives its symbols its own name for a version."""
    name = f"libcublas.so.{version}"
    products = " ".join(f"PRODUCT({each})" for each in (*FUNCTIONS, "cublasLtMatmul"))
    return build(
        Path(_folder().name, name),
        Path(__file__).with_suffix(".cpp"),
        *("-shared", "-fPIC", f"-Wl,-soname,{name},--default-symver"),
        *(f"-DVERSION={version}", f"-DPRODUCTS={products}"),
        compiler="c++",
    )


@cache
def planner_without_compiler():
    """An interpreter for TILEWISE_PYTHON, whose kernels are those of the stand-in driver."""
    path = Path(_folder().name, "python")
    path.write_text(
        f"#!{sys.executable}\n"
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
        "from support.stand_in import connect; connect()\n"
        "_, _, _, program, *sys.argv[1:] = sys.argv; exec(program)\n"
    )
    path.chmod(0o755)
    return str(path)


def run_hooked(code, folder, precision="", version=13, **environment):
    """Return the hook's report. The code must succeed."""
    prelude = "import ctypes\nfrom support.stand_in_cublas import *\n"
    settings = {
        "STAND_IN_CUBLAS": str(stand_in_cublas(version)),
        "TILEWISE_PYTHON": planner_without_compiler(),
    }
    code = prelude + textwrap.dedent(code)
    run_on_stand_in(code, **settings | hooked(folder, precision) | environment)
    return report(folder)


A, B, C, D, BIAS = (index << 44 for index in range(1, 6))
LARGE = 4096
TAKEN, LEFT = 0, "left"


@cache
def real():
    """Loaded as Python loads it, where RTLD_NEXT does not look."""
    return ctypes.CDLL(os.environ["STAND_IN_CUBLAS"])


def words(*values):
    return (ctypes.c_int64 * len(values))(*values)


def arguments_for(name, m=LARGE, n=LARGE + 128, k=LARGE + 256, **changes):
    """Those of the Python function. No two sizes are equal."""
    function, (operand, result, _, compute), _ = FUNCTIONS[name]
    values = {
        "transa": 1,
        "transb": 0,
        "m": m,
        "n": n,
        "k": k,
        "alpha": 2,
        "beta": 3,
        "batch_count": 2,
        "algo": -1,
    }
    for at, (x, address) in enumerate(zip("abc", (A, B, C), strict=True), 1):
        values |= {x: address, f"{x}_array": address, f"ld{x}": max(m, k) + 16 * at}
        values |= {f"{x}_type": CODES[result if x == "c" else operand], f"stride_{x}": at << 28}
    values |= {"compute_type": compute} | changes
    _, *names = inspect.signature(getattr(blas, function)).parameters
    return {key: values[key] for key in names}


def call_hook(name, values):
    """Return LEFT if cuBLAS has got the call, untouched; else the status."""
    latest = ctypes.c_char_p.in_dll(real(), "latest_name")
    latest.value = None
    status = getattr(ctypes.CDLL(None), name)(*values)
    if latest.value:
        assert latest.value.decode() == name
        seen = bytes((ctypes.c_int64 * 24).in_dll(real(), "latest_arguments"))
        for at, value in enumerate(values):
            if isinstance(value, bytes | ctypes.Array):
                value = ctypes.cast(value, ctypes.c_void_p)
            assert seen[8 * at :].startswith(bytes(value)), (name, at)
        assert status == int(os.environ["STAND_IN_CUBLAS"][-2:])
        return LEFT
    return status


def gemm(name="cublasSgemm_v2", stream=0, pointer_mode=0, math_mode=0, **changes):
    _, types, lacks = FUNCTIONS[name]
    own = {key: value for key, value in arguments_for(name, **changes).items() if key not in lacks}
    size = ctypes.c_int64 if name.endswith("_64") else ctypes.c_int
    return call_hook(
        name, [words(stream, pointer_mode, math_mode), *c_arguments(own, types[2], size)]
    )


def same_in_python(name="cublasSgemm_v2", stream=0, **changes):
    """The launches of `tilewise.blas` for the same call."""
    with blas.create() as handle:
        blas.set_stream(handle, stream)
        getattr(blas, FUNCTIONS[name][0])(handle, **arguments_for(name, **changes))
    return launches()


def layout(rows, columns, dtype="float32", count=1, order=0):
    return words(CODES[dtype], order, rows, columns, rows, count, rows * columns, 0, 0)


def lt_matmul(alpha=1, beta=0, c=C, stream=0, m=LARGE, attributes=(), d_layout=None, **options):
    """`attributes` are those of the product, by number, and `options` those of each layout."""
    n, k = LARGE + 128, LARGE + 256
    known = {0: 68, 6: 2, 7: 1, 26: -1, 41: 0x8000} | dict(attributes)
    product = words(*(known.get(at, 0) for at in range(42)))
    alpha, beta = c_arguments({"alpha": alpha, "beta": beta}, "float32")
    a, b, c, d, stream, none = map(ctypes.c_void_p, (A, B, c, D, stream, None))
    operands = a, layout(m, k, **options), b, layout(k, n, **options)
    results = c, layout(m, n, **options), d, d_layout or layout(m, n, **options)
    values = words(0), product, alpha, *operands, beta, *results, none, none, none, stream
    return call_hook("cublasLtMatmul", values)
