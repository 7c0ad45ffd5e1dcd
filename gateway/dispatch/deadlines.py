"""Works out all of a call's deadlines. No I/O."""

from msgspec import Struct

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.limits import COMPENSATION_SECONDS
from skillway.gateway.access.nesting import Parent

# Taken off a caller's timeout, so that the answer arrives before the caller gives up.
_REPLY_SECONDS = 0.03


class Deadlines(Struct, frozen=True):
    """The deadlines of one call, in Unix time."""

    started_at: float
    # No attempt starts after this time: the contract's deadline or the caller's, if that is sooner.
    answer_by: float
    # The caller allows less time than the contract does.
    caller_limited: bool


class AttemptTimes(Struct, frozen=True):
    """The timeouts of one attempt, in seconds from its start."""

    # What the skill is told, as `context.deadline`.
    skill_timeout: float
    # How long the gateway waits for the answer.
    gateway_timeout: float


def caller_deadline(timeout: float | None, parent: Parent | None, now: float) -> float | None:
    """When the caller stops waiting, given the `timeout` that it sent."""
    own = None if timeout is None else now + timeout - min(_REPLY_SECONDS, timeout / 10)
    return min(own or parent.deadline, parent.deadline) if parent else own


def deadlines_of(contract: Contract, callers: float | None, now: float) -> Deadlines:
    own = now + contract.timeout
    return Deadlines(now, min(callers or own, own), callers is not None and callers < own)


def attempt_times(contract: Contract, deadlines: Deadlines, now: float) -> AttemptTimes:
    """A read ends at the caller's deadline. Other calls run on, so that their results are known."""
    told = waited = min(deadlines.answer_by - now, contract.timeout)
    if contract.effect == Effect.WRITE:
        waited = contract.timeout
    elif contract.effect == Effect.IDEMPOTENT:
        waited = max(told, deadlines.started_at + contract.timeout - now)
    return AttemptTimes(told, waited + COMPENSATION_SECONDS if contract.depends_on else waited)
