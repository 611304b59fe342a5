"""The manual's Python examples run, its links lead somewhere, and its reference matches the code.

A page's examples run in order, in one namespace and an empty folder. Pages under docs/ start with `jl`, and
with the prostate data as `X` and `y`. An example is skipped if the line before it is `<!-- not run -->`,
or if it needs the reader's own sweep spec or cluster.
"""

import inspect
import re
from pathlib import Path

import matplotlib
import pytest

import jaxlasso as jl

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.M | re.S)
REFERENCE = (ROOT / "docs" / "api.md").read_text("utf-8")


def examples(page):
    """Each is padded with empty lines, so that a traceback has the page's line numbers."""
    text = page.read_text("utf-8")
    found = (each for each in EXAMPLE.finditer(text) if not each[1] and not re.search(r"\.toml|tcp://", each[2]))
    return ["\n" * text.count("\n", 0, each.start(2)) + each[2] for each in found]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    X, y = jl.load_prostate()
    names = {} if page.parent == ROOT else {"jl": jl, "X": X, "y": y}
    for code in examples(page):
        exec(compile(code, page, "exec"), names)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name():
    assert [name for name in jl.__all__ if not re.search(rf"`{name}`|^{name}\(", REFERENCE, re.M)] == []


def test_the_reference_has_the_signatures_of_the_code():
    blocks = "".join(re.findall(r"^```text\n(.*?)^```", REFERENCE, re.M | re.S))
    entries = re.findall(r"^(\w+)(\(.*?\))$", blocks, re.M | re.S)
    assert entries
    for name, arguments in entries:
        names = {public: getattr(jl, public) for public in jl.__all__}
        exec(f"def written{arguments}: ...", names)
        written, real = (inspect.signature(f).parameters.values() for f in (names["written"], getattr(jl, name)))
        assert [(p.name, p.kind, p.default) for p in written] == [(p.name, p.kind, p.default) for p in real], name
