"""Each Python sample of the README and the docs runs, and prints what its `# →` comments say.

A sample stands alone, but for `np` and `tw`.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw

ROOT = Path(__file__).parents[1]


def samples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        for number, code in enumerate(blocks, 1):
            marks = [pytest.mark.gpu] if re.search("cuda|cupy", code) else []
            yield pytest.param(code, id=f"{page.name}-{number}", marks=marks)


@pytest.mark.parametrize("code", list(samples()))
def test_a_sample_runs_and_prints_what_it_says(code, capsys, set_threads):
    if "cupy" in code:
        pytest.importorskip("cupy")
    if "dask" in code:
        pytest.importorskip("distributed")
    if "torch" in code:
        torch = pytest.importorskip("torch")
        if "cuda" in code and not torch.cuda.is_available():
            pytest.skip("PyTorch is built without CUDA")
    exec(code, {"np": np, "tw": tw})
    printed = capsys.readouterr().out.splitlines()
    unread = iter(printed)
    for promised in re.findall(r"print\(.*# → (.*)", code):
        assert promised in unread, printed


def test_the_interface_page_has_every_public_name():
    page = (ROOT / "docs/interface.md").read_text("utf-8")
    assert [name for name in tw.__all__ if not re.search(rf"`(tilewise\.)?{name}[(`]", page)] == []
