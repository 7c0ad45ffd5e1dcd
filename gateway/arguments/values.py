"""Respells the values that a schema refuses. It follows the validator's errors, so a value that
the schema accepts is never looked at."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec
from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import Limits
from skillway.contracts.schemas import path_text
from skillway.gateway.arguments.dates import UnclearDate, read_date, read_date_time

Path = tuple[str | int, ...]

# A fix can uncover another: an array sent as text may hold a number sent as text.
_ROUNDS = 3
# Cleaning runs on the event loop. Past these bounds, arguments are only validated.
MOST_VALUES = 1_000
_MOST_ERRORS = 256
_LONGEST_NESTED_TEXT = 4096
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


class _TooMuchWrong(Exception):
    pass


# None stands for an error that cleaning cannot help.
_Finding = _Fix | _Doubt | None


def with_clean_values(text: str, contract: Contract, limits: Limits, now: datetime) -> str:
    budget = iter(range(_MOST_ERRORS))
    for _ in range(_ROUNDS):
        arguments = json_text.parse_arguments(text, limits)
        if json_text.has_more_values(arguments, MOST_VALUES):
            break
        try:
            findings = _examine(contract.input_validator.every_error(arguments), now, budget)
        except _TooMuchWrong:
            break
        if doubts := [found for found in findings if isinstance(found, _Doubt)]:
            raise _refusal(doubts[0], contract, now)
        fixes = {found.path: found.json for found in findings if isinstance(found, _Fix)}
        if not fixes:
            break
        text = _applied(fixes, text)
    return text


def _examine(
    errors: Iterable[ValidationError], now: datetime, budget: Iterator[int]
) -> list[_Finding]:
    findings: list[_Finding] = []
    for error in errors:
        if next(budget, None) is None:
            raise _TooMuchWrong
        path, value, kind = tuple(error.instance_path), error.instance, error.kind
        if value is None and path and ("properties", path[-1]) in pairwise(error.evaluation_path):
            findings.append(_Fix(path, None))
        elif isinstance(kind, Kind.AnyOf | Kind.OneOfNotValid):
            findings += _only_reading([_examine(branch, now, budget) for branch in kind.context])
        elif isinstance(value, str):
            try:
                respelled = _respelled(value, kind, now)
                findings.append(_Fix(path, respelled) if respelled else None)
            except UnclearDate as cause:
                findings.append(_Doubt(path, cause))
        else:
            findings.append(None)
    return findings


def _only_reading(branches: list[list[_Finding]]) -> Sequence[_Finding]:
    """What makes the value fit a branch, unless another branch would read it differently."""
    hopeful = [branch for branch in branches if all(branch)]
    readings = {frozenset(b) for b in hopeful if all(isinstance(found, _Fix) for found in b)}
    if len(readings) == 1:
        return list(readings.pop())
    return hopeful[0] if hopeful and not readings else [None]


def _respelled(value: str, kind: Kind, now: datetime) -> str | None:
    if isinstance(kind, Kind.Type):
        return _as_type(value.strip(), kind.types)
    if isinstance(kind, Kind.Enum):
        return _as_option(value, kind.options)
    if isinstance(kind, Kind.Constant):
        return _as_option(value, [kind.expected_value])
    if isinstance(kind, Kind.Format) and kind.format in ("date", "date-time"):
        moment = (read_date if kind.format == "date" else read_date_time)(value, now)
        return json_text.dumps(moment) if moment else None
    return None


def _as_type(text: str, types: Sequence[str]) -> str | None:
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower()
    if len(text) > _LONGEST_NESTED_TEXT:
        return None
    try:
        value = json_text.loads(text)
    except (ValueError, RecursionError):
        return None
    if _NUMBER.fullmatch(text):
        whole = re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", text)
        return text if "number" in types else whole[1] if whole and "integer" in types else None
    nested = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else None
    return text if nested in types else None


def _as_option(text: str, options: Sequence[Any]) -> str | None:
    wanted = text.strip().casefold()
    matches = {
        json_text.dumps(option)
        for option in options
        if isinstance(option, str | int | float) and wanted == str(option).casefold()
    }
    return matches.pop() if len(matches) == 1 else None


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
