"""Removes known secrets from error texts. A text that is too costly to search is withheld."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from skillway.contracts.json_text import dumps

MASK = "***"
LEFT_OUT = "(left out: searching it for this call's secrets passes the limit on that work)"

# The budget and the costs below are in steps. A step is one character searched for one secret, and
# takes about a nanosecond.
_MOST_STEPS = 30_000_000
_LOOKUP = 100
_PART = 1_000
_MAY_BE_ESCAPED = re.compile(r"[^ !#-&(-\[\]-~]")


class Scrubber:
    """Removes secrets from one document. Its texts draw on one budget, in order."""

    def __init__(self, secrets: list[Any]) -> None:
        spellings = set(_scalars(secrets)) - {""}
        for secret in list(filter(_MAY_BE_ESCAPED.search, spellings)):
            spellings.update((repr(secret)[1:-1], dumps(secret)[1:-1]))
        self._spellings = spellings
        # The longest go first, since one secret may be part of another.
        ordered = sorted(spellings, key=len, reverse=True)
        self._by_length = [(length, list(same)) for length, same in groupby(ordered, len)]
        self._steps = _MOST_STEPS

    def scrubbed(self, document: Any) -> Any:
        """A masked copy. A top-level list keeps its length, so that it can be unpacked."""
        if isinstance(document, list):
            return [self._part(part) for part in document]
        return self._part(document)

    def _part(self, part: Any) -> Any:
        self._steps -= _PART
        if isinstance(part, dict):
            return dict(self._children(iter(part.items())))
        if isinstance(part, list):
            return [child for _, child in self._children(enumerate(part))]
        if isinstance(part, str):
            return self._text(part)
        return MASK if part is not None and str(part) in self._spellings else part

    def _children(self, children: Iterator[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        for step, child in children:
            if self._steps < 0:
                yield step, LEFT_OUT
                return
            yield step, self._part(child)

    def _text(self, text: str) -> str:
        for length, spellings in self._by_length:
            self._steps -= _LOOKUP
            if length > len(text):
                continue
            # With many secrets of one length, it is quicker to look up each piece of the text.
            if len(spellings) > _LOOKUP + length:
                if not self._spend(len(text) * (_LOOKUP + length)):
                    return LEFT_OUT
                pieces = (text[start : start + length] for start in range(len(text) - length + 1))
                spellings = sorted(self._spellings.intersection(pieces))
            if not self._spend(len(spellings) * (len(text) + _LOOKUP)):
                return LEFT_OUT
            for spelling in spellings:
                text = text.replace(spelling, MASK)
        return text

    def _spend(self, steps: int) -> bool:
        if steps > self._steps:
            return False
        self._steps -= steps
        return True


def _scalars(secrets: list[Any]) -> Iterator[str]:
    waiting = list(secrets)
    while waiting:
        part = waiting.pop()
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict | list):
            waiting += part.values() if isinstance(part, dict) else part
        elif part is not None and not isinstance(part, bool):
            yield str(part)
