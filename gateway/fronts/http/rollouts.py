"""Starting, following and steering rollouts, and the feedback that they are judged on."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.rollout_options import parse_duration
from skillway.contracts.route import Percent
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    RolloutId,
    Tag,
    checked_later,
)
from skillway.gateway.fronts.http.reading import bad_request
from skillway.gateway.fronts.http.routes import RouteChangeRequest
from skillway.gateway.rollout.commands import Commands, Verb
from skillway.gateway.rollout.documents import ReplayResult, RolloutDocument
from skillway.gateway.rollout.feedback import Feedback, FeedbackReceipt
from skillway.gateway.rollout.history import History
from skillway.gateway.rollout.options import Request

_Canary = Annotated[
    str,
    Meta(
        description="An exact version, or `+ID` for each skill's version of that build.",
        examples=["1.1.0", "+4f2a9c1"],
    ),
]
_Accept = Annotated[
    Sequence[str],
    Meta(description="Fields that are meant to change.", examples=[["output.total"]]),
    checked_later(maxItems=100),
]
_First = Annotated[
    Sequence[Annotated[str, checked_later(pattern="^(role|user|caller):.")]],
    Meta(description="Who gets the canary before any other.", examples=[["role:beta"]]),
    checked_later(maxItems=100),
]
_SUMMARIES = {
    Verb.PAUSE: "Stay at this step. A bad canary is still rolled back",
    Verb.RESUME: "Go on after a pause, and accept the fields that caused it",
    Verb.PROMOTE: "Give the canary all calls now",
    Verb.ABORT: "Give the stable version all calls again",
}


class _RolloutRequest(RouteChangeRequest):
    """An option that is left out comes from `rollouts` in the gateway's config, if it is there."""

    version: _Canary
    steps: Annotated[
        Sequence[Percent] | None,
        Meta(description="The canary's weights. Otherwise 5, 25, 50 and 100."),
    ] = None
    soak: Annotated[
        float | None,
        Meta(description="The least seconds that a step lasts. Otherwise 60."),
        checked_later(minimum=0),
    ] = None
    shadow: Annotated[bool | None, Meta(description="First send it copies of live reads.")] = None
    allow_breaking: bool = False
    within: Annotated[
        str | float | None,
        Meta(
            description="Decide by then: seconds, or a number with s, m, h or d. At most 90 days.",
            examples=["7d"],
        ),
    ] = None
    replay: Annotated[
        int | None,
        Meta(description="First replay up to so many calls of each read skill. 0 is none."),
        checked_later(minimum=0, maximum=10_000),
    ] = None
    accept: _Accept | None = None
    judge: Annotated[
        str | None, Meta(description="A read skill that scores answers from 0 to 1. Empty is none.")
    ] = None
    first: _First | None = None

    def request(self) -> Request:
        options = {spec.name: getattr(self, spec.name) for spec in fields(Request)}
        try:
            within = (
                parse_duration(self.within or "0s") if isinstance(self.within, str) else self.within
            )
        except ValueError as error:
            raise bad_request(str(error)) from None
        return replace(Request(**options), within=within)


class _ReplayRequest(msgspec.Struct, forbid_unknown_fields=True):
    version: _Canary
    calls: Annotated[
        int, Meta(ge=1, description="Of each skill."), checked_later(maximum=10_000)
    ] = 200
    accept: _Accept = ()


class _Listing(msgspec.Struct):
    skill: str | None = None
    active: Annotated[bool, Meta(description="Only those under way, all on one page.")] = False
    before: Annotated[RolloutId | None, Meta(description="The previous page's last id.")] = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class _Rollouts(msgspec.Struct):
    rollouts: list[RolloutDocument]


class _OptionsQuery(msgspec.Struct):
    version: _Canary


class _FeedbackRequest(msgspec.Struct, forbid_unknown_fields=True):
    trace_id: Annotated[
        str, Meta(description="From a result."), checked_later(pattern="^[0-9a-fA-F]{32}$")
    ]
    score: Annotated[float, Meta(description="1 is the best."), checked_later(minimum=0, maximum=1)]


_endpoint = partial(json_endpoint, tag=Tag.ROLLOUTS, refusals=[409])


