"""An operator's view of routes, and changes to them."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, cast

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.clock import Clock
from skillway.contracts.route import Action, Percent, Route, Weights, plain_number
from skillway.contracts.times import IsoTime, iso_time
from skillway.gateway.calls.call import Requester
from skillway.gateway.control import changes
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations, Order
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import (
    Tag,
)
from skillway.gateway.fronts.http.periods import Moment, unix_time
from skillway.gateway.rollout.documents import Figures

_Weights = Annotated[
    dict[str, Percent],
    Meta(
        description="Per cent of calls for each version, adding up to 100.",
        examples=[{"1.0.0": 90, "2.0.0": 10}],
    ),
]
_REVISION = (
    "The request gets `conflict` unless the route is still at this revision. With a pattern or a "
    "rollout's id, that is the route of the first skill by name."
)


class RouteChangeRequest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What every request that changes a route may say."""

    reason: Annotated[str, Meta(max_length=500, description="Why, for the history.")] = ""
    revision: Annotated[int | None, Meta(description=_REVISION)] = None

    def order(self, requester: Requester) -> Order:
        return Order(requester.identity, self.reason, self.revision)


class _SplitRequest(RouteChangeRequest):
    weights: _Weights
    allow_breaking: bool = False


class _SwitchRequest(RouteChangeRequest):
    version: Annotated[str, Meta(min_length=1, description="Without it, every version.")] | None = (
        None
    )


class _RetireRequest(RouteChangeRequest, forbid_unknown_fields=False):
    """A body replaces the query, except that `force` counts in either."""

    force: Annotated[bool, Meta(description="Even if it has dependants or recent callers.")] = False
    since: Annotated[
        Moment, Meta(description="How far back to look for callers: a time, or a span like `30d`.")
    ] = "30d"


@dataclass(frozen=True, slots=True)
class _Route:
    """Which versions of a skill get calls, and the change that made it so."""

    skill: str
    revision: int
    weights: _Weights
    stable: str
    withdrawn: Annotated[list[str], Meta(description="Rolled back or set to 0 by hand.")]
    disabled: Annotated[list[str], Meta(description="`*` is every version.")]
    retired: list[str]
    action: Action
    by: str
    user: str | None
    reason: str
    at: IsoTime
    figures: Figures | None


@dataclass(frozen=True, slots=True)
class _History:
    history: list[_Route]


@dataclass(frozen=True, slots=True)
class _UndoTarget:
    """What an undo would do to the route at this revision."""

    revision: int
    weights: _Weights
    stable: str
    other_skills: Annotated[
        list[str], Meta(description="These would go back too, since the same rollout changed them.")
    ]


_endpoint = partial(json_endpoint, tag=Tag.ROUTES, refusals=[409])


def route_endpoints(operations: Operations, editor: RouteEditor, clock: Clock) -> list[Endpoint]:
    @_endpoint("GET /v1/skills/{name}/route", Rule.ADMIN, "getRoute")
    async def route(request: web.Request, requester: Requester) -> _Route:
        """The route."""
        return _document(operations.route(request.match_info["name"]))

    @_endpoint("PUT /v1/skills/{name}/route", Rule.ADMIN, "split")
    async def split(request: web.Request, requester: Requester, body: _SplitRequest) -> _Route:
        """Set the weights. This aborts a rollout."""
        order, name = body.order(requester), request.match_info["name"]
        return _document(await operations.split(order, name, body.weights, body.allow_breaking))

    @_endpoint("GET /v1/skills/{name}/history", Rule.ADMIN, "getHistory")
    async def history(request: web.Request, requester: Requester) -> _History:
        """The route's revisions, the oldest first."""
        routes = await editor.history(operations.route(request.match_info["name"]).skill)
        return _History([_document(route) for route in routes])

    @_endpoint("GET /v1/skills/{name}/undo", Rule.ADMIN, "getUndoTarget")
    async def undo_target(request: web.Request, requester: Requester) -> _UndoTarget:
        """What an undo would restore. Nothing is changed."""
        route = operations.route(request.match_info["name"])
        point = changes.undo_point(route)
        others = [other.skill for other in operations.undone_with(route)]
        return _UndoTarget(route.revision, _plain(point.weights), point.stable, others)

    @_endpoint("POST /v1/skills/{name}/undo", Rule.ADMIN, "undo")
    async def undo(request: web.Request, requester: Requester, body: RouteChangeRequest) -> _Route:
        """Restore the weights from before the last split or rollout."""
        return _document(await operations.undo(body.order(requester), request.match_info["name"]))

    @_endpoint("POST /v1/skills/{name}/disable", Rule.ADMIN, "disable")
    async def disable(request: web.Request, requester: Requester, body: _SwitchRequest) -> _Route:
        """Stop all calls of a version, or of the skill."""
        name = request.match_info["name"]
        return _document(await operations.disable(body.order(requester), name, body.version))

    @_endpoint("POST /v1/skills/{name}/enable", Rule.ADMIN, "enable")
    async def enable(request: web.Request, requester: Requester, body: _SwitchRequest) -> _Route:
        """Take back a disable or a retire."""
        name = request.match_info["name"]
        return _document(await operations.enable(body.order(requester), name, body.version))

    async def retire(
        request: web.Request, requester: Requester, query: _RetireRequest, body: _RetireRequest
    ) -> _Route:
        name, version = request.match_info["name"], request.match_info.get("version")
        asked, force = body if request.body_exists else query, body.force or query.force
        order, since = asked.order(requester), unix_time(asked.since, clock.time())
        return _document(await operations.retire(order, name, version, force, since))

    retire_skill = _endpoint(
        "DELETE /v1/skills/{name}", Rule.ADMIN, "retireSkill", summary="Retire every version"
    )(retire)
    retire_version = _endpoint(
        "DELETE /v1/skills/{name}/versions/{version}",
        Rule.ADMIN,
        "retireVersion",
        summary="Retire a version that has no weight",
    )(retire)
    return [route, split, history, undo_target, undo, disable, enable, retire_skill, retire_version]


def _document(route: Route) -> _Route:
    change = route.change
    return _Route(
        skill=route.skill,
        revision=route.revision,
        weights=_plain(route.weights),
        stable=route.stable,
        withdrawn=sorted(route.withdrawn),
        disabled=sorted(route.disabled),
        retired=sorted(route.retired),
        action=change.action,
        by=change.by,
        user=change.user,
        reason=change.reason,
        at=iso_time(change.at),
        figures=cast(Figures | None, change.figures),
    )


def _plain(weights: Weights) -> dict[str, float]:
    return {version: plain_number(weight) for version, weight in weights.items()}
