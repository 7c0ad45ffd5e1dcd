"""Adds a call to a rollout's tallies, if the call is evidence about that rollout."""

import hashlib
from collections.abc import Sequence

from skillway.contracts.rollout import Rollout
from skillway.gateway.calls.outcome import Blame
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.counts import Tally
from skillway.gateway.telemetry.signals import outcome_of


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
    """Counts a call of a step at weight 0."""
    if outcome := outcome_of(rollout, record):
        for tally in tallies:
            tally.add(outcome._replace(by_model=False), timed=timed)


def is_fresh_draw(rollout: Rollout, record: CallRecord) -> bool:
    return (_drawn_at(rollout, record) or 0) >= rollout.step_revision


def _drawn_at(rollout: Rollout, record: CallRecord) -> int | None:
    """The route revision of the call's draw. None if its version was not drawn at random."""
    plan = record.plan
    if plan and not record.replayed and plan.contract.version in (rollout.canary, rollout.stable):
        return plan.draw.revision
    return None