def rollout_endpoints(
    commands: Commands, history: History, feedback: Feedback, clock: Clock
) -> list[Endpoint]:
    @_endpoint("GET /v1/skills/{name}/rollout", Rule.ADMIN, "getRollout")
    async def status(request: web.Request, requester: Requester) -> RolloutDocument:
        """The latest rollout, with its evidence."""
        return await history.status_of(request.match_info["name"])

    @_endpoint(
        "POST /v1/skills/{name}/rollout",
        Rule.ADMIN_OF_MATCHES,
        "startRollout",
        example={"version": "2.0.0"},
    )
    async def start(
        request: web.Request, requester: Requester, body: _RolloutRequest
    ) -> RolloutDocument:
        """Start a rollout of one skill, or of each matching skill that has the version.

        It takes an admin of them all. The reply is the status of the first by name.
        """
        order, pattern = body.order(requester), request.match_info["name"]
        return await commands.status(await commands.start(order, pattern, body.request()))

    @_endpoint("GET /v1/skills/{name}/rollout/options", Rule.ADMIN_OF_MATCHES, "getRolloutOptions")
    async def options(request: web.Request, requester: Requester, query: _OptionsQuery) -> Request:
        """The options that a rollout would get from the gateway's config and the defaults."""
        return await commands.options(requester.identity, request.match_info["name"], query.version)

    @_endpoint(
        "POST /v1/skills/{name}/replay",
        Rule.ADMIN_OF_MATCHES,
        "replay",
        example={"version": "2.0.0", "calls": 50},
    )
    async def replay(
        request: web.Request, requester: Requester, body: _ReplayRequest
    ) -> ReplayResult:
        """Compare a version's answers to recorded calls with the stable version's.

        No route changes. The reply takes about a second for every ten calls.
        """
        asked = Request(body.version, replay=body.calls, accept=body.accept)
        return await commands.replay(requester.identity, request.match_info["name"], asked)

    @json_endpoint("GET /v1/rollouts", Rule.CALLER, "listRollouts", Tag.ROLLOUTS)
    async def latest(request: web.Request, requester: Requester, query: _Listing) -> _Rollouts:
        """The rollouts of the skills that the caller administers, the newest first.

        Each is as of its last change, without the evidence of a step under way.
        """
        by = requester.identity
        if query.active:
            return _Rollouts(history.active(by, query.skill, clock.time()))
        return _Rollouts(await history.latest(by, query.skill, query.limit, query.before))

    @_endpoint("GET /v1/rollouts/{id}", Rule.CALLER, "getRolloutById")
    async def find(request: web.Request, requester: Requester) -> RolloutDocument:
        """A rollout, under way or ended, with its `history`."""
        return await history.find(requester.identity, request.match_info["id"])

    @json_endpoint("POST /v1/feedback", Rule.CALLER, "sendFeedback", Tag.CALLS, refusals=[404])
    async def score(
        request: web.Request, requester: Requester, body: _FeedbackRequest
    ) -> FeedbackReceipt:
        """Score the calls of a trace, as evidence for a rollout.

        Only their own caller and user may, or an admin of the skill. A later score for the same
        call replaces the earlier one.
        """
        return await feedback.give(requester.identity, body.trace_id, body.score)

    verbs = (endpoint for verb in Verb for endpoint in _verb_endpoints(verb, commands, history))
    return [status, start, options, replay, latest, find, *verbs, score]


def _verb_endpoints(verb: Verb, commands: Commands, history: History) -> list[Endpoint]:
    endpoint = partial(_endpoint, summary=_SUMMARIES[verb])

    @endpoint(f"POST /v1/skills/{{name}}/rollout/{verb}", Rule.ADMIN, f"{verb}Rollout")
    async def by_skill(
        request: web.Request, requester: Requester, body: RouteChangeRequest
    ) -> RolloutDocument:
        await commands.obey(body.order(requester), request.match_info["name"], verb)
        return await history.status_of(request.match_info["name"])

    @endpoint(f"POST /v1/rollouts/{{id}}/{verb}", Rule.CALLER, f"{verb}RolloutById")
    async def by_id(
        request: web.Request, requester: Requester, body: RouteChangeRequest
    ) -> RolloutDocument:
        skill = await history.obey(body.order(requester), request.match_info["id"], verb)
        return await commands.status(skill)

    return [by_skill, by_id]
