"""The code blocks of a page under docs/."""

import re
from textwrap import dedent
from typing import NamedTuple

from tests.support.data import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


class Block(NamedTuple):
    page: str
    # The text of the nearest heading above it.
    heading: str
    language: str
    text: str


def blocks_under(name, *headings):
    """The page's blocks under these headings, or all of them if none is given."""
    found, heading = [], ""
    for match in re.finditer(r"^#+ ([^\n]+)$|^( *)```(\w*)\n(.*?)^\2```", page(name), re.S | re.M):
        heading = match[1] or heading
        if not match[1] and (heading in headings or not headings):
            found.append(Block(name, heading, match[3], dedent(match[4])))
    missing = set(headings) - {block.heading for block in found}
    assert not missing, f"{name} has no block under {missing}"
    return found


class Snippets:
    """The blocks that a test has claimed with `@pytest.mark.manual(PAGE, *HEADINGS)`."""

    def __init__(self, claimed):
        self._claimed = claimed
        self.untaken = set(claimed)

    def take(self, language, heading=None):
        """The texts of those in this language, in the page's order."""
        found = [
            b for b in self._claimed if b.language == language and heading in (None, b.heading)
        ]
        assert found, f"The test has claimed no {language} block under {heading or 'any heading'}"
        self.untaken -= set(found)
        return [block.text for block in found]
