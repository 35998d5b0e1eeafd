"""`tilewise run`, with real children."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest

from support.stand_in import run_on_stand_in
from support.stand_in_cublas import planner_without_compiler, stand_in_cublas
from tilewise.blas.files import HOOK
from tilewise.cli import main
from tilewise.cli.run import _environment

pty = pytest.importorskip("pty")
pytestmark = pytest.mark.linux

RUN = [sys.executable, "-m", "tilewise", "run"]
with_and_without_report = pytest.mark.parametrize("options", [[], ["--report"]], ids=str)

LARGE = "import numpy as np; a = np.ones((64, 64), int); assert (a @ a == 64).all()\n"


def run(*arguments, input="", pass_fds=(), **environment):
    return subprocess.run(
        [*RUN, *map(str, arguments)],
        input=input,
        env=os.environ | environment,
        pass_fds=pass_fds,
        capture_output=True,
        text=True,
        timeout=120,
    )


def run_code(code, *options, python=sys.executable, **environment):
    done = run(*options, python, "-c", textwrap.dedent(code), **environment)
    assert done.returncode == 0, done.stderr
    return done


def table(report):
    return [re.split(r"  +", line) for line in report.splitlines()[2:]]


def python_path(*folders):
    return ":".join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


@with_and_without_report
def test_the_arguments_streams_and_status_are_the_commands(options):
    reader, writer = os.pipe()
    script = f'cat; echo "$@"; echo error >&2; echo more >/dev/fd/{writer}; exit 7'
    done = run(
        *options, "sh", "-c", script, "sh", "--help", "--", "", input="in ", pass_fds=[writer]
    )
    os.close(writer)
    with open(reader) as pipe:
        assert (done.returncode, done.stdout, pipe.read()) == (7, "in --help -- \n", "more\n")
    assert done.stderr == "error\n" + "tilewise saw no products.\n" * len(options)


@with_and_without_report
def test_the_command_inherits_what_it_would_have(options):
    """Python ignores SIGPIPE and sets LC_CTYPE, and OpenMP binds the thread that loads it."""
    probe = ["sh", "-c", "env; exec grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status"]
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"OMP_PROC_BIND": "true", "EMPTY": ""}
    usual, ours = (
        set(subprocess.check_output(["nohup", *start, *probe], env=environment).splitlines())
        for start in ([], [*RUN, *options])
    )
    changed = [line for line in usual ^ ours if not re.match(rb"TILEWISE_|PYTHONPATH|LD_PRE", line)]
    assert changed == []


@with_and_without_report
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=str)
def test_it_ends_by_the_signal_that_ended_the_command(options, number):
    assert run(*options, "sh", "-c", f"kill -{number:d} $$").returncode == -number


_COUNT_SIGNALS = """
import signal
awaited = signal.SIGINT, signal.SIGUSR1, signal.SIGWINCH, signal.SIGTERM
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGTERM:
    print(number.name, flush=True)
