"""The hook, between stand-ins for cuBLAS and for the driver of an H100."""

import sys

import pytest

from support.c_library import HOOK, build, hooked, report, run
from support.stand_in_cublas import FUNCTIONS, run_hooked, stand_in_cublas

pytestmark = pytest.mark.linux


def reasons(lines):
    return sorted(line.why for line in lines for _ in range(line.count))


def test_it_has_each_gemm_function_and_needs_only_the_c_library():
    names = {line.split()[-1] for line in run("nm", "-D", "--defined-only", HOOK).splitlines()}
    assert names == {*FUNCTIONS, "cublasLtMatmul"}
    assert not [name for name in ("stdc++", "omp", "tilewise.so") if name in run("ldd", HOOK)]


def test_a_program_without_cuda_is_as_it_was(tmp_path):
    assert run("sh", "-c", "echo one | cat", **hooked(tmp_path)) == "one\n"
    seeks_cublas = "import ctypes; print(ctypes.CDLL(None).cublasSgemm_v2(*[0] * 14))"
    assert run(sys.executable, "-c", seeks_cublas, **hooked(tmp_path)) == "1\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("version", [12, 13])
def test_small_calls_reach_cublas_untouched_and_load_nothing(tmp_path, version):
    code = """
        for name in FUNCTIONS:
            assert gemm(name, m=30, n=40, k=50) == LEFT
        assert gemm(m=30, n=40, k=50) == gemm(m=1 << 20, n=8) == lt_matmul(m=3) == LEFT
        assert "libtilewise.so" not in open("/proc/self/maps").read()
    """
    lines = run_hooked(code, tmp_path, version=version)
    assert set(reasons(lines)) == {"small", "thin", "type"}
    assert {line.call for line in lines} == {x.replace("_v2", "") for x in FUNCTIONS} | {
        "cublasLtMatmul"
    }
    common = {"library": "cuBLAS", "m": 30, "n": 40, "k": 50, "taken": False}
    for own in [
        {"call": "cublasSgemm", "dtype": "float32", "batch": 1, "why": "small", "count": 2},
        {
            "call": "cublasZgemmBatched_64",
            "dtype": "complex128",
            "batch": 2,
            "why": "small",
            "count": 1,
        },
    ]:
        assert common | own in map(vars, lines)


def test_each_function_launches_what_python_would(tmp_path):
    code = """
        for name, (_, types, _) in FUNCTIONS.items():
            assert gemm(name, stream=77) == TAKEN, name
            assert launches() == same_in_python(name, 77, compute_type=types[3] + 1) != [], name
    """
    assert reasons(run_hooked(code, tmp_path, "reproducible")) == ["precision"] * len(FUNCTIONS)


def test_large_calls_are_taken_at_every_size(tmp_path):
    code = """
        for m in range(3000, 9000, 250):
            assert gemm(m=m, stream=5) == TAKEN
            assert launches() == same_in_python(m=m, stream=5) != []
        integers = dict(a_type=3, b_type=3, c_type=10, compute_type=72, beta=0.0)
        integers["alpha"] = np.array([1], "int32")
        assert gemm("cublasCgemm_v2") == gemm("cublasGemmEx", transa=0, **integers) == TAKEN
        assert gemm("cublasGemmEx", transa=1, **integers) == LEFT
    """
    assert reasons(run_hooked(code, tmp_path)) == ["faster"] * 26 + ["type"]


def test_64_bit_floats_are_taken_where_residues_are_ahead(tmp_path):
    code = """
        for name in "cublasDgemm_v2", "cublasZgemm_v2":
            large = dict(m=8192, n=8192, k=8192, lda=8192, ldb=8192, ldc=8192)
            assert gemm(name, **large) == TAKEN
            assert launches() == same_in_python(name, **large) != []
        assert gemm("cublasDgemm_v2", k=256) == gemm("cublasDgemm_v2", m=1 << 15, k=64) == LEFT
        assert gemm("cublasDgemm_v2", math_mode=8, **large) == LEFT
    """
    expected = ["emulated", "faster", "faster", "not faster", "thin"]
    assert reasons(run_hooked(code, tmp_path)) == expected


