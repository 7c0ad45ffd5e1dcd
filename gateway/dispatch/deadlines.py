"""Works out all of a call's deadlines. No I/O."""

from msgspec import Struct

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.limits import COMPENSATION_SECONDS
from skillway.gateway.access.nesting import Parent

# The answer must still reach a caller who is about to give up.
_REPLY_SECONDS = 0.03


class Deadlines(Struct, frozen=True):
    """In Unix time."""

    started_at: float
    # No attempt starts after this. It is the sooner of the contract's and the caller's.
    answer_by: float
    # The caller allows less time than the contract does.
    hurried: bool


class AttemptTimes(Struct, frozen=True):
    """In seconds from the attempt's start."""

    # What the skill is told, as `context.deadline`.
    told: float
    # How long the gateway waits for its answer.
    waited: float


def caller_deadline(timeout: float | None, parent: Parent | None, now: float) -> float | None:
    """When the caller stops waiting, given the `timeout` that it sent."""
    own = None if timeout is None else now + timeout - min(_REPLY_SECONDS, timeout / 10)
    return min(own or parent.deadline, parent.deadline) if parent else own


def deadlines_of(contract: Contract, callers: float | None, now: float) -> Deadlines:
    own = now + contract.timeout
    return Deadlines(now, min(callers or own, own), callers is not None and callers < own)


def attempt_times(contract: Contract, deadlines: Deadlines, now: float) -> AttemptTimes:
    """Only a read ends with its caller's time. Any other runs on, so that its result is known."""
    told = waited = min(deadlines.answer_by - now, contract.timeout)
    if contract.effect == Effect.WRITE:
        waited = contract.timeout
    elif contract.effect == Effect.IDEMPOTENT:
        waited = max(told, deadlines.started_at + contract.timeout - now)
    return AttemptTimes(told, waited + COMPENSATION_SECONDS if contract.depends_on else waited)
