"""A gap is something that the narrow schema allows and the wide one does not.

For inputs the old schema is the narrow one, and for outputs the new, so each gap has two wordings.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from skillway.contracts.compatibility.findings import Break, listed

# The keyword for a gap in which values or types are allowed at all.
VALUES = "type"


@dataclass(frozen=True, slots=True)
class Gap:
    """One gap: the keyword at fault, its wording for an input and for an output, and its path."""

    keyword: str
    as_input: str
    as_output: str
    path: str = ""

    def under(self, step: str) -> Self:
        return replace(self, path=step + self.path)


def refused(what: str) -> Gap:
    return Gap(VALUES, what, what)


def limited(keyword: str, limit: str) -> Gap:
    return Gap(keyword, f"must now {limit}", f"need no longer {limit}")


def undecided(keyword: str, why: str) -> Gap:
    reason = f"cannot be shown to be compatible, so it counts as breaking: {why}"
    return Gap(keyword, reason, reason)


def as_breaks(gaps: Iterable[Gap], part: str) -> list[Break]:
    """One break for each gap, except that the values refused at one path share a break."""
    reasons: dict[tuple[str, str], list[str]] = {}
    for gap in dict.fromkeys(gaps):
        reason = gap.as_input if part == "input" else gap.as_output
        reasons.setdefault((part + gap.path, gap.keyword), []).append(reason)
    verb = "no longer accepts" if part == "input" else "may now be"
    return [
        Break(path, reason, keyword)
        for (path, keyword), found in reasons.items()
        for reason in ([f"{verb} {listed(found)}"] if keyword == VALUES else found)
    ]
