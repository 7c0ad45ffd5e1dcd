"""What the call path needs to know of a call that is a job, or a step of one."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from skillway.contracts.contract import Effect
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.store.job_documents import Sent

# Stores the attempt that is about to be sent, if any. It also takes the outcomes of the earlier
# attempts. If it raises `Refusal`, nothing may start.
NoteSent = Callable[[Sent | None, Sequence[AttemptOutcome]], Awaitable[None]]


class JobPart(Struct, frozen=True):
    """Ties one try of a call to its job, and to the tries before it."""

    job_id: str
    # The same in every try, so that the call leaves one row in the audit log.
    call_id: str
    note_sent: NoteSent
    # The job's own call, which has been accepted already.
    is_root: bool = False
    # Attempts that another gateway made. Their processes are asked how they ended.
    unresolved: tuple[Sent, ...] = ()
    # Attempts that this gateway made in an earlier try, and that may have run.
    earlier: tuple[AttemptOutcome, ...] = ()
    # The version that the call stays on, and how that was drawn, as the fields of a `Draw`.
    version: str | None = None
    draw: dict[str, object] | None = None
    # The riskiest effect that earlier calls under its idempotency key may have started.
    started: Effect = Effect.READ
    # The job's function has made steps on its version, and is run again to replay them.
    is_replay: bool = False
