"""Listing and answering held calls."""

from typing import Any

import msgspec
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.times import iso_time
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, read_json, result_reply
from skillway.gateway.store.approvals import LISTED_BYTES, HeldCall


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    approve: bool


def approval_endpoints(approvals: Approvals) -> list[Endpoint]:
    async def pending(request: web.Request, requester: Requester) -> web.Response:
        await requester.allowance.take(COPIES * LISTED_BYTES)
        held_calls = await approvals.pending(requester.identity)
        return json_reply({"approvals": [_document(held) for held in held_calls]})

    async def answer(request: web.Request, requester: Requester) -> web.Response:
        approve = (await read_json(request, requester, _Answer)).approve
        record = await approvals.answer(requester, request.match_info["id"], approve)
        return result_reply(record.result)

    return [
        Endpoint("GET", "/v1/approvals", Rule.CALLER, pending),
        Endpoint("POST", "/v1/approvals/{id}", Rule.CALLER, answer),
    ]


def _document(held: HeldCall) -> dict[str, Any]:
    return {
        "id": held.id,
        "skill": held.skill,
        "version": held.version,
        "arguments": json_text.Raw(held.shown_json),
        "caller": held.caller,
        "user": held.user,
        "created_at": iso_time(held.created_at),
        "expires_at": iso_time(held.expires_at),
    }
