"""Checks a result as text where possible: 4 MB of small rows take 100 MB as Python values."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

import jsonschema_rs
import msgspec

from skillway.contracts import json_text
from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.schemas import Problem, Validator, path_text

# Below these, parsing is the quicker way to validate.
_SMALL_TEXT = 16_384
_FEW_CONTAINERS = 50_000
_skim = msgspec.json.Decoder(msgspec.Raw).decode
# Only parsing refuses a number that is out of range. Python's `re` is too slow for this search.
_may_hold_extreme_number = jsonschema_rs.validator_for(
    {"pattern": r"[0-9][eE][-+]?[0-9]{3,}\s*(?:[,\]}]|$)|[0-9]{200}"},
    pattern_options=jsonschema_rs.RegexOptions(),
).is_valid
_NOT_JSON = Problem("", "it is not valid JSON")


def output_problems(text: str, validator: Validator | None) -> list[Problem]:
    try:
        if len(text) <= _SMALL_TEXT:
            data = json_text.loads(text)
            return validator.problems(data) if validator else []
        if _surely_valid(text, validator):
            return []
        # The parsed values are freed before collection resumes, so they are never scanned.
        with collector_paused():
            return _parsed_problems(text, validator)
    except (ValueError, RecursionError):
        return [_not_a_number(text) or _NOT_JSON]


def fields_with_values(text: str, names: Iterable[str]) -> set[str]:
    """Those names that are a field somewhere in the JSON, and not null, "" or [] there."""
    return {name for name in names if any(_has_value(text, key) for key in _spellings(name))}


class _Constant(str):
    """NaN, Infinity or -Infinity, which Python writes and JSON lacks."""


def _not_a_number(text: str) -> Problem | None:
    if "NaN" not in text and "Infinity" not in text:
        return None
    with contextlib.suppress(ValueError, RecursionError), collector_paused():
        if found := _first_constant(json.loads(text, parse_constant=_Constant)):
            *path, constant = found
            return Problem(path_text(path), f"the value is {constant}, which JSON cannot hold")
    return None


def _first_constant(value: Any) -> list[Any] | None:
    """The path to the first NaN or infinity, followed by that constant."""
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if found := _first_constant(child):
                return [step, *found]
    return [value] if isinstance(value, _Constant) else None


def _parsed_problems(text: str, validator: Validator | None) -> list[Problem]:
    data = json_text.loads(text)
    return validator.problems(data) if validator else []


def _surely_valid(text: str, validator: Validator | None) -> bool:
    if validator is None:
        _skim(text)
        return not _may_hold_extreme_number(text)
    if text.count("{") + text.count("[") <= _FEW_CONTAINERS:
        return False
    return not _may_hold_extreme_number(text) and validator.accepts_text(text)


def _spellings(name: str) -> set[str]:
    escaped = json.dumps(name)
    in_capitals = re.sub(r"(?<=\\u)[0-9a-f]{4}", lambda digits: digits[0].upper(), escaped)
    return {json_text.dumps(name), escaped, in_capitals}


def _has_value(text: str, key: str) -> bool:
    # The lookbehind skips a match inside a string, where the quote is escaped.
    quoted = re.escape(key)
    return bool(re.search(rf'{quoted}(?<!\\{quoted})\s*+:\s*+(?!null|""|\[\s*+\])', text))
