"""A person's answer to a held call."""

import contextlib
import re
from dataclasses import dataclass, replace

from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.store.approvals import HeldCall, HeldCalls
from skillway.gateway.store.database import StoreDown
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks

_ID = re.compile(r"[0-9a-f]{24}")


@dataclass(frozen=True, slots=True)
class Approvals:
    _held_calls: HeldCalls
    _dispatcher: Dispatcher
    _access: Access
    _auditor: Auditor
    _tasks: Tasks

    async def pending(self, identity: Identity) -> list[HeldCall]:
        return await self._held_calls.pending(
            identity.caller, identity.grants.admin.patterns, lambda h: _may_answer(identity, h)
        )

    async def find(self, identity: Identity, approval_id: str) -> HeldCall:
        held = await self._held_calls.get(approval_id) if _ID.fullmatch(approval_id) else None
        if held is None or not _may_answer(identity, held):
            raise _not_waiting()
        return held

    async def answer(self, requester: Requester, approval_id: str, approve: bool) -> CallRecord:
        """The held call's record. Of two answers, on any gateways, only one is taken."""
        held = await self.find(requester.identity, approval_id)
        # Once it is taken, nobody can answer again, so it must outlive this request.
        patient = replace(requester, deadline=None)
        return await self._tasks.to_its_end(self._carry_out(patient, held, approve))

    async def _carry_out(self, requester: Requester, held: HeldCall, approve: bool) -> CallRecord:
        if not await self._held_calls.take(held.id):
            raise _not_waiting()
        trace_id = held.traceparent.split("-")[1]
        self._auditor.answer(requester.identity, held, approve, trace_id)
        # It runs with the rights of whoever asked, never those of the admin who approved.
        asker = self._access.recall(held.caller, held.user, held.roles)
        call = Call(
            replace(requester, identity=asker, session=held.session, traceparent=held.traceparent),
            held.skill,
            held.arguments_json,
            Origin(held.origin),
            held.asked_version,
            held.idempotency_key,
            approved=held,
        )
        if not approve:
            message = f"{held.skill} was declined, and not run."
            declined = Failure(Code.FORBIDDEN, Stage.CONFIRM, message)
            result = Result(held.skill, trace_id, error=declined, version=held.version)
            return CallRecord(held.id, trace_id, call, result, held.created_at, 0)
        record = await self._dispatcher.record_of(call)
        error = record.result.error
        # Transient errors before execution keep the approval open.
        if error and error.retryable and not record.ran:
            with contextlib.suppress(StoreDown):
                await self._held_calls.add(held)
        return record


def _may_answer(identity: Identity, held: HeldCall) -> bool:
    if identity.parent:
        return False
    own = (identity.caller, identity.user) == (held.caller, held.user)
    return (own and held.skill in identity.grants.skills) or held.skill in identity.grants.admin


def _not_waiting() -> Refusal:
    message = "No call of yours waits under this id. It has been answered, or has expired."
    return Refusal(Code.NOT_FOUND, Stage.CONFIRM, message)
