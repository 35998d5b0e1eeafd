"""Each example runs at a small size. It checks itself against the usual way, and says so."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

# The command, the packages that it needs, and words that it prints once all is checked.
RUNS = [
    ("genotypes.py 300 5000", [], "Both ways agree"),
    ("gpt2.py 1 32", ["torch", "transformers"], "The logits agree"),
    ("graph.py 500", [], "Both ways find"),
    ("quantized_model.py tiny", ["torch", "transformers"], "the logits are the same"),
    ("reduction_errors.py", ["torch"], "overflows"),
    ("same_bits.py 100000", ["dask", "distributed"], "all have the bits"),
    ("walks.py 150", [], "Both ways count"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "packages", "words"), RUNS, ids=[run[0] for run in RUNS])
def test_an_example_runs(command, packages, words, tmp_path):
    for package in packages:
        pytest.importorskip(package)
    script, *arguments = command.split()
    done = subprocess.run(
        [sys.executable, EXAMPLES / script, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert words in done.stdout


def test_no_example_is_left_out():
    scripts = {path.name for path in EXAMPLES.glob("*.py") if "__main__" in path.read_text("utf-8")}
    assert scripts == {command.split()[0] for command, _, _ in RUNS}
