"""The README and the docs: their samples run, and their links, paths and signatures are right.

A Python sample stands alone, but for `np` and `tw`, and prints what its `# →` comments say.
"""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = ["interface.md", "frameworks.md", "inference.md"]


def samples():
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        for number, code in enumerate(blocks, 1):
            marks = [pytest.mark.gpu] if re.search("cuda|cupy", code) else []
            yield pytest.param(code, id=f"{page.name}-{number}", marks=marks)


@pytest.mark.parametrize("code", list(samples()))
def test_a_sample_runs_and_prints_what_it_says(code, capsys, set_threads):
    if "cupy" in code:
        pytest.importorskip("cupy")
    if "gguf" in code:
        pytest.importorskip("gguf")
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


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings, without the numbers that it gives to repeats."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


@pytest.mark.parametrize(
    ("module", "pages"),
    [(tw, REFERENCE), (tw.compat, ["blas.md"])],
    ids=["tilewise", "compat"],
)
def test_the_reference_has_every_public_name(module, pages):
    text = "".join(prose(ROOT / "docs" / page) for page in pages)
    missing = [name for name in module.__all__ if not re.search(rf"`(tilewise\.)?{name}[(`]", text)]
    assert missing == []


def without_types(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in parameters]


def test_the_reference_has_the_real_signatures():
    """The table of functions leaves the common keywords to the sentence after it."""
    common = {"precision", "device", "kernel"}
    text = "".join(prose(ROOT / "docs" / page) for page in REFERENCE)
    checked = set()
    for name, written in re.findall(r"^(?:\| )?`(\w+)\((.*?)\)`", text, re.M):
        if name in tw.__all__:
            documented = without_types(eval(f"lambda {written}: None"))
            left_out = common - {each.name for each in documented}
            real = [each for each in without_types(getattr(tw, name)) if each.name not in left_out]
            assert documented == real, name
            checked.add(name)
    assert set(tw.__all__) - checked == {"DeviceError"}


@pytest.mark.parametrize("page", ["architecture.md", "kernels.md"])
def test_every_source_path_exists(page):
    folders = [ROOT / each for each in ("", "native", "src/tilewise", "src/tilewise/gpu/kernels")]
    paths = re.findall(r"`([\w.]+/[\w./*]*)`", prose(ROOT / "docs" / page))
    assert paths
    assert [path for path in paths if not any(any(each.glob(path)) for each in folders)] == []
