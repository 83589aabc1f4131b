"""The examples in the docs and docstrings run, and their links lead somewhere."""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import vicinal

PROJECT = Path(__file__).parents[2]
PACKAGE = Path(vicinal.__file__).parent
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (not run|needs \w+) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL
)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    yield
    plt.close("all")


def run_doctest(test):
    runner = doctest.DocTestRunner(False, False, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


# The examples in api.md are the docstrings', which run below.
@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "api.md"], ids=lambda p: p.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_examples_on_a_page_run_in_order(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        mark, language, code = block.groups()
        line = text.count("\n", 0, block.start(3))
        if mark == "not run" or (mark and not find_spec(mark.removeprefix("needs "))):
            continue
        if language in ("python", "pycon") and code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            run_doctest(test)
            names = test.globs
        elif language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
        elif language == "sh" and code.startswith("vicinal "):
            subprocess.run(["bash", "-euc", code], check=True)


@pytest.mark.parametrize(
    "source",
    [path for path in sorted(PACKAGE.rglob("*.py")) if b">>>" in path.read_bytes()],
    ids=lambda path: path.relative_to(PACKAGE).as_posix(),
)
def test_the_examples_in_docstrings_print_what_they_show(source):
    name = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts)
    module = importlib.import_module(name.removesuffix(".__init__"))
    # No globals: an example has to import what it uses, as its reader would.
    tests = doctest.DocTestFinder().find(module, globs={})
    # A public class goes by its package's name, so doctest does not look for it in this module.
    for kind in re.findall(r"^@public.*\nclass (\w+)", source.read_text("utf-8"), re.MULTILINE):
        tests += doctest.DocTestFinder().find(getattr(module, kind), module=False, globs={})
    assert any(test.examples for test in tests)
    for test in tests:
        run_doctest(test)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in LINK.findall(BLOCK.sub("", page.read_text(encoding="utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {PROJECT / path for path, _ in LINK.findall(PAGES[0].read_text(encoding="utf-8"))}
    assert set(PAGES[1:]) <= listed