def test_on_a_full_card_the_hook_leaves_what_the_library_takes_in_panels(tmp_path):
    code = """
        from support.c_library import CURRENT_GPU, Handle
        arguments = arguments_for("cublasDgemm_v2")
        handle, counts = Handle(CURRENT_GPU), []
        def with_room(mebibytes, call):
            taken = tw.core._native.Block((1 << 40) - (mebibytes << 20), 0, 0)
            return call()
        for room in 1000, 500, 150:
            assert with_room(room, lambda: handle.call("gemm_ex", arguments, "float64")) == 0
            counts.append(len(launches()))
            assert with_room(room, lambda: gemm("cublasDgemm_v2")) == (LEFT, TAKEN)[room == 1000]
            launches()
        assert 0 < counts[0] < counts[1] < counts[2]
    """
    assert reasons(run_hooked(code, tmp_path)) == ["faster", "memory", "memory"]


def test_large_calls_that_are_left(tmp_path):
    code = """
        assert gemm(math_mode=2) == gemm("cublasGemmEx", compute_type=69) == LEFT
        assert gemm(math_mode=3 | 8 | 16) == gemm("cublasGemmEx", compute_type=77) == LEFT
        assert gemm(math_mode=4) == gemm("cublasGemmEx", compute_type=78) == LEFT
        assert gemm("cublasGemmEx", a_type=14, b_type=14) == gemm("cublasHgemm") == LEFT
        assert gemm("cublasGemmEx", a_type=28, b_type=28) == LEFT
        assert "libtilewise.so" not in open("/proc/self/maps").read()
        assert gemm(lda=5) == gemm(c=None) == gemm("cublasGemmEx", c_type=1) == LEFT
        tiny = dict(m=33, n=33, k=33, batch_count=10**5, stride_c=10**4)
        assert gemm("cublasSgemmStridedBatched", **tiny) == LEFT
        assert launches() == []
    """
    expected = ["pedantic", "TF32", "emulated", "type", "unsupported", "unsupported"] * 2
    assert reasons(run_hooked(code, tmp_path)) == sorted([*expected, "not faster"])


@pytest.mark.parametrize(
    ("precision", "environment", "math_mode", "compute_type"),
    [("fast", {}, 0, 77), ("full", {}, 0, 68), ("", {"NVIDIA_TF32_OVERRIDE": "0"}, 3, 68)],
)
def test_the_precision(tmp_path, precision, environment, math_mode, compute_type):
    code = f"""
        assert gemm(math_mode={math_mode}) == TAKEN
        assert launches() == same_in_python("cublasGemmEx", compute_type={compute_type})
    """
    run_hooked(code, tmp_path, precision, **environment)


def test_scalars_on_the_device_are_not_read(tmp_path):
    code = """
        alpha, beta = phantom((), "float32", 1 << 50), phantom((), "float32", 1 << 51)
        addresses = [(ctypes.c_float * 1).from_address(x) for x in (1 << 50, 1 << 51)]
        pointers = {x: np.frombuffer(y, "float32") for x, y in zip(("alpha", "beta"), addresses)}
        assert gemm(pointer_mode=1, **pointers) == TAKEN
        assert launches() == same_in_python(alpha=alpha, beta=beta)
    """
    run_hooked(code, tmp_path)


def test_devices_contexts_and_captures(tmp_path):
    code = """
        driver().cuCtxPushCurrent_v2(CONTEXTS[1])
        driver().capture(9)
        assert gemm(stream=9) == TAKEN
        assert {each.context for each in calls()} == {CONTEXTS[1]}
        assert not driver().is_capture_spoiled()
        driver().fail(b"resets", 1)
        assert gemm() == LEFT
        driver().cuCtxPushCurrent_v2(0x200)
        assert gemm() == LEFT
    """
    assert reasons(run_hooked(code, tmp_path)) == ["context", "context", "faster"]


