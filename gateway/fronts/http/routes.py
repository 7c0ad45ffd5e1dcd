"""An operator's view of routes, and changes to them."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from aiohttp import web

from skillway.clock import Clock
from skillway.contracts.route import Route, Weights, plain_number
from skillway.contracts.times import iso_time
from skillway.gateway.calls.call import Requester
from skillway.gateway.control import changes
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations, Order
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, read_json, read_query
from skillway.gateway.fronts.http.periods import unix_time


class Signed(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What every request that changes a route may say."""

    reason: Annotated[str, msgspec.Meta(max_length=500)] = ""
    revision: int | None = None

    def order(self, requester: Requester) -> Order:
        return Order(requester.identity, self.reason, self.revision)


class _Split(Signed):
    weights: dict[str, float]
    allow_breaking: bool = False


class _Version(Signed):
    version: Annotated[str, msgspec.Meta(min_length=1)] | None = None


class _Force(Signed, forbid_unknown_fields=False):
    force: bool = False
    # How far back to look for callers.
    since: str = "30d"


@dataclass(frozen=True, slots=True)
class UndoTarget:
    """What an undo would do to the route at this revision."""

    revision: int
    weights: Weights
    stable: str
    # The skills that would go back with it, since they were changed by the same rollout.
    other_skills: list[str]


def route_endpoints(operations: Operations, editor: RouteEditor, clock: Clock) -> list[Endpoint]:
    async def route(request: web.Request, requester: Requester) -> web.Response:
        return _reply(operations.route(request.match_info["name"]))

    async def undo_target(request: web.Request, requester: Requester) -> web.Response:
        route = operations.route(request.match_info["name"])
        point = changes.undo_point(route)
        weights = {version: plain_number(weight) for version, weight in point.weights.items()}
        others = [other.skill for other in operations.undone_with(route)]
        return json_reply(UndoTarget(route.revision, weights, point.stable, others))

    async def history(request: web.Request, requester: Requester) -> web.Response:
        routes = await editor.history(operations.route(request.match_info["name"]).skill)
        return json_reply({"history": [route_document(route) for route in routes]})

    async def split(request: web.Request, requester: Requester) -> web.Response:
        body, name = await read_json(request, requester, _Split), request.match_info["name"]
        order = body.order(requester)
        return _reply(await operations.split(order, name, body.weights, body.allow_breaking))

    async def undo(request: web.Request, requester: Requester) -> web.Response:
        order = (await read_json(request, requester, Signed)).order(requester)
        return _reply(await operations.undo(order, request.match_info["name"]))

    async def disable(request: web.Request, requester: Requester) -> web.Response:
        body, name = await read_json(request, requester, _Version), request.match_info["name"]
        return _reply(await operations.disable(body.order(requester), name, body.version))

    async def enable(request: web.Request, requester: Requester) -> web.Response:
        body, name = await read_json(request, requester, _Version), request.match_info["name"]
        return _reply(await operations.enable(body.order(requester), name, body.version))

    async def retire(request: web.Request, requester: Requester) -> web.Response:
        name, version = request.match_info["name"], request.match_info.get("version")
        asked = (
            await read_json(request, requester, _Force)
            if request.body_exists
            else read_query(request, _Force)
        )
        force = asked.force or read_query(request, _Force).force
        order, since = asked.order(requester), unix_time(asked.since, clock.time())
        return _reply(await operations.retire(order, name, version, force, since))

    return [
        Endpoint("GET", "/v1/skills/{name}/route", Rule.ADMIN, route),
        Endpoint("PUT", "/v1/skills/{name}/route", Rule.ADMIN, split),
        Endpoint("GET", "/v1/skills/{name}/history", Rule.ADMIN, history),
        Endpoint("GET", "/v1/skills/{name}/undo", Rule.ADMIN, undo_target),
        Endpoint("POST", "/v1/skills/{name}/undo", Rule.ADMIN, undo),
        Endpoint("POST", "/v1/skills/{name}/disable", Rule.ADMIN, disable),
        Endpoint("POST", "/v1/skills/{name}/enable", Rule.ADMIN, enable),
        Endpoint("DELETE", "/v1/skills/{name}", Rule.ADMIN, retire),
        Endpoint("DELETE", "/v1/skills/{name}/versions/{version}", Rule.ADMIN, retire),
    ]


def route_document(route: Route) -> dict[str, Any]:
    change = route.change
    return {
        "skill": route.skill,
        "revision": route.revision,
        "weights": {version: plain_number(weight) for version, weight in route.weights.items()},
        "stable": route.stable,
        "withdrawn": sorted(route.withdrawn),
        "disabled": sorted(route.disabled),
        "retired": sorted(route.retired),
        "action": change.action,
        "by": change.by,
        "user": change.user,
        "reason": change.reason,
        "at": iso_time(change.at),
        "figures": change.figures,
    }


def _reply(route: Route) -> web.Response:
    return json_reply(route_document(route))
