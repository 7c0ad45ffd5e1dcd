"""Corrects the values that a schema refuses.

It follows the validator's faults, so a value that the schema accepts is never changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.faults import UNION, Fault, Path
from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.limits import Limits
from skillway.contracts.schemas import path_text
from skillway.contracts.shapes import Shape
from skillway.contracts.work import counted
from skillway.gateway.arguments.coercion import Coercer
from skillway.gateway.arguments.dates import UnclearDate
from skillway.gateway.arguments.portable import portable
from skillway.gateway.arguments.real_names import restore_names
from skillway.gateway.arguments.rows import RowCleaner

# A fix can uncover another: an array sent as text may hold a number sent as text.
_ROUNDS = 3
# The search for faults runs on the event loop, so larger arguments are walked instead.
_MOST_VALUES = 1_000
_MOST_FAULTS = 256
# Each search for an alias reads the whole text. With more aliases, the walk is quicker.
_MOST_SEARCHES = 32
# Fractions stay as they were spelled, so that writing the arguments again loses no digit.
_loads_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


@dataclass(frozen=True, slots=True)
class _Fix:
    path: Path
    # The new value, or None to remove the field.
    json: str | None


@dataclass(frozen=True, slots=True)
class _Ambiguity:
    path: Path
    cause: UnclearDate


# None stands for a fault that cleaning cannot fix.
_Finding = _Fix | _Ambiguity | None


def with_clean_values(
    arguments: dict[str, Any], text: str, contract: Contract, limits: Limits, now: datetime
) -> tuple[dict[str, Any], str]:
    """The cleaned arguments and their text, or the originals if nothing can be corrected."""
    coercer, validator = Coercer(now), contract.input_validator
    cleaner = None
    for _ in range(_ROUNDS):
        arguments, text = _renamed(arguments, text, contract, limits)
        if validator.is_valid(arguments):
            break
        faults = []
        if not json_text.has_more_values(arguments, _MOST_VALUES):
            faults = validator.faults(arguments, _MOST_FAULTS)
        findings = _FixFinder(coercer).findings(faults)
        if ambiguities := [found for found in findings if isinstance(found, _Ambiguity)]:
            raise _refusal(ambiguities[0], contract, now)
        fixes = {found.path: found.json for found in findings if isinstance(found, _Fix)}
        cleaned = _applied(fixes, text) if fixes else text
        if not faults or len(fixes) >= _MOST_FAULTS:
            cleaner = cleaner or RowCleaner(validator, coercer)
            cleaned = _walked(cleaned, validator.shape, cleaner)
        if cleaned is text:
            break
        arguments = json_text.parse_arguments(text := cleaned, limits)
    return arguments, text


def _renamed(
    arguments: dict[str, Any], text: str, contract: Contract, limits: Limits
) -> tuple[dict[str, Any], str]:
    form = portable(contract)
    aliases = form.real_names
    if len(aliases) <= _MOST_SEARCHES and not any(f'"{alias}"' in text for alias in aliases):
        return arguments, text
    with collector_paused():
        if not restore_names(sent := _loads_exactly(text), form.shape, aliases):
            return arguments, text
        renamed = json_text.dumps(sent)
    return json_text.parse_arguments(renamed, limits), renamed


def _walked(text: str, shape: Shape, cleaner: RowCleaner) -> str:
    if cleaner.steps_left < 0:
        return text
    cleaner.changed = False
    with collector_paused(), counted():
        cleaner.clean(arguments := _loads_exactly(text), shape)
    return json_text.dumps(arguments) if cleaner.changed else text


class _FixFinder:
    """Finds the fix for each fault. Branches of a union share faults, so results are cached."""

    def __init__(self, coercer: Coercer) -> None:
        self._coercer = coercer
        self._known: dict[Fault, Sequence[_Finding]] = {}

    def findings(self, faults: list[Fault]) -> list[_Finding]:
        for fault in faults:
            if fault not in self._known:
                self._known[fault] = self._examine(fault)
        return list(dict.fromkeys(found for fault in faults for found in self._known[fault]))

    def _examine(self, fault: Fault) -> Sequence[_Finding]:
        if fault.empty_field:
            return [_Fix(fault.path, None)]
        if fault.keyword == UNION:
            return _only_reading(list(map(self.findings, fault.branches)))
        if not isinstance(fault.value, str):
            return [None]
        try:
            coerced = self._coercer.coerced(fault.value, fault.keyword, fault.expected)
        except UnclearDate as cause:
            return [_Ambiguity(fault.path, cause)]
        return [_Fix(fault.path, coerced) if coerced else None]


def _only_reading(branches: list[list[_Finding]]) -> Sequence[_Finding]:
    """The fixes that make the value fit a branch, unless another branch needs different ones."""
    hopeful = [branch for branch in branches if all(branch)]
    readings = {frozenset(b) for b in hopeful if all(isinstance(found, _Fix) for found in b)}
    if len(readings) == 1:
        return list(readings.pop())
    return hopeful[0] if hopeful and not readings else [None]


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


def _refusal(ambiguity: _Ambiguity, contract: Contract, now: datetime) -> Refusal:
    path = path_text(ambiguity.path)[:200]
    reason = ambiguity.cause.reason
    # The readings of a secret date would give it away.
    if ambiguity.cause.readings and not contract.has_secrets:
        reason += f" ({' or '.join(ambiguity.cause.readings)})"
    message = (
        f"Unclear date for {contract.name}: {path}: {reason}. Send it like "
        f'"{ambiguity.cause.example}", and ask the user if you cannot tell. '
        f"It is now {now:%A} {now.isoformat(timespec='minutes')}."
    )
    details = {"problems": [{"path": path, "reason": reason}]}
    return Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message, details=details)