@pytest.mark.parametrize("version", [12, 13])
def test_the_epilogues_of_cublas_lt(tmp_path, version):
    code = """
        m, n, k = LARGE, LARGE + 128, LARGE + 256

        def launches(given=launches):
            # A plan that does not scale ignores its scalars, which are one here and zero there.
            return [(*rest, words.replace("f03f", "0000")) for *rest, words in given()]

        def transposed_in_python(count=(), **options):
            a, b = phantom((*count, k, m), "float32", A), phantom((*count, n, k), "float32", B)
            tw.matmul(b, a, out=phantom((*count, n, m), "float32", D), **options)
            return launches()

        bias = phantom((m,), "float32", BIAS)
        for epilogue, activation in (0, None), (2, "relu"), (32, "gelu_tanh"):
            assert lt_matmul(attributes={7: epilogue or 1}) == TAKEN
            assert launches() == transposed_in_python(activation=activation)
            assert lt_matmul(attributes={7: epilogue | 4, 8: BIAS}) == TAKEN
            assert launches() == transposed_in_python(activation=activation, bias=bias)
        assert lt_matmul(beta=-0.0) == TAKEN
        ignoring_c = launches()
        assert lt_matmul(beta=-0.0, c=D) == TAKEN
        assert launches() == ignoring_c
        assert lt_matmul(beta=1) == TAKEN
        assert launches() == transposed_in_python(bias=phantom((n, m), "float32", C))
        assert lt_matmul(attributes={7: 4, 8: BIAS, 10: m}, count=3) == TAKEN
        assert launches() == transposed_in_python((3,), bias=phantom((3, 1, m), "float32", BIAS))
        assert lt_matmul(2, 3, c=D, stream=8) == TAKEN
        in_place = dict(stream=8, transa=0, lda=m, ldb=k, c=D, ldc=m)
        assert launches() == launches(lambda: same_in_python(**in_place))

        for attributes in {1: 1}, {2: 3}, {3: 1}, {5: 1}, {6: 0}, {7: 130}, {7: 4}, {17: BIAS}:
            assert lt_matmul(attributes=attributes) == LEFT, attributes
        assert lt_matmul(attributes={7: 4, 8: BIAS, 26: 2}) == LEFT
        assert lt_matmul(beta=1, attributes={7: 4, 8: BIAS}) == LEFT
        assert lt_matmul(alpha=0, attributes={7: 4, 8: BIAS}) == LEFT
        assert lt_matmul(beta=1, c=D + 64) == lt_matmul(order=1) == LEFT
        assert lt_matmul(d_layout=layout(m, n + 1)) == LEFT
        assert launches() == []
    """
    lines = run_hooked(code, tmp_path, version=version)
    assert reasons(lines) == ["faster"] * 11 + ["unsupported"] * 14


def test_a_batch_with_a_scalar_for_each_product_is_left(tmp_path):
    code = """
        for stride in 39, 40:
            assert lt_matmul(attributes={stride: 1}, count=3) == LEFT
            assert lt_matmul(attributes={stride: 1}) == TAKEN
    """
    assert reasons(run_hooked(code, tmp_path)) == ["faster"] * 2 + ["unsupported"] * 2


@pytest.mark.parametrize(("precision", "why"), [("", "invariant"), ("reproducible", "precision")])
def test_batch_invariance_is_kept(tmp_path, precision, why):
    code = "lt_matmul(attributes={41: 4}), lt_matmul(attributes={41: 8})"
    assert reasons(run_hooked(code, tmp_path, precision)) == [why] * 2


@pytest.mark.parametrize(
    ("name", "why"),
    [("BATCH_INVARIANCE_FLAGS", "invariant"), ("EMULATE_SINGLE_PRECISION", "emulated")],
)
def test_a_program_may_set_cublas_variables_itself(tmp_path, name, why):
    code = f"import os; os.environ['CUBLAS_{name}'] = '1'; gemm(), lt_matmul()"
    assert reasons(run_hooked(code, tmp_path)) == [why] * 2


