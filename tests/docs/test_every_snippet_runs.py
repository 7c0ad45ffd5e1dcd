"""No code block of the manual is left without a test that runs it."""

import ast

import pytest

from tests.support.data import ROOT
from tests.support.snippets import blocks_under

PAGES = ["../README.md", "../CHANGELOG.md", "../CONTRIBUTING.md"]
PAGES += sorted(path.name for path in (ROOT / "docs").glob("*.md"))


@pytest.fixture(scope="module")
def claimed():
    found = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        for test in ast.walk(ast.parse(path.read_bytes())):
            for marker in getattr(test, "decorator_list", ()):
                if ast.unparse(marker).startswith("pytest.mark.manual("):
                    assert "manual" in [given.arg for given in test.args.args], test.name
                    found.update(blocks_under(*map(ast.literal_eval, marker.args)))
    return found


@pytest.mark.parametrize("name", PAGES)
def test_a_test_runs_each_block(name, claimed):
    # A `text` block is a drawing, or what a command prints.
    unrun = [b for b in blocks_under(name) if b not in claimed and b.language != "text"]
    assert [(block.heading, block.language) for block in unrun] == []
