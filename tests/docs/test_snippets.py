"""Follows the README and the quick start as a reader would, and checks the manual's links."""

import re
import shlex
import tomllib

import pytest

from tests.support.data import ROOT
from tests.support.snippets import page
from tools.harness.processes import eventually

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.manual("../README.md", "A first skill")
def test_readme(reader, manual):
    [skill], [dev, calling] = manual.take("python"), manual.take("sh")
    reader.python(skill)
    reader.shell(dev)
    reader.gateway.wait_for("greet")
    assert reader.shell(calling) == '"Hello, Ada!"\n'


@pytest.mark.manual("quickstart.md", "Install")
def test_the_quick_start_installs_an_extra_that_exists(manual):
    """The install itself is run in tests/cli/test_install.py."""
    [block] = manual.take("sh")
    create, install = map(shlex.split, block.splitlines())
    assert create == ["python3", "-m", "venv", ".venv", "&&", ".", ".venv/bin/activate"]
    assert install == ["pip", "install", ".[gateway]"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    named = set(re.findall(r"\.\[(\w+)\]", page("quickstart.md")))
    assert named <= project["optional-dependencies"].keys()


@pytest.mark.slow
@pytest.mark.manual(
    "quickstart.md", "Write a skill and run it", "Call it", "Move traffic to a second version"
)
def test_quick_start(reader, manual):
    new, dev, calling, copy, dev_again, splitting = manual.take("sh")
    reader.shell(new)
    reader.shell(dev)
    reader.gateway.wait_for("greet")
    assert reader.shell(calling).count("Hello, Ada!") == 2
    reader.python(*manual.take("python"))
    reader.shell(copy)
    reader.shell(dev_again)
    eventually(lambda: reader.gateway.healthy("greet") == 2)
    assert "1.0.0=80 1.1.0=20" in reader.shell(splitting)
    assert reader.gateway.weights("greet") == {"1.0.0": 100}
    assert reader.gateway.invoke("greet", {"person": "A"}, version="1.1.0").data["text"] == "Hi, A!"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\(([^):]+)\)", path.read_text(encoding="utf-8"))
    assert [target for target in targets if not exists(path, target)] == []


def exists(path, target):
    name, _, anchor = target.partition("#")
    linked = path.parent / name if name else path
    if not (anchor and linked.exists()):
        return linked.exists()
    headings = re.findall(r"^#+ (.+)", page(linked), re.M)
    return anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]
