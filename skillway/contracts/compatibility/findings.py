"""What a comparison of two contracts reports."""

from dataclasses import dataclass, field
from typing import Any

from skillway.contracts.json_text import dumps

_MOST_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Break:
    """A change that would break a caller. `path` is like `effect` or `output.items[].price`."""

    path: str
    reason: str
    # The schema keyword at fault. A diff uses it to avoid listing the same change twice.
    keyword: str = field(default="", compare=False, repr=False)

    def __str__(self) -> str:
        return _sentence(self.path, self.reason)


@dataclass(frozen=True, slots=True)
class Difference:
    """Any change between two contracts, breaking or not."""

    path: str
    reason: str
    breaking: bool = False

    def __str__(self) -> str:
        return _sentence(self.path, self.reason)


def shown(value: Any) -> str:
    text = dumps(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def listed(words: list[str], most: int = 8) -> str:
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def _sentence(path: str, reason: str) -> str:
    part, _, inner = path.partition(".")
    return f"{part}: {dumps(inner)} {reason}" if inner else f"{part}: {reason}"
