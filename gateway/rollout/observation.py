"""Reads a call's record as evidence about a rollout, or finds that it is none."""

import hashlib

from skillway.contracts.errors import Code, Stage
from skillway.contracts.rollout import Rollout
from skillway.gateway.calls.call import CallRecord, Plan
from skillway.gateway.rollout.counts import Tally
from skillway.gateway.rollout.outcome import Outcome, Signal, bucket_of

_SIGNAL_OF = {
    Code.INVALID_OUTPUT: Signal.INVALID_OUTPUT,
    Code.TOO_LARGE: Signal.INVALID_OUTPUT,
    Code.SKILL_ERROR: Signal.SKILL_ERRORS,
    # The skill itself refused what its contract allows.
    Code.INVALID_ARGUMENTS: Signal.SKILL_ERRORS,
}


def count_call(tally: Tally, rollout: Rollout, record: CallRecord) -> None:
    if _drawn_at(rollout, record) is None or not (outcome := outcome_of(rollout, record)):
        return
    fresh = is_fresh_draw(rollout, record)
    if key := record.call.requester.session_key:
        tally.events["session_calls"] += 1
        digest = hashlib.blake2b(f"{key}/{outcome.canary}".encode(), digest_size=6).digest()
        tally.add(outcome._replace(late=not fresh), int.from_bytes(digest))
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
    if record.attempts:
        return _attempted(record, plan, canary)
    error = record.result.error
    if error and error.code is Code.UNAVAILABLE and error.stage is Stage.ROUTE:
        return Outcome(canary, True, shown, frozenset({Signal.FAULTS}))
    if error and shown and error.code is Code.INVALID_ARGUMENTS:
        return Outcome(canary, False, shown, frozenset({Signal.INVALID_ARGUMENTS}))
    if error and shown and error.code is Code.APPROVAL_REQUIRED:
        return Outcome(canary, False, shown)
    return None


def _attempted(record: CallRecord, plan: Plan, canary: bool) -> Outcome:
    first, shown = record.attempts[0], plan.draw.pinned
    if first.version != plan.contract.version:
        signal = Signal.FAULTS
    elif first.code is None:
        return Outcome(canary, True, shown, bucket=bucket_of(max(first.seconds, 0)))
    elif first.code is Code.INVALID_ARGUMENTS and shown:
        signal = Signal.INVALID_ARGUMENTS
    else:
        signal = _SIGNAL_OF.get(first.code, Signal.FAULTS)
    return Outcome(canary, True, shown, frozenset({signal}))
