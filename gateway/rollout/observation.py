"""Reads a call's record as evidence about a rollout, or finds that it is none."""

import hashlib

from skillway.contracts.errors import Code
from skillway.contracts.rollout import Rollout
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.counts import Tally
from skillway.gateway.rollout.outcome import Outcome, Signal, bucket_of

_SIGNAL_OF = {
    Ending.INVALID_OUTPUT: Signal.INVALID_OUTPUT,
    Ending.TOO_LARGE: Signal.INVALID_OUTPUT,
    Ending.ANSWERED: Signal.SKILL_ERRORS,
    Ending.REJECTED: Signal.SKILL_ERRORS,
}


def count_call(tally: Tally, rollout: Rollout, record: CallRecord) -> None:
    if record.plan is None or _drawn_at(rollout, record) is None:
        return
    canary, session = record.plan.contract.version == rollout.canary, None
    fresh = is_fresh_draw(rollout, record)
    if key := record.call.requester.session_key:
        session = int.from_bytes(
            hashlib.blake2b(f"{key}/{canary}".encode(), digest_size=6).digest()
        )
    if not (outcome := outcome_of(rollout, record)):
        if fresh and any(attempt.blame is Blame.CALLER for attempt in record.attempts[:1]):
            tally.add_cut_short(record.attempts[0].contract.version == rollout.canary, session)
    elif session is not None:
        tally.events["session_calls"] += 1
        tally.add(outcome._replace(late=not fresh), session)
    elif fresh:
        tally.add(outcome)


def is_fresh_draw(rollout: Rollout, record: CallRecord) -> bool:
    return (_drawn_at(rollout, record) or 0) >= rollout.step_revision


def _drawn_at(rollout: Rollout, record: CallRecord) -> int | None:
    """None for a named version, or a call that was kept off a breaking canary."""
    plan = record.plan
    if plan and not record.replayed and plan.contract.version in (rollout.canary, rollout.stable):
        return plan.draw.revision
    return None


def outcome_of(rollout: Rollout, record: CallRecord) -> Outcome | None:
    """The first attempt counts against the assigned version, whatever rescued the call."""
    if (plan := record.plan) is None:
        return None
    canary, shown = plan.contract.version == rollout.canary, plan.draw.pinned
    if record.no_instance:
        return Outcome(canary, True, shown, frozenset({Signal.FAULTS}))
    if record.attempts:
        first = record.attempts[0]
        # A call that an ejection sent elsewhere never reached the version, and says nothing of it.
        reached = first.contract.version == plan.contract.version
        return _attempted(first, canary, shown) if reached else None
    error = record.result.error
    if error and shown and error.code is Code.INVALID_ARGUMENTS:
        return Outcome(canary, False, shown, frozenset({Signal.INVALID_ARGUMENTS}))
    if error and shown and error.approval_id:
        return Outcome(canary, False, shown)
    return None


def _attempted(first: AttemptOutcome, canary: bool, shown: bool) -> Outcome | None:
    if first.blame is Blame.CALLER:
        return None
    if first.ending is Ending.SUCCEEDED:
        return Outcome(canary, True, shown, bucket=bucket_of(max(first.seconds, 0)))
    misled = first.ending is Ending.REJECTED and shown
    signal = Signal.INVALID_ARGUMENTS if misled else _SIGNAL_OF.get(first.ending, Signal.FAULTS)
    return Outcome(canary, True, shown, frozenset({signal}))
