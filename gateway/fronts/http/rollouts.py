"""Rollouts, and the comparisons of contracts that come before them."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError
from skillway.contracts.limits import CONTRACT_BYTES
from skillway.contracts.rollout import DEFAULT_SOAK, DEFAULT_STEPS
from skillway.gateway.calls.call import Requester
from skillway.gateway.control.review import Review
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import (
    Endpoint,
    bad_request,
    json_reply,
    read_json,
    read_query,
)
from skillway.gateway.fronts.listing import plain_number
from skillway.gateway.fronts.times import iso_time
from skillway.gateway.rollout.commands import Commands, Order
from skillway.gateway.rollout.transitions import Request

_ROLLOUT = "/v1/skills/{name}/rollout"


class _Start(msgspec.Struct, forbid_unknown_fields=True):
    version: str
    steps: Sequence[float] = DEFAULT_STEPS
    soak: float = DEFAULT_SOAK
    shadow: bool = False
    allow_breaking: bool = False


class _Reason(msgspec.Struct, forbid_unknown_fields=True):
    reason: Annotated[str, msgspec.Meta(max_length=500)] = ""


class _Pair(msgspec.Struct):
    old: str
    new: str


class _Check(msgspec.Struct, forbid_unknown_fields=True):
    contract: dict[str, Any]


def rollout_endpoints(commands: Commands) -> list[Endpoint]:
    async def status(request: web.Request, requester: Requester) -> web.Response:
        document = await commands.status(request.match_info["name"])
        return json_reply(
            document
            | {
                "weight": plain_number(document["weight"]),
                "steps": [plain_number(step) for step in document["steps"]],
                "started_at": iso_time(document["started_at"]),
            }
        )

    async def start(request: web.Request, requester: Requester) -> web.Response:
        asked = Request(**msgspec.structs.asdict(await read_json(request, requester, _Start)))
        await commands.start(requester.identity, request.match_info["name"], asked)
        return await status(request, requester)

    async def obey(order: Order, request: web.Request, requester: Requester) -> web.Response:
        reason = (await read_json(request, requester, _Reason)).reason
        await commands.order(requester.identity, request.match_info["name"], order, reason)
        return await status(request, requester)

    return [
        Endpoint("GET", _ROLLOUT, Rule.ADMIN, status),
        Endpoint("POST", _ROLLOUT, Rule.ADMIN, start),
        *(
            Endpoint("POST", f"{_ROLLOUT}/{each}", Rule.ADMIN, partial(obey, each))
            for each in Order
        ),
    ]


def review_endpoints(review: Review) -> list[Endpoint]:
    async def diff(request: web.Request, requester: Requester) -> web.Response:
        pair, name = read_query(request, _Pair), request.match_info["name"]
        return json_reply(await review.diff(requester.identity, name, pair.old, pair.new))

    async def check(request: web.Request, requester: Requester) -> web.Response:
        body = await read_json(request, requester, _Check, 2 * CONTRACT_BYTES)
        try:
            contract = Contract.from_dict(body.contract)
        except ContractError as error:
            raise bad_request(str(error)) from None
        if contract.name != request.match_info["name"]:
            raise bad_request(
                f"This is a contract of {contract.name}. Send it to that skill's path."
            )
        return json_reply(await review.check(requester.identity, contract))

    return [
        Endpoint("GET", "/v1/skills/{name}/diff", Rule.SKILL, diff),
        Endpoint("POST", "/v1/skills/{name}/check", Rule.SKILL, check),
    ]
