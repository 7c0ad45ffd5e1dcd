"""Ties a call's audit row to a rollout, so that its score counts and its evidence can be found."""

from dataclasses import dataclass

from skillway.contracts.rollout import Source
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.store.audit_query import Counted, Side
from skillway.gateway.telemetry.signals import outcome_of


@dataclass(frozen=True, slots=True)
class Trial:
    """A call that feedback or a judge may score for one side of a rollout."""

    id: str
    step: int
    canary: bool
    # A user, a session or else the trace. Its feedback counts once.
    unit: str


def trial_of(record: CallRecord) -> Trial | None:
    """None unless the call was fairly drawn, and run by the version that it drew."""
    plan, requester = record.plan, record.call.requester
    if not (plan and (rollout := plan.rollout)) or rollout.source is not Source.LIVE:
        return None
    version = plan.contract.version
    served = record.ran and record.result.version == version and not record.call.purpose.is_trial
    if not (
        served and plan.draw.revision and rollout.id and version in (rollout.canary, rollout.stable)
    ):
        return None
    unit = requester.private_key() if requester.identity.user else plan.draw.unit
    return Trial(rollout.id, rollout.step, version == rollout.canary, unit or record.trace_id)


def counted_as(record: CallRecord) -> Counted | None:
    """How the rollout under way counts the call, or None if the call is no evidence."""
    plan = record.plan
    if not (plan and (rollout := plan.rollout) and rollout.id) or record.replayed:
        return None
    version, purpose = plan.contract.version, record.call.purpose
    drawn = plan.draw.revision is not None and not purpose.is_trial
    is_evidence = {
        Source.REPLAY: purpose is Purpose.REPLAY,
        Source.SHADOW: drawn or purpose is Purpose.SHADOW,
        Source.FIRST: version == rollout.canary and not plan.draw.named,
        Source.LIVE: drawn,
    }[rollout.source]
    if not (is_evidence and version in (rollout.canary, rollout.stable)):
        return None
    if (outcome := outcome_of(rollout, record)) is None:
        return None
    side: Side = "canary" if outcome.canary else "stable"
    return Counted(rollout.id, side, next(iter(outcome.bad), None))
