"""People's answers to held calls.

An answer is worked out on one revision of the held call, and is stored only if that is still the
current one. The answer that completes the approval takes the call out of the store, which only one
can do, and only that one runs it.
"""

import re
from dataclasses import dataclass, replace

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch import approvers
from skillway.gateway.dispatch.approval_status import ApprovalStatus, status_of, waiting_status
from skillway.gateway.dispatch.held_runs import HeldRuns, call_of
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.store.approvals import HeldCalls
from skillway.gateway.store.held_call import ApprovalState, EndedCall, HeldCall
from skillway.gateway.store.paging import Position
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks

_ID = re.compile(r"[0-9a-f]{24}")


@dataclass(frozen=True, slots=True)
class Answered:
    state: ApprovalState
    # Its result is only what the one who answered may know.
    record: CallRecord


@dataclass(frozen=True, slots=True)
class Approvals:
    """What the fronts use to list, follow and answer held calls."""

    _held_calls: HeldCalls
    _runs: HeldRuns
    _policy: Policy
    _auditor: Auditor
    _tasks: Tasks
    _clock: Clock

    async def pending(
        self, identity: Identity, after: Position | None
    ) -> tuple[list[HeldCall], Position | None]:
        return await self._held_calls.pending(
            (identity.caller, identity.user),
            identity.grants.admin.patterns,
            approvers.names_of(identity),
            lambda held: approvers.may_see(identity, held),
            after,
        )

    async def status(self, requester: Requester, approval_id: str) -> ApprovalStatus:
        identity = requester.identity
        found = await self._look_up(approval_id)
        status = status_of(found, self._clock.time()) if found else None
        if not (status and approvers.may_see(identity, status.held)):
            message = (
                "No held call of yours has this id. If it was made for a user, name that user. "
                "Held calls are kept for a week after they end."
            )
            raise Refusal(Code.NOT_FOUND, Stage.CONFIRM, message)
        if not approvers.is_asker(identity, status.held):
            status = replace(status, result=None)
        size = len(status.held.shown_json) + len(status.result.data_json if status.result else "")
        await requester.allowance.take(COPIES * size)
        return status

    async def find(self, identity: Identity, approval_id: str) -> HeldCall:
        """A call that needs only this asker's own yes, which is all that chat and MCP can give."""
        held = await self._waiting(identity, approval_id)
        if held.by or not approvers.is_asker(identity, held):
            raise _not_waiting()
        return held

    async def confirm(self, requester: Requester, approval_id: str, approve: bool) -> CallRecord:
        """Answers a call that `find` gives."""
        await self.find(requester.identity, approval_id)
        return (await self.answer(requester, approval_id, approve)).record

    async def answer(
        self, requester: Requester, approval_id: str, approve: bool | None
    ) -> Answered:
        """With None, the asker only brings a token for a call that is approved."""
        # Once it is taken, nobody can answer again, so this must outlive its request.
        return await self._tasks.to_its_end(self._answer(requester, approval_id, approve))

    async def _answer(
        self, requester: Requester, approval_id: str, approve: bool | None
    ) -> Answered:
        """If another answer was stored first, it reads the call again and starts over."""
        identity, answered = requester.identity, None
        while answered is None:
            held = await self._waiting(identity, approval_id)
            _require_right(identity, held, approve)
            carry_out = self._decline if approve is False else self._approve
            answered = await carry_out(requester, held)
        return answered

    async def _look_up(self, approval_id: str) -> HeldCall | EndedCall | None:
        return await self._held_calls.look_up(approval_id) if _ID.fullmatch(approval_id) else None

    async def _waiting(self, identity: Identity, approval_id: str) -> HeldCall:
        held = await self._held_calls.get(approval_id) if _ID.fullmatch(approval_id) else None
        if held and approvers.may_see(identity, held):
            return held
        found = await self._look_up(approval_id)
        if isinstance(found, EndedCall) and approvers.may_see(identity, found.held):
            ended = status_of(found, self._clock.time()).message
            raise Refusal(Code.NOT_FOUND, Stage.CONFIRM, f"This call no longer waits. {ended}")
        raise _not_waiting()

    async def _decline(self, requester: Requester, held: HeldCall) -> Answered | None:
        identity, state = requester.identity, ApprovalState.DECLINED
        reason = f"{held.skill} was declined by {identity.user or identity.caller}, and not run."
        if not await self._held_calls.take(EndedCall(held, state, reason)):
            return None
        self._auditor.answer(identity, held, approved=False)
        message = f"{held.skill} was declined, and not run."
        return self._unrun(requester, held, state, Failure(Code.FORBIDDEN, Stage.CONFIRM, message))

    async def _approve(self, requester: Requester, before: HeldCall) -> Answered | None:
        identity = requester.identity
        held, own = approvers.with_yes(identity, before), approvers.is_asker(identity, before)
        asker: Identity | None = None
        if own:
            asker = self._runs.asker(held, identity.token)
            if before.approved:
                # A token that the issuer refuses must not use the approval up.
                await self._policy.access_token(asker, held.skill)
        elif held.approved:
            asker = await self._runs.ready_asker(held)
        if asker is None:
            return await self._keep_waiting(requester, held)
        if not await self._runs.take(held):
            return None
        if not before.approved:
            self._auditor.answer(identity, held, approved=True)
        if held.job_id:
            # A job is private to the caller that started it.
            wait = own and identity.caller == held.caller
            record = await self._runs.leave_to_job(requester, held, wait=wait)
            return Answered(ApprovalState.APPROVED, record)
        record, state = await self._runs.run(replace(requester, identity=asker), held, before)
        # An admin gets the result, unless it was fetched with the asker's own rights upstream.
        if not own and (held.by or self._runs.needs_token(held)):
            record = _without_result(record)
        return Answered(state, record)

    async def _keep_waiting(self, requester: Requester, held: HeldCall) -> Answered | None:
        if held.approved:
            # Its asker gets as long to bring a token as the approver had to answer.
            held = replace(held, expires_at=self._clock.time() + held.expires_at - held.created_at)
        if not await self._held_calls.change(held):
            return None
        self._auditor.answer(requester.identity, held, approved=True)
        status = waiting_status(held)
        message = f"Your yes is recorded. {status.message}"
        failure = Failure(Code.APPROVAL_REQUIRED, Stage.CONFIRM, message, approval_id=held.id)
        return self._unrun(requester, held, status.state, failure)

    def _unrun(
        self, requester: Requester, held: HeldCall, state: ApprovalState, failure: Failure
    ) -> Answered:
        call = call_of(replace(requester, identity=self._runs.asker(held, None)), held)
        result = Result(held.skill, held.trace_id, error=failure, version=held.version)
        return Answered(state, CallRecord(held.id, held.trace_id, call, result, held.created_at, 0))


def _require_right(identity: Identity, held: HeldCall, approve: bool | None) -> None:
    if approve is None and not held.approved:
        message = 'Say {"approve": true} or {"approve": false}.'
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
    if (approvers.may_decline if approve is False else approvers.may_approve)(identity, held):
        return
    message = waiting_status(held).message
    if held.approved or approvers.is_approver(identity, held):
        raise Refusal(Code.CONFLICT, Stage.CONFIRM, f"It needs no further yes from you. {message}")
    why = (
        "You asked for it"
        if approvers.is_asker(identity, held)
        else "You are not a second person who matches"
    )
    raise rules.forbidden(f"{message} {why}, so your answer does not count.")


def _without_result(record: CallRecord) -> CallRecord:
    """An approver is told why a call was not run, but nothing that the skill answered."""
    result = record.result
    error = None if record.ran or record.replayed else result.error
    return structs.replace(
        record, result=Result(result.skill, result.trace_id, error=error, version=result.version)
    )


def _not_waiting() -> Refusal:
    message = "No call of yours waits under this id. It has been answered, or has expired."
    return Refusal(Code.NOT_FOUND, Stage.CONFIRM, message)
