"""Asks the client's user about a held call, where the client can ask."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

import mcp_types as types
import msgspec
from mcp.shared.exceptions import MCPError

from skillway.contracts.errors import Code, Refusal
from skillway.contracts.json_text import legible
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts.mcp.exchange import Exchange
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.sessions import Sessions

FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)

_QUESTION = "approval"
_ACCEPT, _DECLINE, _DISMISS = "accept", "decline", "cancel"
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.25, 3


def input_required(held: HeldCall) -> dict[str, Any]:
    """Since 2026-07-28, the client asks, and then sends the call again with the answer."""
    return {
        "resultType": "input_required",
        "inputRequests": {_QUESTION: question(held)},
        "requestState": held.id,
    }


@dataclass(frozen=True, slots=True)
class Questions:
    """Carries a held call's question to the client, and its user's answer back."""

    _approvals: Approvals
    _sessions: Sessions
    _lifecycle: Lifecycle

    async def held_call(self, requester: Requester, approval_id: str) -> HeldCall:
        return await self._approvals.find(requester.identity, approval_id)

    async def resume(
        self, requester: Requester, skill: str, params: types.CallToolRequestParams
    ) -> Result | HeldCall:
        """The held call's result, or the call itself if the question was left unanswered."""
        try:
            held = await self._approvals.find(requester.identity, params.request_state or "")
            # A durable tool's question is about one of its steps.
            if held.skill != skill and not (held.nested and held.job_id):
                raise MCPError(types.INVALID_PARAMS, "This requestState belongs to another tool.")
            answer = (params.input_responses or {}).get(_QUESTION)
            if not isinstance(answer, types.ElicitResult):
                return held
            return (
                await self._approvals.confirm(requester, held.id, answer.action == _ACCEPT)
            ).result
        except Refusal as refusal:
            if refusal.failure.code is Code.NOT_FOUND:
                raise MCPError(types.INVALID_PARAMS, refusal.failure.message) from None
            raise

    async def ask_and_wait(self, exchange: Exchange, held: HeldCall) -> Result | None:
        """Asks mid-call, as MCP 2025 does. With no answer, returns None and the call stays held."""
        requester, pause = exchange.requester, _FIRST_POLL_SECONDS
        with contextlib.suppress(StoreDown):
            await exchange.send({"id": held.id, **question(held)})
            while not self._lifecycle.closing.is_set():
                await asyncio.sleep(pause)
                pause = min(1.05 * pause, _LONGEST_POLL_SECONDS)
                if answers := await self._sessions.context(_mailbox(requester, held.id)):
                    if not answers <= {_ACCEPT, _DECLINE, _DISMISS}:
                        return None
                    return (
                        await self._approvals.confirm(requester, held.id, answers == {_ACCEPT})
                    ).result
                # This raises once the approval has expired, or an admin has answered it.
                await self._approvals.find(requester.identity, held.id)
                await exchange.keep_alive()
        return None

    async def pass_on(self, requester: Requester, approval_id: str, answer: Any) -> None:
        """The call may be waiting on another gateway, so its answer goes through the store."""
        action = answer.get("action") if isinstance(answer, dict) else None
        try:
            await self._approvals.find(requester.identity, approval_id)
        except Refusal as refusal:
            # An HTTP error would end the client's session, over an answer that merely came late.
            if refusal.failure.code is Code.NOT_FOUND:
                return
            raise
        known = action if action in (_ACCEPT, _DECLINE, _DISMISS) else "failed"
        await self._sessions.provide(_mailbox(requester, approval_id), {known})


def _mailbox(requester: Requester, approval_id: str) -> str:
    return requester.private_key("mcp answer", approval_id)


def question(held: HeldCall) -> dict[str, Any]:
    lines = msgspec.json.format(held.shown_json, indent=2).split("\n")
    arguments = "\n".join(map(legible, lines))
    return {
        "method": "elicitation/create",
        "params": {
            "mode": "form",
            "message": f"Run {held.skill} with these arguments?\n{arguments}",
            "requestedSchema": {"type": "object", "properties": {}},
        },
    }
