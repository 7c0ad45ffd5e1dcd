"""How far one call has come."""

from msgspec import Struct

from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.calls.plan import Plan
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.attempts import AttemptLoop
from skillway.transport.tracing import Span


class CallState(Struct):
    """Lets a call that is refused or cancelled at any point still leave a full record.

    Only `Pipeline` and `CallChecks` change it. All other parts get frozen values.
    """

    id: str
    call: Call
    span: Span
    started_at: float
    plan: Plan | None = None
    arguments_json: str | None = None
    attempts: AttemptLoop | None = None
    replayed: bool = False
    abandoned: bool = False
    # For a job that is taken up again: its attempts so far.
    earlier: tuple[AttemptOutcome, ...] = ()
    # The job that has taken the call over, or may have.
    job_id: str | None = None

    def outcomes(self) -> tuple[AttemptOutcome, ...]:
        return self.attempts.outcomes() if self.attempts else self.earlier

    def record(self, result: Result, now: float) -> CallRecord:
        return CallRecord(
            self.id,
            self.span.trace_id,
            self.call,
            result,
            self.started_at,
            now - self.started_at,
            self.plan,
            self.arguments_json,
            self.outcomes(),
            bool(self.attempts and self.attempts.no_instance),
            self.replayed,
            self.abandoned,
            self.job_id,
            Impact.UNKNOWN if self.job_id else None,
        )
