"""The approvals of a job's calls. An answer only wakes the job, which makes the call itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from skillway.contracts.errors import Code, Failure, Stage
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.approval_status import status_of
from skillway.gateway.dispatch.confirmation import settle_held
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall
from skillway.gateway.store.job_documents import StepRecord
from skillway.gateway.store.job_journal import retry_while_down


@dataclass(frozen=True, slots=True)
class JobApprovals:
    """Reads and closes a job's approvals. Its methods wait for as long as the store is down."""

    _held_calls: HeldCalls

    async def answer_to(self, approval_id: str, skill: str) -> HeldCall | Failure | Waiting:
        """The approved call, a `Failure` if it will never be approved, or else `Waiting`."""
        found = await retry_while_down(partial(self._held_calls.look_up, approval_id))
        if isinstance(found, HeldCall):
            return reports.approval_wait(found)
        if found and found.state is ApprovalState.APPROVED:
            return found.held
        cause = status_of(found, 0).message if found else f"The approval of {skill} is gone."
        return Failure(Code.FORBIDDEN, Stage.CONFIRM, cause)

    async def close(self, approval_id: str, record: CallRecord) -> None:
        """Stores the call's result with its approval, or voids that if the call never ran."""
        reason = record.result.error.message if record.result.error else ""
        await retry_while_down(partial(self._held_calls.make_void, approval_id, reason))
        found = await retry_while_down(partial(self._held_calls.look_up, approval_id))
        if isinstance(found, EndedCall) and found.state is ApprovalState.APPROVED:
            ran = EndedCall(found.held, ApprovalState.APPROVED, result=record.result)
            ended = ran if record.ran else EndedCall(found.held, ApprovalState.VOID, reason)
            await retry_while_down(partial(self._held_calls.finish, ended))

    async def settle_nested(self, steps: Iterable[StepRecord], *, succeeded: bool) -> None:
        """Opens or voids the approvals that plain workflows among the steps have left held."""
        for step in (step for step in steps if step.held):
            keep = succeeded or step.compensation
            await retry_while_down(
                partial(settle_held, self._held_calls, step.held, answerable=keep)
            )

    def erase_deleted(self) -> None:
        """Has the store erase deleted rows, since a job's arguments may contain a password."""
        self._held_calls.erase_soon()
