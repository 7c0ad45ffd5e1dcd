"""Listing, answering and following held calls."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.errors import Code
from skillway.contracts.times import iso_time
from skillway.gateway.access.identity import Identity, is_oidc_caller
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch import approvers
from skillway.gateway.dispatch.approval_status import ApprovalStatus, waiting_status
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import (
    Endpoint,
    json_reply,
    read_json,
    read_query,
    result_reply,
)
from skillway.gateway.store.approvals import LISTED_BYTES
from skillway.gateway.store.paging import CURSOR_PATTERN, Position


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    approve: bool | None = None


class _Page(msgspec.Struct):
    cursor: Annotated[str, msgspec.Meta(pattern=CURSOR_PATTERN)] | None = None


def approval_endpoints(approvals: Approvals) -> list[Endpoint]:
    async def pending(request: web.Request, requester: Requester) -> web.Response:
        await requester.allowance.take(COPIES * LISTED_BYTES)
        identity = requester.identity
        after = Position.from_cursor(read_query(request, _Page).cursor)
        found, last = await approvals.pending(identity, after)
        listed = [_document(waiting_status(held), identity) for held in found]
        return json_reply({"approvals": listed, "cursor": last.cursor if last else None})

    async def one(request: web.Request, requester: Requester) -> web.Response:
        status = await approvals.status(requester, request.match_info["id"])
        result = {"result": status.result.to_document()} if status.result else {}
        return json_reply(_document(status, requester.identity) | result)

    async def answer(request: web.Request, requester: Requester) -> web.Response:
        approve = (await read_json(request, requester, _Answer)).approve
        answered = await approvals.answer(requester, request.match_info["id"], approve)
        result = answered.record.result
        reply = result_reply(result)
        reply.body = json_text.encode(result.to_document() | {"state": answered.state})
        if result.error and result.error.code is Code.APPROVAL_REQUIRED:
            # The yes was taken, and the call waits for something else.
            reply.set_status(202)
        return reply

    return [
        Endpoint("GET", "/v1/approvals", Rule.CALLER, pending),
        Endpoint("GET", "/v1/approvals/{id}", Rule.CALLER, one),
        Endpoint("POST", "/v1/approvals/{id}", Rule.CALLER, answer),
    ]


def _document(status: ApprovalStatus, viewer: Identity) -> dict[str, Any]:
    held = status.held
    return {
        "id": held.id,
        "state": status.state,
        "message": status.message,
        "skill": held.skill,
        "version": held.version,
        "arguments": json_text.Raw(held.shown_json),
        "defaults": json_text.Raw(held.defaults_json),
        "caller": held.caller,
        "user": held.user,
        "user_verified": is_oidc_caller(held.caller),
        "origin": held.origin,
        "approvers": held.by,
        "approved_by": [{"caller": each.caller, "user": each.user} for each in held.approvers],
        "may_approve": status.is_open and approvers.may_approve(viewer, held),
        "may_decline": status.is_open and approvers.may_decline(viewer, held),
        "created_at": iso_time(held.created_at),
        "expires_at": iso_time(held.expires_at),
    }
