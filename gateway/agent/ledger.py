"""The calls made for one request of a user, and the guards that read them. No I/O.

These records are stored in notes, where a `ToolCallRecord` is called a `deed` and its `Status` is
its `fate`. The code that handles notes uses the same two names.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.outcome import Ending
from skillway.gateway.calls.record import CallRecord

MOST_REPEATS = 2
_FAILURES_BEFORE_REST = 2
_MOST_IN_USE = 8
REST_SECONDS = 60
# These endings are not the skill's fault: other arguments, or a later try, may succeed.
_FIXABLE = (Ending.REJECTED, Ending.TOO_LARGE, Ending.BUSY, Ending.NO_ROOM)


class Status(StrEnum):
    """What became of a call. `UNKNOWN` means that it may have taken effect."""

    DONE = "done"
    UNKNOWN = "unknown"
    FAILED = "failed"
    WAITING = "waiting"
    NOT_RUN = "not_run"


@dataclass(slots=True)
class ToolCallRecord:
    """One call that the model asked for, as the guards and the user's summary see it."""

    skill: str
    # Equal for calls that are equal once cleaned.
    fingerprint: str
    # The arguments, without their secrets.
    shown: str
    effect: Effect
    fate: Status = Status.NOT_RUN

    @property
    def changed_something(self) -> bool:
        """True also if it only may have."""
        return self.effect != Effect.READ and self.fate in (Status.DONE, Status.UNKNOWN)

    def end(self, result: Result, impact: Impact) -> None:
        if result.error is None:
            self.fate = Status.DONE
        elif result.error.approval_id:
            # A job that waits at one step may already have run earlier steps.
            begun = job_of(result.error) and impact is not Impact.NONE
            self.fate = Status.UNKNOWN if begun else Status.WAITING
        else:
            self.fate = Status.FAILED if impact is Impact.NONE else Status.UNKNOWN


@dataclass(slots=True)
class SessionState:
    """What chat keeps about a session's skills from one request to the next."""

    # The skills that the session has called, the latest first.
    in_use: list[str] = field(default_factory=list)
    # Faults in a row, by skill.
    faults: dict[str, int] = field(default_factory=dict)
    # Unix time of each skill's last fault.
    faulted_at: dict[str, float] = field(default_factory=dict)

    def rests(self, skill: str, now: float) -> bool:
        """Whether the skill is withheld after faults. A fault after a rest starts another."""
        recent = now - self.faulted_at.get(skill, 0) < REST_SECONDS
        return recent and self.faults.get(skill, 0) >= _FAILURES_BEFORE_REST

    def count(self, record: CallRecord) -> None:
        """Marks the skill as in use, and updates its run of faults."""
        skill = record.call.skill
        self.in_use = list(dict.fromkeys([skill, *self.in_use]))[:_MOST_IN_USE]
        # A `SkillError` is an answer, such as "no such city", and no reason to rest.
        if any(attempt.answered for attempt in record.attempts):
            self.faults.pop(skill, None)
            self.faulted_at.pop(skill, None)
        elif record.no_instance or any(a.ending not in _FIXABLE for a in record.attempts):
            self.faults[skill] = self.faults.get(skill, 0) + 1
            self.faulted_at[skill] = record.started_at + record.seconds


def job_of(failure: Failure | None) -> str | None:
    """The id of the job, if the call continues as one."""
    return (failure.details or {}).get("job_id") if failure else None


def repeats(deed: ToolCallRecord, earlier: Iterable[ToolCallRecord]) -> int:
    return sum(other.fingerprint == deed.fingerprint for other in earlier)


def is_second_write(deed: ToolCallRecord, earlier: Iterable[ToolCallRecord]) -> bool:
    return deed.effect == Effect.WRITE and any(
        other.fingerprint == deed.fingerprint
        and (other.changed_something or other.fate is Status.WAITING)
        for other in earlier
    )
