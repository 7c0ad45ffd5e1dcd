"""What the call path needs to know of a call that is a job, or a step of one."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from skillway.contracts.contract import Effect
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.store.job_documents import Sent

# Takes the attempt that is about to be sent, if any, and how all earlier ones ended. It returns
# once that is stored. If it raises `Refusal`, nothing may start.
NoteSent = Callable[[Sent | None, Sequence[AttemptOutcome]], Awaitable[None]]


class JobPart(Struct, frozen=True):
    job_id: str
    # The same each time the call is taken up, so that it leaves one row in the audit log.
    call_id: str
    note_sent: NoteSent
    # The job's own call, which has been accepted already.
    is_root: bool = False
    # Attempts that another gateway made. Their processes are asked how they ended.
    unresolved: tuple[Sent, ...] = ()
    # Attempts that this gateway made in an earlier try, and that may have run.
    earlier: tuple[AttemptOutcome, ...] = ()
    # The version that it stays on, and how it came to get that, as the fields of a `Draw`.
    version: str | None = None
    draw: dict[str, object] | None = None
    # The riskiest effect that earlier calls under its idempotency key may have started.
    started: Effect = Effect.READ
