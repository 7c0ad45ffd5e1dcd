"""Converts a string that the schema refuses, if it can mean only one valid value."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from skillway.contracts import json_text
from skillway.gateway.arguments.dates import read_date, read_date_time, read_time
from skillway.gateway.arguments.syntax import repaired

_LONGEST_OPTION = 4096
_SHORT_DATE = 12
_MOST_UNREAD_CHARACTERS = 1_000
_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {"true": ("boolean", "true"), "false": ("boolean", "false")}
_WORDS |= dict.fromkeys(("null", "none"), ("null", "null"))
_CONTAINERS = {"[": "array", "{": "object"}
_READERS = {"date": read_date, "date-time": read_date_time, "time": read_time}


class Coercer:
    """Converts the strings of one call's arguments, and bounds the time spent on non-dates."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._characters_left = _MOST_UNREAD_CHARACTERS
        self._options: dict[int, dict[str, set[str]]] = {}

    def coerced(self, value: str, keyword: str, expected: Any) -> str | None:
        """JSON for a text that breaks this keyword, or None. Raises `UnclearDate`."""
        if keyword == "type":
            return _as_type(value.strip(), [expected] if isinstance(expected, str) else expected)
        if keyword in ("enum", "const") and len(value) <= _LONGEST_OPTION:
            if id(expected) not in self._options:
                options = expected if keyword == "enum" else [expected]
                self._options[id(expected)] = _by_name(options)
            matches = self._options[id(expected)].get(value.strip().casefold(), ())
            return next(iter(matches)) if len(matches) == 1 else None
        if keyword == "format" and expected in _READERS:
            return self._as_date(value, expected)
        return None

    def _as_date(self, value: str, form: str) -> str | None:
        if self._characters_left < 0:
            return None
        # Long texts that are not clear dates are the slowest to read, so only they use up the
        # budget.
        cost = len(value) if len(value) > _SHORT_DATE else 0
        self._characters_left -= cost
        if not (moment := _READERS[form](value, self._now)):
            return None
        self._characters_left += cost
        return json_text.dumps(moment)


def _as_type(text: str, types: Sequence[str]) -> str | None:
    if number := _NUMBER.fullmatch(text):
        whole, fraction, exponent = number.groups()
        if "number" in types:
            return text if len(text) < 300 and not exponent else _if_json(text)
        is_whole = "integer" in types and not exponent and not (fraction or "").strip(".0")
        return (whole if len(whole) < 300 else _if_json(whole)) if is_whole else None
    if _CONTAINERS.get(text[:1]) in types:
        return _if_json(text) or _if_json(repaired(text))
    kind, word = _WORDS.get(text[:6].lower(), (None, None))
    return word if kind in types else None


def _if_json(text: str) -> str | None:
    try:
        json_text.loads(text)
    except (ValueError, RecursionError):
        return None
    return text


def _by_name(options: Sequence[Any]) -> dict[str, set[str]]:
    """The options as JSON, keyed by their case-folded spelling."""
    named: dict[str, set[str]] = {}
    for option in options:
        if isinstance(option, str | int | float):
            named.setdefault(str(option).casefold(), set()).add(json_text.dumps(option))
    return named
