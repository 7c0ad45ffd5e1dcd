"""What has been done for one request of a user, and the guards that follow from it. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Stage
from skillway.contracts.result import Result

MOST_REPEATS = 2
_FAILURES_BEFORE_REST = 2
_MOST_IN_USE = 8
_UNCERTAIN = (Code.OUTCOME_UNKNOWN, Code.SKILL_CRASHED, Code.INVALID_OUTPUT, Code.TIMEOUT)
# A `SkillError` is an answer, such as "no such city", and no reason to rest.
_FAULTS = (*_UNCERTAIN, Code.UNAVAILABLE)


class Status(StrEnum):
    DONE = "done"
    UNKNOWN = "unknown"
    FAILED = "failed"
    WAITING = "waiting"
    NOT_RUN = "not_run"


@dataclass(slots=True)
class ToolCallRecord:
    skill: str
    # Equal for calls that are equal once cleaned.
    fingerprint: str
    # The arguments, without their secrets.
    shown: str
    effect: Effect
    fate: Status = Status.NOT_RUN

    @property
    def changed_something(self) -> bool:
        return self.effect != Effect.READ and self.fate in (Status.DONE, Status.UNKNOWN)

    def end(self, result: Result) -> None:
        if result.error is None:
            self.fate = Status.DONE
        elif result.error.code is Code.APPROVAL_REQUIRED:
            self.fate = Status.WAITING
        elif self.effect != Effect.READ and (
            result.error.code in _UNCERTAIN or result.error.stage is Stage.OUTPUT
        ):
            self.fate = Status.UNKNOWN
        else:
            self.fate = Status.FAILED


@dataclass(slots=True)
class SessionState:
    # The latest first.
    in_use: list[str] = field(default_factory=list)
    # Faults in a row, by skill.
    faults: dict[str, int] = field(default_factory=dict)

    def rests(self, skill: str) -> bool:
        return self.faults.get(skill, 0) >= _FAILURES_BEFORE_REST

    def count(self, skill: str, result: Result) -> None:
        self.in_use = list(dict.fromkeys([skill, *self.in_use]))[:_MOST_IN_USE]
        if result.error is None or result.error.code is Code.SKILL_ERROR:
            self.faults.pop(skill, None)
        elif result.error.code in _FAULTS:
            self.faults[skill] = self.faults.get(skill, 0) + 1


def repeats(deed: ToolCallRecord, earlier: Iterable[ToolCallRecord]) -> int:
    return sum(other.fingerprint == deed.fingerprint for other in earlier)


def is_second_write(deed: ToolCallRecord, earlier: Iterable[ToolCallRecord]) -> bool:
    return deed.effect == Effect.WRITE and any(
        other.fingerprint == deed.fingerprint
        and (other.changed_something or other.fate is Status.WAITING)
        for other in earlier
    )
