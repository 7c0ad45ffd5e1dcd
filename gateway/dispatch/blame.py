"""Decides whose fault an attempt's ending was. No I/O.

Breakers and rollouts act on blame for all callers, so no caller must be able to cause a fault by
leaving early or by allowing little time. Any failure at the end of a short deadline is therefore
blamed on the caller. That covers timeouts, and also crashes and errors, since a handler may raise
when it sees that `context.deadline` is near.
"""

from skillway.contracts.contract import Contract
from skillway.gateway.calls.outcome import Blame, Ending
from skillway.gateway.dispatch.deadlines import Deadlines

# A failure in this last fraction of a short deadline is the caller's. The margin is needed because
# each level of nested calls times out a little sooner than the level above.
_LAST_PART = 0.2

_WITH_ENOUGH_TIME = {
    Ending.ANSWERED: Blame.NOBODY,
    Ending.REJECTED: Blame.VERSION,
    Ending.REFUSED: Blame.INSTANCE,
    Ending.BUSY: Blame.VERSION,
    Ending.CRASHED: Blame.INSTANCE,
    Ending.IN_DOUBT: Blame.VERSION,
    Ending.INVALID_OUTPUT: Blame.VERSION,
    Ending.TOO_LARGE: Blame.VERSION,
    Ending.NO_ROOM: Blame.CALLER,
    Ending.CANCELLED: Blame.CALLER,
}


def blame_for(
    ending: Ending, contract: Contract, deadlines: Deadlines, seconds: float, now: float
) -> Blame:
    """`seconds` is how long the attempt took."""
    if ending is Ending.SUCCEEDED:
        return Blame.NOBODY
    if ending is Ending.LOST:
        return Blame.INSTANCE
    if ending is Ending.TIMED_OUT or ending is Ending.OVERTAKEN:
        if deadlines.caller_limited:
            # A write runs for its contract's whole time, however soon its caller gives up.
            return Blame.INSTANCE if seconds >= 0.99 * contract.timeout else Blame.CALLER
        # A retry has only what the earlier attempts left over.
        return Blame.INSTANCE if seconds >= contract.timeout / 2 else Blame.NOBODY
    allowed = deadlines.answer_by - deadlines.started_at
    if deadlines.caller_limited and now >= deadlines.answer_by - _LAST_PART * allowed:
        return Blame.CALLER
    return _WITH_ENOUGH_TIME[ending]