def test_a_call_that_was_left_needs_no_planner_again(tmp_path):
    code = """
        import os, stat

        def leave_all():
            assert gemm(lda=5) == gemm("cublasGemmEx", c_type=1) == gemm(m=32, k=1 << 15) == LEFT
            assert gemm("cublasSgemmStridedBatched", stride_c=0) == LEFT

        def sockets():
            files = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
            return {x for x in files if os.path.exists(x) and stat.S_ISSOCK(os.stat(x).st_mode)}

        before = sockets()
        leave_all()
        (planner,) = sockets() - before
        ctypes.CDLL(None).shutdown(int(os.path.basename(planner)), 2)
        os.environ["TILEWISE_PYTHON"] = "/missing"
        leave_all()
    """
    assert reasons(run_hooked(code, tmp_path)) == ["not faster"] * 2 + ["unsupported"] * 6


def test_invariance_takes_every_size_and_activation(tmp_path):
    code = """
        for name in FUNCTIONS:
            assert gemm(name, m=1, n=40, k=50) == TAKEN, name
        assert gemm(math_mode=3) == lt_matmul(m=3, attributes={7: 32}) == TAKEN
    """
    assert reasons(run_hooked(code, tmp_path, "invariant")) == ["precision"] * (len(FUNCTIONS) + 2)


def test_bits_that_cannot_be_promised(tmp_path):
    code = "assert lt_matmul(attributes={7: 32}) == LEFT"
    assert reasons(run_hooked(code, tmp_path, "reproducible")) == ["unsupported"]


@pytest.mark.parametrize(
    ("failures", "beta", "outcome", "why"),
    [
        ({"allocate": 2}, 3, "LEFT", ["faster", "memory"]),
        ({"load": 719}, 3, "LEFT", ["failed", "failed"]),
        ({"launch": 719}, 3, "LEFT", ["failed", "failed"]),
        ({"launch": 719, "successes": 1}, 0, "LEFT", ["failed", "failed"]),
        ({"launch": 719, "successes": 1}, 3, 13, ["failed", "failed"]),
    ],
)
def test_a_failure_of_ours(tmp_path, failures, beta, outcome, why):
    code = f"""
        for name, status in {failures}.items():
            driver().fail(name.encode(), status)
        assert gemm(beta={beta}) == {outcome}
        for name in {failures}:
            driver().fail(name.encode(), 0)
        gemm()
    """
    assert reasons(run_hooked(code, tmp_path)) == why


@pytest.mark.parametrize(
    ("precision", "python", "words"),
    [("", "/missing", ""), ("reproducible", "/missing", "/missing"), ("odd", None, "'odd'")],
)
def test_without_a_planner_only_a_broken_promise_is_told(tmp_path, precision, python, words):
    code = f"""
        import os
        os.dup2(os.open({str(tmp_path / "errors")!r}, os.O_CREAT | os.O_WRONLY), 2)
        assert gemm() == gemm() == LEFT
    """
    environment = {"TILEWISE_PYTHON": python} if python else {}
    assert reasons(run_hooked(code, tmp_path, precision, **environment)) == ["failed"] * 2
    told = (tmp_path / "errors").read_text()
    assert words in told
    assert told.count("\n") == bool(words)


@pytest.mark.parametrize(("precision", "lines"), [("", 0), ("reproducible", 1)])
def test_a_promise_that_is_broken_for_some_calls_is_told_once(tmp_path, precision, lines):
    code = f"""
        import os
        os.dup2(os.open({str(tmp_path / "errors")!r}, os.O_CREAT | os.O_WRONLY), 2)
        driver().cuCtxPushCurrent_v2(0x200)
        assert gemm() == gemm() == LEFT
    """
    run_hooked(code, tmp_path, precision)
    assert (tmp_path / "errors").read_text().count("own bits (context)") == lines


