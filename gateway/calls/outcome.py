"""How one attempt ended.

The sender turns whatever a skill or the transport said into an `Ending`, and `blame_for` says whose
fault it was. Nothing after that looks at an error's code: retries, the breaker, idempotency, the
caller's message and a rollout's evidence all read the `AttemptOutcome`.
"""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from skillway.contracts.contract import Contract, Effect, riskiest
from skillway.contracts.errors import Failure
from skillway.gateway.access.nesting import Impact, Step


class Ending(Enum):
    """How an attempt ended, in the gateway's own terms."""

    SUCCEEDED = auto()
    # The skill raised `SkillError`, which is an answer and no fault.
    ANSWERED = auto()
    # The skill did not accept arguments that its contract allows.
    REJECTED = auto()
    # The instance is draining, not ready, or not the one that was meant.
    REFUSED = auto()
    # The instance has no room for the call.
    BUSY = auto()
    # The handler raised.
    CRASHED = auto()
    # The connection dropped, so the process has most likely died.
    LOST = auto()
    # A workflow failed, and does not know what became of one of its steps.
    IN_DOUBT = auto()
    TIMED_OUT = auto()
    INVALID_OUTPUT = auto()
    TOO_LARGE = auto()
    # A read's result was ready, but the gateway had no memory for it in time.
    NO_ROOM = auto()
    # The gateway stopped waiting, because the caller left.
    CANCELLED = auto()
    # The gateway stopped waiting, because another attempt answered first.
    OVERTAKEN = auto()


class Blame(Enum):
    """Whose fault an attempt's ending was."""

    NOBODY = auto()
    # Counts against the instance's breaker, and against its version in a rollout.
    INSTANCE = auto()
    # Counts in a rollout only, since another instance of that version would do no better.
    VERSION = auto()
    # The caller left or allowed too little time. This counts against nothing.
    CALLER = auto()


class AttemptOutcome(Struct, frozen=True):
    """Everything that is known of one attempt once it has ended."""

    contract: Contract
    instance: str
    started_at: float
    seconds: float
    ending: Ending
    blame: Blame
    # False only if the handler provably never started.
    ran: bool
    data_json: str = "null"
    # As the skill or the transport gave it. The caller is told what `failures.result_of` says.
    failure: Failure | None = None
    steps: tuple[Step, ...] = ()
    # For a job's attempt, the id under which the skill's process holds the outcome.
    run_id: str = ""

    @property
    def answered(self) -> bool:
        """Whether the skill gave its own answer, which is then the call's."""
        return self.ending is Ending.SUCCEEDED or self.ending is Ending.ANSWERED

    @property
    def undid_its_steps(self) -> bool:
        """Whether a compensation succeeded for each nested call that may have changed something."""
        changes = sum(not s.compensation and s.impact is not Impact.NONE for s in self.steps)
        undone = sum(s.compensation and s.impact is Impact.DONE for s in self.steps)
        details = (self.failure and self.failure.details) or {}
        return not changes or (undone >= changes and not details.get("not_undone"))


def started_effect(outcomes: Iterable[AttemptOutcome]) -> Effect:
    """The riskiest effect among the handlers that may have started."""
    return riskiest(outcome.contract.effect for outcome in outcomes if outcome.ran)
