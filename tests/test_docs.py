"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import tomllib
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        padding = "\n" * text.count("\n", 0, example.start(1))  # Tracebacks show the page's lines.
        exec(compile(padding + example[1], str(page), "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", EXAMPLE.sub("", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_conda_and_pip_pin_the_same_versions():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    pins = dict(re.findall(r"([\w-]+)==([\d.]+)", " ".join(extras["test"])))
    conda = dict(re.findall(r"- ([\w-]+)==?([\d.]+)", (ROOT / "environment.yml").read_text()))
    shared = pins.keys() & conda.keys()
    assert {"numpy", "scikit-learn", "scipy"} <= shared
    assert {name: conda[name] for name in shared} == {name: pins[name] for name in shared}
