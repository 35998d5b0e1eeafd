"""C programs that are built with `tilewise config`, and run on a CPU handle."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.c_library import STRICT, build, flags, run
from tilewise.blas.files import HEADERS

pytestmark = pytest.mark.linux

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
ON_THE_CPU = "-include", "tilewise_cublas.h", "-DTILEWISE_CUBLAS_DEVICE=TILEWISE_CPU"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    target = tmp_path_factory.mktemp("c") / "scenes"
    return build(target, HERE / "scenes.c", "-O1", "-pthread", *STRICT, *flags())


def test_the_example_needs_no_variable(tmp_path):
    build(tmp_path / "sgemm.o", "-c", EXAMPLES / "sgemm.c", *STRICT, *flags("--cflags"))
    program = build(tmp_path / "sgemm", tmp_path / "sgemm.o", *flags("--libs"))
    # A source tree belongs to no environment, so there the interpreter is found on the path.
    path = [] if HEADERS.is_relative_to(sys.prefix) else [f"PATH={Path(sys.executable).parent}"]
    assert "The diagonal agrees" in run("env", "-i", *path, program, 100)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_a_program_for_cublas_moves_by_one_include(tmp_path, compiler, language):
    source = "-x", language, HERE / "for_cublas.c", "-DON_HOST"
    program = build(tmp_path / "moved", *source, *STRICT, *ON_THE_CPU, *flags(), compiler=compiler)
    assert run(program, 70) == "all are right\n"


def test_a_program_for_tinyblas_moves_too(tmp_path):
    (tmp_path / "tiny.c").write_text("""
        int main(void) {
          const float a[] = {1, 2, 3, 4}, one = 1, zero = 0;
          float c[4];
          tinyblasHandle_t handle;
          if (tinyblasCreate(&handle) || tinyblasSetStream(handle, (void*)0)) return 1;
          if (tinyblasGemmEx(handle, TINYBLAS_OP_T, TINYBLAS_OP_N, 2, 2, 2, &one, a, TINYBLAS_R_32F,
                             2, a, TINYBLAS_R_32F, 2, &zero, c, TINYBLAS_R_32F, 2,
                             TINYBLAS_COMPUTE_32F, TINYBLAS_GEMM_DEFAULT)) return 2;
          return c[0] != 5 || c[1] != 11 || c[2] != 11 || c[3] != 25 || tinyblasDestroy(handle);
        }
    """)
    run(build(tmp_path / "tiny", tmp_path / "tiny.c", *STRICT, *ON_THE_CPU, *flags()))


def test_every_new_name_exists(tmp_path):
    names = set(
        re.findall(r"\b(?:tilewise|TILEWISE_)[A-Z]\w*", (HEADERS / "tilewise_cublas.h").read_text())
    )
    values = [name for name in names if not name.endswith(("_t", "_H_"))]
    assert len(values) > 60
    lines = [
        f"(void){name};" if name in values else f"(void)sizeof({name});"
        for name in names - {"TILEWISE_CUBLAS_H_"}
    ]
    (tmp_path / "names.c").write_text(f"int main(void) {{ {' '.join(lines)} }}")
    build(tmp_path / "names", tmp_path / "names.c", "-std=c99", *STRICT, *ON_THE_CPU, *flags())


@pytest.mark.parametrize("scene", ["threads", "child", "daemon", "cancelled", "closing"])
def test_results_are_right_in(scenes, scene):
    assert run(scenes, scene, OMP_NUM_THREADS=2) == ""


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "cannot start: No such file"),
        ("echo no such module >&2; exit 1", "has ended: no such module"),
        ("echo a greeting of another kind >&0; exec sleep 60", "is another program"),
        ("exec sleep 60", "gave no answer in 1 s"),
    ],
)
def test_a_planner_that_does_not_start_gives_a_status(scenes, tmp_path, script, words):
    python = tmp_path / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    told = run(scenes, "threads", TILEWISE_PYTHON=python, TILEWISE_PLANNER_TIMEOUT=1)
    assert told.startswith(f"NOT_INITIALIZED the planner ({python}) {words}")


class Conversation:
    """With the scene "converse", whose interpreter notes each planner's process."""

    def __init__(self, scenes, folder):
        self.python, self._noted = folder / "python", folder / "planners"
        self.python.write_text(
            f"#!{sys.executable}\n"
            "import os, sys\n"
            f"note = lambda: print(os.getpid(), file=open({str(self._noted)!r}, 'a'), flush=True)\n"
            "os.register_at_fork(after_in_child=note)\n"
            "_, _, _, program, *sys.argv[1:] = sys.argv; exec(program)\n"
        )
        self.python.chmod(0o755)
        self.program = subprocess.Popen(
            [scenes, "converse"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TILEWISE_PYTHON": str(self.python)},
        )
        assert self.program.stdout.readline() == "ready\n"

    def multiply(self, side):
        """A negative side transposes an operand."""
        print(side, file=self.program.stdin, flush=True)
        answer = self.program.stdout.readline().strip()
        assert self.program.stdout.readline() == "ready\n"
        return answer

    def planners(self):
        return list(map(int, self._noted.read_text().split()))


@pytest.fixture
def conversation(scenes, tmp_path):
    started = Conversation(scenes, tmp_path)
    with started.program:
        yield started


def await_end(process):
    """One whose parent does not wait for it stays as a zombie, with no command line."""
    for _ in range(1000):
        try:
            if not Path(f"/proc/{process}/cmdline").read_bytes():
                return
        except OSError:
            return
        time.sleep(0.01)
    pytest.fail(f"process {process} still runs")


def test_a_killed_planner_is_replaced_when_it_is_needed(conversation):
    assert conversation.multiply(50) == "SUCCESS"
    (first,) = conversation.planners()
    os.kill(first, signal.SIGKILL)
    await_end(first)
    assert conversation.multiply(50) == "SUCCESS"
    assert conversation.planners() == [first]

    conversation.python.chmod(0o644)
    assert conversation.multiply(-50).startswith("NOT_INITIALIZED the planner")
    conversation.python.chmod(0o755)
    assert conversation.multiply(-50) == conversation.multiply(50) == "SUCCESS"
    assert len(conversation.planners()) == 2


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_planner_ends_with_its_program(conversation, is_killed):
    (planner,) = conversation.planners()
    assert Path(f"/proc/{planner}/cmdline").read_bytes()
    conversation.program.kill() if is_killed else conversation.program.stdin.close()
    await_end(planner)
