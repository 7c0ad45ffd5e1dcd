"""Respells the values that a schema refuses. It follows the validator's faults, so a value that
the schema accepts is never looked at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.faults import UNION, Fault, Path
from skillway.contracts.limits import Limits
from skillway.contracts.schemas import path_text
from skillway.gateway.arguments.dates import UnclearDate, read_date, read_date_time

# A fix can uncover another: an array sent as text may hold a number sent as text.
_ROUNDS = 3
# Cleaning runs on the event loop. Past these bounds, arguments are only validated.
_MOST_VALUES = 1_000
_MOST_FAULTS = 256
_LONGEST_NESTED_TEXT = 4096
_SHORT_DATE = 12
_MOST_UNREAD_CHARACTERS = 1_000
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
# Fractions stay as they were spelled, so that writing the arguments again loses no digit.
_loads_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


@dataclass(frozen=True, slots=True)
class _Fix:
    path: Path
    # None takes the field out.
    json: str | None


@dataclass(frozen=True, slots=True)
class _Doubt:
    path: Path
    cause: UnclearDate


# None stands for a fault that cleaning cannot help.
_Finding = _Fix | _Doubt | None


def with_clean_values(
    arguments: dict[str, Any], text: str, contract: Contract, limits: Limits, now: datetime
) -> tuple[dict[str, Any], str]:
    """The arguments and their text. Both are returned as they are if nothing can be put right."""
    for _ in range(_ROUNDS):
        if json_text.has_more_values(arguments, _MOST_VALUES):
            break
        if not (faults := contract.input_validator.faults(arguments, _MOST_FAULTS)):
            break
        findings = _Examiner(now).findings(faults)
        if doubts := [found for found in findings if isinstance(found, _Doubt)]:
            raise _refusal(doubts[0], contract, now)
        fixes = {found.path: found.json for found in findings if isinstance(found, _Fix)}
        if not fixes:
            break
        text = _applied(fixes, text)
        arguments = json_text.parse_arguments(text, limits)
    return arguments, text


class _Examiner:
    """Branches of a union share their faults, so each fault is examined only once."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._known: dict[Fault, Sequence[_Finding]] = {}
        self._characters_left = _MOST_UNREAD_CHARACTERS
        self._options: dict[int, dict[str, set[str]]] = {}

    def findings(self, faults: list[Fault]) -> list[_Finding]:
        for fault in faults:
            if fault not in self._known:
                self._known[fault] = self._examine(fault)
        return list(dict.fromkeys(found for fault in faults for found in self._known[fault]))

    def _examine(self, fault: Fault) -> Sequence[_Finding]:
        if fault.null_field:
            return [_Fix(fault.path, None)]
        if fault.keyword == UNION:
            return _only_reading(list(map(self.findings, fault.branches)))
        if not isinstance(fault.value, str):
            return [None]
        try:
            respelled = self._respelled(fault.value, fault.keyword, fault.expected)
        except UnclearDate as cause:
            return [_Doubt(fault.path, cause)]
        return [_Fix(fault.path, respelled) if respelled else None]

    def _respelled(self, value: str, keyword: str, expected: Any) -> str | None:
        if len(value) > _LONGEST_NESTED_TEXT:
            return None
        if keyword == "type":
            return _as_type(value.strip(), [expected] if isinstance(expected, str) else expected)
        if keyword in ("enum", "const"):
            if id(expected) not in self._options:
                self._options[id(expected)] = _by_name(
                    expected if keyword == "enum" else [expected]
                )
            matches = self._options[id(expected)].get(value.strip().casefold(), ())
            return next(iter(matches)) if len(matches) == 1 else None
        if keyword == "format" and expected in ("date", "date-time"):
            return self._as_date(value, expected)
        return None

    def _as_date(self, value: str, form: str) -> str | None:
        if self._characters_left < 0:
            return None
        # A long text that is no clear date takes the longest to read, so only such texts count.
        cost = len(value) if len(value) > _SHORT_DATE else 0
        self._characters_left -= cost
        if not (moment := (read_date if form == "date" else read_date_time)(value, self._now)):
            return None
        self._characters_left += cost
        return json_text.dumps(moment)


def _only_reading(branches: list[list[_Finding]]) -> Sequence[_Finding]:
    """What makes the value fit a branch, unless another branch would read it differently."""
    hopeful = [branch for branch in branches if all(branch)]
    readings = {frozenset(b) for b in hopeful if all(isinstance(found, _Fix) for found in b)}
    if len(readings) == 1:
        return list(readings.pop())
    return hopeful[0] if hopeful and not readings else [None]


def _as_type(text: str, types: Sequence[str]) -> str | None:
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower()
    try:
        value = json_text.loads(text)
    except (ValueError, RecursionError):
        return None
    if _NUMBER.fullmatch(text):
        whole = re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", text)
        return text if "number" in types else whole[1] if whole and "integer" in types else None
    nested = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else None
    return text if nested in types else None


def _by_name(options: Sequence[Any]) -> dict[str, set[str]]:
    """The options as JSON, by how they are spelled without regard to case."""
    named: dict[str, set[str]] = {}
    for option in options:
        if isinstance(option, str | int | float):
            named.setdefault(str(option).casefold(), set()).add(json_text.dumps(option))
    return named


def _applied(fixes: dict[Path, str | None], text: str) -> str:
    arguments = _loads_exactly(text)
    for (*parents, last), json in fixes.items():
        holder = arguments
        for step in parents:
            holder = holder[_key(holder, step)]
        if json is None:
            del holder[_key(holder, last)]
        else:
            holder[_key(holder, last)] = msgspec.Raw(json)
    return json_text.dumps(arguments)


def _key(holder: Any, step: str | int) -> str | int:
    return str(step) if isinstance(holder, dict) else step


def _refusal(doubt: _Doubt, contract: Contract, now: datetime) -> Refusal:
    path = path_text(doubt.path)[:200]
    reason = doubt.cause.reason
    # The readings of a secret date would give it away.
    if doubt.cause.readings and not contract.has_secrets:
        reason += f" ({' or '.join(doubt.cause.readings)})"
    message = (
        f"Unclear date for {contract.name}: {path}: {reason}. Send it like "
        f'"{doubt.cause.example}", and ask the user if you cannot tell. '
        f"It is now {now:%A} {now.isoformat(timespec='minutes')}."
    )
    details = {"problems": [{"path": path, "reason": reason}]}
    return Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message, details=details)
