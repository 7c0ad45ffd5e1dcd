"""The one record that each call leaves."""

from random import Random

from msgspec import Struct

from skillway.contracts.contract import Effect
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome, Ending
from skillway.gateway.calls.plan import Plan

_RAN_TO_ITS_END = (Ending.SUCCEEDED, Ending.INVALID_OUTPUT, Ending.TOO_LARGE)


def new_id(now: float, random: Random) -> str:
    """Ids rise with time, which keeps the audit table's index cheap to extend."""
    return f"{int(now * 1e6):013x}{random.getrandbits(60):015x}"


class CallRecord(Struct, frozen=True):
    """How a call ended, a refused one too. Metrics, audit and rollouts read nothing else."""

    id: str
    # A replayed result carries the trace of the first call, not this one.
    trace_id: str
    call: Call
    result: Result
    started_at: float
    seconds: float
    plan: Plan | None = None
    # The arguments once they are parsed and cleaned, even if they then failed validation.
    arguments_json: str | None = None
    # In the order of their start.
    attempts: tuple[AttemptOutcome, ...] = ()
    # The assigned version had no healthy instance to take the call.
    no_instance: bool = False
    # The result is that of an earlier call with the same idempotency key.
    replayed: bool = False
    # The caller left before the end.
    abandoned: bool = False
    # The job that the call has become, or is a step of.
    job_id: str | None = None
    # What the call's job has left behind so far. If set, it overrides what `attempts` imply.
    job_impact: Impact | None = None
    # The call was taken up again after a wait or a crash.
    resumed: bool = False

    @property
    def ran(self) -> bool:
        return self.job_impact is not None or any(attempt.ran for attempt in self.attempts)

    @property
    def held(self) -> tuple[str, ...]:
        """The ids of the approvals that this call, or a call nested in it, waits for."""
        if error := self.result.error:
            return (error.approval_id,) if error.approval_id else ()
        steps = (step for attempt in self.attempts if attempt.answered for step in attempt.steps)
        return tuple(each for step in steps for each in step.held)

    @property
    def impact(self) -> Impact:
        if self.job_impact:
            return self.job_impact
        changing = [a for a in self.attempts if a.ran and a.contract.effect != Effect.READ]
        if any(attempt.ending in _RAN_TO_ITS_END for attempt in changing):
            return Impact.DONE
        return Impact.UNKNOWN if any(map(_may_have_left_something, changing)) else Impact.NONE


def _may_have_left_something(attempt: AttemptOutcome) -> bool:
    """A skill that answers with an error is assumed to have changed nothing but by its steps."""
    said_no = attempt.ending is Ending.ANSWERED or attempt.ending is Ending.REJECTED
    return not (said_no and attempt.undid_its_steps)
