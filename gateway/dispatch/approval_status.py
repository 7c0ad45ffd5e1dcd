"""What has become of a held call, in words. No I/O."""

from dataclasses import dataclass

from skillway.contracts.result import Result
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.approvers import waited_for
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall


@dataclass(frozen=True, slots=True)
class ApprovalStatus:
    held: HeldCall
    state: ApprovalState
    message: str
    result: Result | None = None
    # The call can still be answered.
    is_open: bool = False
    is_running: bool = False


def status_of(found: HeldCall | EndedCall, now: float) -> ApprovalStatus:
    if isinstance(found, HeldCall):
        return waiting_status(found)
    held, state, result = found.held, found.state, found.result
    if state is ApprovalState.EXPIRED:
        missing = "its user's token" if held.approved else "an answer"
        message = f"{held.skill} was not run, since {missing} did not come in time."
    elif state is not ApprovalState.APPROVED:
        message = found.reason
    elif result:
        message = f"{held.skill} was approved, and has run."
    elif now < found.running_until:
        message = f"{held.skill} was approved, and is running."
        return ApprovalStatus(held, state, message, is_running=True)
    else:
        message = f"{held.skill} was approved, but its gateway stopped before the end was known."
        unknown = failures.outcome_unknown(held.skill)
        result = Result(held.skill, held.trace_id, error=unknown, version=held.version)
    return ApprovalStatus(held, state, message, result)


def waiting_status(held: HeldCall) -> ApprovalStatus:
    if held.approved:
        message = (
            f"{held.skill} is approved and has not run: it waits for a live token of its user. "
            "Unless a gateway still has one, its asker must sign in and approve it too."
        )
        return ApprovalStatus(held, ApprovalState.APPROVED, message, is_open=True)
    return ApprovalStatus(
        held, ApprovalState.WAITING, f"{held.skill} waits for {waited_for(held)}.", is_open=True
    )
