"""Identifies the recorded step that a durable skill asks for when it runs again.

A step is identified by its skill, its arguments, and how many identical calls the run has already
made. Its position in the run would not do, since branches under `asyncio.gather` may make their
calls in another order.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result

_LEAST_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 2, 300


class StepNames:
    """Names the calls of one run. Every run that makes the same calls gets the same names."""

    def __init__(self) -> None:
        self._asked: Counter[str] = Counter()

    def next(self, skill: str, arguments_json: str) -> str:
        try:
            text = json_text.canonical(json_text.loads_exactly(arguments_json))
        except (ValueError, RecursionError):
            text = arguments_json.encode()
        call = hashlib.sha256(skill.encode() + b" " + text).hexdigest()[:32]
        self._asked[call] += 1
        return f"{call}-{self._asked[call]}"


def patience(missing: Mapping[str, float]) -> float:
    """How long a run may be silent before the steps that it has not repeated count as left out.

    `missing` gives, for each such step, the seconds from the start of the original run to that
    step. A branch of the skill may be busy or asleep for that long again.
    """
    return min(_LEAST_PATIENCE_SECONDS + max(missing.values(), default=0), _MOST_PATIENCE_SECONDS)


def cannot_finish(skill: str, cause: str) -> Failure:
    return Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, f"{skill} cannot finish: {cause}")


def departed(skill: str, left_out: str, instead: str | None) -> Failure:
    other = f"it asked for a new call of {instead}, which was not sent, and " if instead else ""
    cause = (
        f"when it ran again, it departed from its record: {other}it did not repeat its call of "
        f"{left_out}. A durable skill must make the same calls, with the same arguments, in every "
        "run. Tell its owners."
    )
    return replace(cannot_finish(skill, cause), details={"departed": True})


class StepAnswer(NamedTuple):
    """What a run of a durable skill is told of one step."""

    result: Result
    # The step has changed something, or may have, so a compensation may follow it.
    changed: bool = False
