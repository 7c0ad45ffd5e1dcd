"""Rollouts, and the comparisons of contracts that come before them."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.clock import Clock
from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError
from skillway.contracts.limits import CONTRACT_BYTES
from skillway.contracts.rollout_options import parse_duration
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
from skillway.gateway.fronts.http.routes import Signed
from skillway.gateway.rollout.commands import Commands, Verb
from skillway.gateway.rollout.feedback import Feedback
from skillway.gateway.rollout.history import History
from skillway.gateway.rollout.options import Request

_ROLLOUT = "/v1/skills/{name}/rollout"


class _Start(Signed):
    version: str
    steps: Sequence[float] | None = None
    soak: float | None = None
    shadow: bool | None = None
    allow_breaking: bool = False
    # Such as "7d", or seconds.
    within: str | float | None = None
    replay: int | None = None
    accept: Sequence[str] | None = None
    judge: str | None = None
    first: Sequence[str] | None = None

    def request(self) -> Request:
        options = {spec.name: getattr(self, spec.name) for spec in fields(Request)}
        try:
            within = (
                parse_duration(self.within or "0s") if isinstance(self.within, str) else self.within
            )
        except ValueError as error:
            raise bad_request(str(error)) from None
        return replace(Request(**options), within=within)


class _Replay(msgspec.Struct, forbid_unknown_fields=True):
    version: str
    calls: Annotated[int, msgspec.Meta(ge=1)] = 200
    accept: Sequence[str] = ()


class _Listing(msgspec.Struct):
    skill: str | None = None
    # Only those that are under way, all of them.
    active: bool = False
    before: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{12}$")] | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=500)] = 50


class _Canary(msgspec.Struct):
    version: str


class _Feedback(msgspec.Struct, forbid_unknown_fields=True):
    trace_id: str
    score: float


class _Pair(msgspec.Struct):
    old: str
    new: str


class _Check(msgspec.Struct, forbid_unknown_fields=True):
    contract: dict[str, Any]


def rollout_endpoints(
    commands: Commands, history: History, feedback: Feedback, clock: Clock
) -> list[Endpoint]:
    async def status(request: web.Request, requester: Requester) -> web.Response:
        return json_reply(await history.status_of(request.match_info["name"]))

    async def start(request: web.Request, requester: Requester) -> web.Response:
        body, pattern = await read_json(request, requester, _Start), request.match_info["name"]
        skill = await commands.start(body.order(requester), pattern, body.request())
        return json_reply(await commands.status(skill))

    async def obey(verb: Verb, request: web.Request, requester: Requester) -> web.Response:
        order, found = (
            (await read_json(request, requester, Signed)).order(requester),
            request.match_info,
        )
        if "id" in found:
            return json_reply(await commands.status(await history.obey(order, found["id"], verb)))
        await commands.obey(order, found["name"], verb)
        return await status(request, requester)

    async def replay(request: web.Request, requester: Requester) -> web.Response:
        body, pattern = await read_json(request, requester, _Replay), request.match_info["name"]
        asked = Request(body.version, replay=body.calls, accept=body.accept)
        return json_reply(await commands.replay(requester.identity, pattern, asked))

    async def latest(request: web.Request, requester: Requester) -> web.Response:
        asked, by = read_query(request, _Listing), requester.identity
        if asked.active:
            return json_reply({"rollouts": history.active(by, asked.skill, clock.time())})
        found = await history.latest(by, asked.skill, asked.limit, asked.before)
        return json_reply({"rollouts": found})

    async def options(request: web.Request, requester: Requester) -> web.Response:
        version, pattern = read_query(request, _Canary).version, request.match_info["name"]
        return json_reply(await commands.options(requester.identity, pattern, version))

    async def find(request: web.Request, requester: Requester) -> web.Response:
        return json_reply(await history.find(requester.identity, request.match_info["id"]))

    async def score(request: web.Request, requester: Requester) -> web.Response:
        body = await read_json(request, requester, _Feedback)
        return json_reply(await feedback.give(requester.identity, body.trace_id, body.score))

    return [
        Endpoint("GET", _ROLLOUT, Rule.ADMIN, status),
        Endpoint("POST", _ROLLOUT, Rule.ADMIN_OF_MATCHES, start),
        Endpoint("GET", f"{_ROLLOUT}/options", Rule.ADMIN_OF_MATCHES, options),
        Endpoint("POST", "/v1/skills/{name}/replay", Rule.ADMIN_OF_MATCHES, replay),
        *(Endpoint("POST", f"{_ROLLOUT}/{verb}", Rule.ADMIN, partial(obey, verb)) for verb in Verb),
        Endpoint("GET", "/v1/rollouts", Rule.CALLER, latest),
        Endpoint("GET", "/v1/rollouts/{id}", Rule.CALLER, find),
        *(
            Endpoint("POST", f"/v1/rollouts/{{id}}/{verb}", Rule.CALLER, partial(obey, verb))
            for verb in Verb
        ),
        Endpoint("POST", "/v1/feedback", Rule.CALLER, score),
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
