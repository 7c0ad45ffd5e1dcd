"""Ties a call to the side of a rollout that served it, so that a score can count later."""

from dataclasses import dataclass

from skillway.contracts.rollout import Source
from skillway.gateway.calls.record import CallRecord


@dataclass(frozen=True, slots=True)
class Trial:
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