raise SystemExit(5)
"""


@with_and_without_report
def test_each_signal_reaches_the_command_once(options):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", *RUN, *options, sys.executable, "-c", _COUNT_SIGNALS]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert child.stdout.readline() == "SIGINT\n"
        for number in (signal.SIGUSR1, signal.SIGWINCH, signal.SIGINT):
            child.send_signal(number)
            assert child.stdout.readline() == f"{number.name}\n"
        child.terminate()
        assert (child.stdout.read(), child.wait()) == ("", 5)
    os.close(keyboard), os.close(terminal)


def test_killing_the_reporter_kills_the_command(tmp_path):
    command = [*RUN, "--report", "sh", "-c", "echo ready; exec sleep 100"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout.readline() == b"ready\n"
        child.kill()
        assert child.communicate(timeout=60)[0] == b""  # The pipe has no writer left.


@with_and_without_report
def test_a_pipe_ends_when_the_command_closes_it(options):
    reader, writer = os.pipe()
    script = f"import os; os.close(1); os.close({writer}); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [writer]}
    with subprocess.Popen([*RUN, *options, sys.executable, "-c", script], **pipes) as child:
        os.close(writer)
        with open(reader, "rb") as other:
            for pipe in child.stdout, other:
                assert select.select([pipe], [], [], 60)[0]
                assert pipe.read() == b""
        child.stdin.write(b"\n")
    assert child.returncode == 0


@with_and_without_report
def test_a_script_that_names_no_interpreter(options, tmp_path):
    script = tmp_path / "script"
    script.write_text('echo "$@" $TILEWISE_RUN_NUMPY; exit 4\n')
    script.chmod(0o755)
    done = run(*options, "script", "a  b", PATH=str(tmp_path))
    assert (done.returncode, done.stdout) == (4, "a  b 1\n")
    script.write_bytes(b"\x7fELF\0 for another processor")
    assert run(*options, script).returncode == 126


@with_and_without_report
def test_a_command_that_cannot_start(options):
    for command, status in (("no-such-command", 127), (os.devnull, 126)):
        done = run(*options, command)
        assert done.returncode == status
        assert done.stderr.startswith(f"tilewise: cannot run {command}: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument"),
        (["--precision", "best", "false"], "precision must be"),
        (["--precision", "exact", "false"], "not 'exact'"),
        (["--device", "gpu", "false"], "device must be"),
        (["--device", "cuda:99", "false"], "GPU"),
    ],
)
def test_bad_arguments(arguments, message, capsys, monkeypatch):
    monkeypatch.delattr(os, "execvpe")  # A lapse must not replace the test's process.
    assert main(["run", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_programs_own_path_and_sitecustomize_stay(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import numpy; mark = 'own'")
    code = "import sys, sitecustomize; print(sitecustomize.mark, sys.path)\n" + LARGE
    environment = {"PYTHONPATH": python_path(tmp_path)}
    usual = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    done = run_code(code, "--report", **environment)
    assert done.stdout == usual.decode()
    assert done.stderr.startswith("tilewise took 1 of 1 products")


def test_the_programs_own_preloads_stay_first_and_a_nested_run_adds_nothing():
    script = 'echo "$LD_PRELOAD"; echo "$TILEWISE_PYTHON"'
    done = run(*RUN, "sh", "-c", script, LD_PRELOAD="libresolv.so.2")
    assert done.stdout.splitlines() == [f"libresolv.so.2:{HOOK}", sys.executable]
    assert (done.returncode, done.stderr) == (0, "")


def test_the_hook_is_loaded_from_a_folder_with_a_space(tmp_path, monkeypatch):
    hook = tmp_path / "my projects" / HOOK.name
    hook.parent.mkdir()
    shutil.copy(HOOK, hook)
    monkeypatch.setattr(sys.modules["tilewise.cli.run"], "HOOK", hook)
    maps = subprocess.check_output(["cat", "/proc/self/maps"], env=_environment(None, None))
    assert os.fsencode(hook) in maps


@pytest.mark.parametrize("precision", ["full", "invariant", "reproducible"])
def test_the_hook_gets_the_precision_and_reports_beside_numpy(precision):
    code = "from support.stand_in_cublas import *; gemm(m=30, n=40, k=50); gemm()\n" + LARGE
    command = [*RUN, "--report", "--precision", precision, sys.executable, "-c", code]
    report = run_on_stand_in(
        f"import os; os.dup2(1, 2); os.execv(sys.executable, {command!r})",
        PYTHONPATH=python_path(Path(__file__).parents[1]),
        STAND_IN_CUBLAS=str(stand_in_cublas(13)),
        TILEWISE_PYTHON=planner_without_compiler(),
    )
    small = ("left", "small") if precision == "full" else ("taken", "precision")
    assert {row[5]: (row[0], row[6]) for row in table(report)} == {
        "4096×4224×4352": ("taken", "faster" if precision == "full" else "precision"),
        "64×64×64": ("taken", "faster"),
        "30×40×50": small,
    }


def test_a_python_that_imports_no_numpy_loads_nothing_more():
    code = "import sys; print(sorted(sys.modules), sys.path)"
    done = run_code(code)
    assert done.stdout == subprocess.check_output([sys.executable, "-c", code], text=True)
    assert done.stderr == ""


def test_tilewise_is_loaded_only_for_a_large_product():
    code = """
        import importlib.util, sys
        importlib.util.find_spec("numpy")
        import numpy as np
        small, floats, large = np.ones((9, 9), int), np.ones((500, 500)), np.ones((64, 64), int)
        small @ small, np.dot(floats, floats)
        print("tilewise" in sys.modules, "/_native." in open("/proc/self/maps").read())
        print(np.dot(large, large)[0, 0], "tilewise" in sys.modules)
    """
    assert run_code(code).stdout.split() == ["False", "False", "64", "True"]


def test_a_python_without_tilewise_is_unharmed(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    hide_ours = 'PYTHONPATH=${PYTHONPATH%%:*} exec "$@"'
    code = LARGE + "import importlib.util as u; assert not u.find_spec('tilewise')"
    done = run("--report", "sh", "-c", hide_ours, "sh", tmp_path / "bin/python", "-c", code)
    assert (done.returncode, done.stderr) == (0, "tilewise saw no products.\n")


def test_a_tilewise_that_cannot_load_is_an_error_only_if_bits_were_promised():
    code = "import sys, numpy; sys.modules['tilewise.core'] = None\n" + LARGE
    assert run_code(code).stderr == ""
    done = run("--precision", "reproducible", sys.executable, "-c", code)
    assert (done.returncode, "ModuleNotFoundError" in done.stderr) == (1, True)


def test_the_report_counts_the_calls_of_all_descendants():
    code = f"""
        import multiprocessing, subprocess, sys, numpy as np
        def work(_):
            exec({LARGE!r})
        work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(4))
        subprocess.run([sys.executable, "-c", {LARGE!r}], check=True)
        for _ in range(12):
            np.dot(np.ones((2, 3), "int8"), np.ones((3, 4), "int8"))
        np.ones((5, 30, 30)) @ np.ones((30, 30))
    """
    done = run_code(code, "--report")
    assert done.stderr.startswith("tilewise took 6 of 19 products, with 92% of the arithmetic.\n")
    assert table(done.stderr) == [
        ["taken", "6", "NumPy", "matmul", "int64", "64×64×64", "faster"],
        ["left", "1", "NumPy", "matmul", "float64", "5 of 30×30×30", "type"],
        ["left", "12", "NumPy", "dot", "int8", "2×4×3", "small"],
    ]


def test_the_report_is_short_and_takes_any_librarys_lines(tmp_path):
    call = {"library": "cuBLAS", "call": "cublasSgemm", "dtype": "float32", "n": 1, "k": 1}
    call |= {"batch": 1, "taken": False, "why": "small", "count": 2}
    lines = [json.dumps(call | {"m": m}) for m in range(1, 31)]
    script = 'cat >"$TILEWISE_RUN_REPORT/a.jsonl"'
    text = "\n".join([*lines, '{"library": "cut sh'])
    rows = table(run("--report", "sh", "-c", script, input=text, TMPDIR=str(tmp_path)).stderr)
    assert rows[0] == ["left", "2", "cuBLAS", "cublasSgemm", "float32", "30×1×1", "small"]
    assert rows[10:] == [["left", "40", "20 more"]]
    assert list(tmp_path.iterdir()) == []


def test_a_precision_that_promises_bits_takes_every_product_and_outlives_a_block():
    code = """
        import os
        os.environ.clear()
        import tilewise as tw, numpy as np
        with tw.accelerate("numpy"):
            pass
        x = np.array([2.0**30] + [1] * 9999)
        print(x @ x - 2**60, x.dot(x) - 2**60)
    """
    # Only a sum that goes term by term, as the reference loop does, loses all the ones.
    assert run_code(code, "--precision", "reproducible").stdout.split() == ["0.0", "0.0"]


def test_under_invariance_every_batch_of_pytorchs_linear_has_its_bias_fused():
    """The hook sees only cuBLAS's calls, and so cannot make up for a second rounding."""
    pytest.importorskip("torch")
    code = """
        import torch
        x = torch.tensor([2048, 1]).half().repeat(3, 2, 1).transpose(0, 1)
        print(torch.nn.functional.linear(x, x.new_ones(4, 2), x.new_ones(4)).unique().tolist())
    """
    assert run_code(code, "--precision", "invariant").stdout == "[2050.0]\n"


def test_without_its_variable_numpy_is_left_alone():
    done = run("--report", "env", "-u", "TILEWISE_RUN_NUMPY", sys.executable, "-c", LARGE)
    assert (done.returncode, done.stderr) == (0, "tilewise saw no products.\n")


@pytest.mark.gpu
def test_numpy_on_a_gpu():
    code = "import numpy as np; a = np.ones((2048, 2048), 'float32'); assert (a @ a == 2048).all()"
    done = run_code(code, "--report", "--device", "cuda", OMP_NUM_THREADS="2")
    assert table(done.stderr)[0][-1] == "faster on cuda:0"


@pytest.mark.gpu
def test_cublas_and_numpy_share_a_report():
    pytest.importorskip("torch")
    code = """
        import torch
        a = torch.ones(4096, 4096, device="cuda")
        assert (a @ a == 4096).all()
    """
    rows = table(run_code(LARGE + textwrap.dedent(code), "--report").stderr)
    assert [(row[0], row[2]) for row in rows] == [("taken", "cuBLAS"), ("taken", "NumPy")]
