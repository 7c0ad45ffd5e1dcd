"""The approvals of a job's calls. An answer only wakes the job, which makes the call itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from skillway.contracts.errors import Code, Failure, Stage
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.approval_status import status_of
from skillway.gateway.dispatch.confirmation import WORKFLOW_FAILED
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall
from skillway.gateway.store.job_documents import StepRecord
from skillway.gateway.store.job_journal import patiently


@dataclass(frozen=True, slots=True)
class JobApprovals:
    """Its methods wait for as long as the store is down."""

    _held_calls: HeldCalls

    async def answer_to(self, approval_id: str, skill: str) -> HeldCall | Failure | Waiting:
        """The call with its yes, why it will get none, or that it still waits."""
        found = await patiently(partial(self._held_calls.look_up, approval_id))
        if isinstance(found, HeldCall):
            return reports.approval_wait(found)
        if found and found.state is ApprovalState.APPROVED:
            return found.held
        cause = status_of(found, 0).message if found else f"The approval of {skill} is gone."
        return Failure(Code.FORBIDDEN, Stage.CONFIRM, cause)

    async def close(self, approval_id: str, record: CallRecord) -> None:
        """Says what came of the call, whether or not it was answered."""
        reason = record.result.error.message if record.result.error else ""
        await patiently(partial(self._held_calls.make_void, approval_id, reason))
        found = await patiently(partial(self._held_calls.look_up, approval_id))
        if isinstance(found, EndedCall) and found.state is ApprovalState.APPROVED:
            ran = EndedCall(found.held, ApprovalState.APPROVED, result=record.result)
            ended = ran if record.ran else EndedCall(found.held, ApprovalState.VOID, reason)
            await patiently(partial(self._held_calls.finish, ended))

    async def settle_nested(self, steps: Iterable[StepRecord], *, succeeded: bool) -> None:
        """For steps that are plain workflows, and that have left calls of their own held."""
        for step in steps:
            if step.held and (succeeded or step.compensation):
                await patiently(partial(self._held_calls.make_answerable, step.held))
            else:
                for approval_id in step.held:
                    await patiently(
                        partial(self._held_calls.make_void, approval_id, WORKFLOW_FAILED)
                    )

    def erase_deleted(self) -> None:
        """A job's arguments may hold a password, as a held call's may."""
        self._held_calls.erase_soon()
