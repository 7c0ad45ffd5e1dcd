"""The code blocks of a page under docs/."""

import re
import shlex

from tests.support.data import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def snippet(name, heading):
    """The first block after the heading."""
    return re.search(rf"^#+ {re.escape(heading)}\n.*?```\w*\n(.*?)```", page(name), re.S | re.M)[1]


def commands(name, heading):
    """The arguments of each `skillway` command in that block."""
    return [shlex.split(line)[1:] for line in snippet(name, heading).splitlines()]


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.S | re.M)
