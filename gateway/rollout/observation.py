"""Reads a call's record as evidence about a rollout, or finds that it is none."""

import hashlib
from collections.abc import Sequence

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


def count_call(tallies: Sequence[Tally], rollout: Rollout, record: CallRecord) -> None:
    if record.plan is None or _drawn_at(rollout, record) is None:
        return
    canary, unit = record.plan.contract.version == rollout.canary, None
    fresh, outcome = is_fresh_draw(rollout, record), outcome_of(rollout, record)
    if key := record.plan.draw.unit:
        unit = int.from_bytes(hashlib.blake2b(f"{key}/{canary}".encode(), digest_size=6).digest())
    for tally in tallies:
        if not outcome:
            if fresh and any(attempt.blame is Blame.CALLER for attempt in record.attempts[:1]):
                tally.add_cut_short(record.attempts[0].contract.version == rollout.canary, unit)
        elif unit is not None:
            tally.events["session_calls"] += record.plan.draw.in_session
            tally.add(outcome._replace(late=not fresh), unit)
        elif fresh:
            tally.add(outcome)


def count_trial(
    tallies: Sequence[Tally], rollout: Rollout, record: CallRecord, *, timed: bool = True
) -> None:
    """A call of a step at weight 0."""
    if outcome := outcome_of(rollout, record):
        for tally in tallies:
            tally.add(outcome._replace(by_model=False), timed=timed)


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
    # A restart is no fault. The decision times how long a canary stays away.
    if record.no_instance:
        return None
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
    shutting_down = first.ending is Ending.REFUSED and not (first.failure and first.failure.details)
    if first.blame is Blame.CALLER or shutting_down:
        return None
    if first.ending is Ending.SUCCEEDED:
        return Outcome(canary, True, shown, bucket=bucket_of(max(first.seconds, 0)))
    misled = first.ending is Ending.REJECTED and shown
    signal = Signal.INVALID_ARGUMENTS if misled else _SIGNAL_OF.get(first.ending, Signal.FAULTS)
    return Outcome(canary, True, shown, frozenset({signal}))