def test_threads_and_children_are_all_counted(tmp_path):
    code = """
        import os
        from concurrent.futures import ThreadPoolExecutor
        from support.c_library import c_arguments

        def multiply(m):
            given = arguments_for("cublasSgemm_v2", m=m)
            own = {key: x for key, x in given.items() if not key.endswith(("type", "algo"))}
            return ctypes.CDLL(None).cublasSgemm_v2(words(0, 0, 0), *c_arguments(own, "float32"))

        real()
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(multiply, [5, 4000, 6000, 4001] * 50)) == [13, 0, 0, 0] * 50
        if os.fork():
            assert os.wait()[1] == 0
        else:
            assert multiply(6) == 13
    """
    counts = {line.m: line.count for line in run_hooked(code, tmp_path)}
    assert counts == {5: 50, 4000: 50, 6000: 50, 4001: 50, 6: 1}
    assert len(list(tmp_path.iterdir())) == 2


_TYPES = "long, int, int, int, int, int, long, long, int, long, int, long, long, int"


def build_caller(folder, m, then=""):
    """A program that prints the status of one product. `then` are statements."""
    (folder / "caller.c").write_text(f"""
        #define _GNU_SOURCE
        #include <sched.h>
        #include <stdio.h>
        int cublasSgemm_v2({_TYPES});
        int main(void) {{
          long handle[3] = {{0}}, x = (long)handle;
          printf("%d", cublasSgemm_v2(x, 0, 0, {m}, {m}, {m}, x, 0, 1, 0, 1, x, 0, 1));
          {then}
        }}
    """)
    cublas = stand_in_cublas(13)
    return build(folder / "caller", folder / "caller.c", cublas, f"-Wl,-rpath,{cublas.parent}")


@pytest.mark.parametrize("order", ["{tracer}:{hook}", "{hook}:{tracer}"])
def test_another_preload_may_stand_in_for_cublas_too(tmp_path, order):
    parameters = [f"{each} x{at}" for at, each in enumerate(_TYPES.split(", "))]
    (tmp_path / "tracer.c").write_text(f"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int cublasSgemm_v2({", ".join(parameters)}) {{
          int (*next)({_TYPES}) = dlsym(RTLD_NEXT, "cublasSgemm_v2");
          return 100 + next({", ".join(each.split()[1] for each in parameters)});
        }}
    """)
    tracer = build(tmp_path / "tracer.so", tmp_path / "tracer.c", "-shared", "-fPIC", "-ldl")
    preloads = {"LD_PRELOAD": order.format(tracer=tracer, hook=HOOK)}
    assert run(build_caller(tmp_path, 1), **hooked(tmp_path) | preloads) == "113"
    assert reasons(report(tmp_path)) == ["small"]


def test_a_large_call_leaves_its_thread_on_the_same_cores(tmp_path):
    count = 'cpu_set_t s; sched_getaffinity(0, sizeof s, &s); printf(" %d", CPU_COUNT(&s));'
    program = build_caller(tmp_path, 4096, count)
    assert run(program, OMP_PROC_BIND="true", **hooked(tmp_path)) == run(program)


def test_each_caller_reaches_the_version_that_it_links(tmp_path):
    call = "cublasSgemm_v2(0, 0, 0, 1, 1, 1, 0L, 0L, 1, 0L, 1, 0L, 0L, 1)"
    declared = f"int cublasSgemm_v2({_TYPES});"
    (tmp_path / "old.c").write_text(f"{declared} int multiply(void) {{ return {call}; }}")
    (tmp_path / "new.c").write_text(f"""
        #include <dlfcn.h>
        #include <stdio.h>
        {declared}
        int main(int count, char** arguments) {{
          int (*multiply)(void) = dlsym(dlopen(arguments[1], RTLD_NOW), "multiply");
          for (int i = 0; i < 2; ++i) printf("%d %d ", multiply(), {call});
        }}
    """)
    found = f"-Wl,-rpath,{stand_in_cublas(12).parent}"
    old = build(
        tmp_path / "old.so", tmp_path / "old.c", "-shared", "-fPIC", stand_in_cublas(12), found
    )
    new = build(tmp_path / "new", tmp_path / "new.c", stand_in_cublas(13), found, "-ldl")
    assert run(new, old, **hooked(tmp_path)) == "12 13 12 13 "
    assert reasons(report(tmp_path)) == ["small"] * 4
