"""Listing, answering and following held calls."""

from typing import Annotated, NotRequired, TypedDict

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.contracts import json_text
from skillway.contracts.errors import Code
from skillway.contracts.result import ResultDocument
from skillway.contracts.times import IsoTime, iso_time
from skillway.gateway.access.identity import Identity, is_oidc_caller
from skillway.gateway.calls.call import Origin, Requester
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch import approvers
from skillway.gateway.dispatch.approval_status import ApprovalStatus, waiting_status
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import (
    Endpoint,
    json_endpoint,
    raw_endpoint,
    result_reply,
)
from skillway.gateway.fronts.http.openapi.spec import (
    Cursor,
    NextCursor,
    RawObject,
    Reply,
    Tag,
    documented_as,
)
from skillway.gateway.fronts.http.reading import read_json
from skillway.gateway.store.approvals import LISTED_BYTES
from skillway.gateway.store.held_call import ApprovalState
from skillway.gateway.store.paging import Position


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    approve: Annotated[
        bool | None,
        Meta(description="The asker may omit this, to bring a fresh token for an approved call."),
    ] = None


class _AnswerResult(ResultDocument):
    """The call's result, with the state of its approval."""

    state: ApprovalState


class _Page(msgspec.Struct):
    cursor: Cursor | None = None


class Person(TypedDict):
    caller: str
    user: str | None


class _Approval(TypedDict):
    """A call that is held for approval, or was."""

    id: str
    state: ApprovalState
    message: str
    skill: str
    version: str
    arguments: Annotated[RawObject, Meta(description="With secret fields masked.")]
    defaults: Annotated[RawObject, Meta(description="For the fields that the call leaves out.")]
    caller: str
    user: str | None
    user_verified: bool
    origin: Annotated[str, documented_as(Origin)]
    approvers: Annotated[
        tuple[tuple[str, ...], ...],
        Meta(description="For each rule that holds it, who may approve. Empty if its asker may."),
    ]
    approved_by: list[Person]
    may_approve: bool
    may_decline: bool
    running: Annotated[bool, Meta(description="It was approved, and has not ended yet.")]
    created_at: IsoTime
    expires_at: IsoTime
    result: NotRequired[
        Annotated[ResultDocument, Meta(description="For its asker, once it has run.")]
    ]


class _Approvals(msgspec.Struct):
    approvals: list[_Approval]
    cursor: NextCursor


_ANSWERED = {
    200: Reply("The call has run.", _AnswerResult),
    202: Reply("The yes is recorded. The call waits for another, or for a token.", _AnswerResult),
}


def approval_endpoints(approvals: Approvals) -> list[Endpoint]:
    @json_endpoint("GET /v1/approvals", Rule.CALLER, "listApprovals", Tag.CALLS, refusals=[429])
    async def pending(request: web.Request, requester: Requester, query: _Page) -> _Approvals:
        """The held calls that the caller asked for, may answer or is an admin of."""
        await requester.allowance.take(COPIES * LISTED_BYTES)
        identity = requester.identity
        found, last = await approvals.pending(identity, Position.from_cursor(query.cursor))
        listed = [_document(waiting_status(held), identity) for held in found]
        return _Approvals(listed, last.cursor if last else None)

    @json_endpoint("GET /v1/approvals/{id}", Rule.CALLER, "getApproval", Tag.CALLS, refusals=[429])
    async def find(request: web.Request, requester: Requester) -> _Approval:
        """What has become of a held call."""
        status = await approvals.status(requester, request.match_info["id"])
        document = _document(status, requester.identity)
        if status.result:
            document["result"] = status.result.to_document()
        return document

    @raw_endpoint(
        "POST /v1/approvals/{id}",
        Rule.CALLER,
        "answerApproval",
        Tag.CALLS,
        _ANSWERED,
        body=_Answer,
        refusals=[409, 422, 429, 502, 504],
        error=_AnswerResult,
    )
    async def answer(request: web.Request, requester: Requester) -> web.Response:
        """Approve or decline a held call.

        The reply is the call's result, without its data for a second person. That of a declined
        call is `forbidden`.
        """
        approve = (await read_json(request, requester, _Answer)).approve
        answered = await approvals.answer(requester, request.match_info["id"], approve)
        result = answered.record.result
        document: _AnswerResult = {**result.to_document(), "state": answered.state}
        reply = result_reply(result)
        reply.body = json_text.encode(document)
        if result.error and result.error.code is Code.APPROVAL_REQUIRED:
            reply.set_status(202)
        return reply

    return [pending, find, answer]


def _document(status: ApprovalStatus, viewer: Identity) -> _Approval:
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
        "running": status.is_running,
        "created_at": iso_time(held.created_at),
        "expires_at": iso_time(held.expires_at),
    }
