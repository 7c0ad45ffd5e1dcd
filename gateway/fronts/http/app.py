"""Builds the HTTP application, in which every request passes its endpoint's rule first."""

import contextlib
import logging
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from functools import partial
from ssl import SSLContext
from typing import cast

from aiohttp import web
from aiohttp.http_exceptions import BadHttpMessage
from yarl import URL

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import HEADER_BYTES, KIB, MESSAGE_BYTES
from skillway.contracts.result import Result
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.fronts.gate import Gate, Operation, TurnedAway
from skillway.gateway.fronts.http.accepting import accepting
from skillway.gateway.fronts.http.connections import HEADERS_TOO_LARGE, Connection, Connections
from skillway.gateway.fronts.http.endpoint import Endpoint, Handler, result_reply
from skillway.gateway.fronts.http.large_replies import send_large
from skillway.gateway.fronts.http.sign_in import ProtectedResource
from skillway.gateway.fronts.spool import CHUNK_BYTES, DiskBudget
from skillway.tasks import Tasks
from skillway.transport.network import is_loopback

_FOREIGN = rules.forbidden(
    "This gateway has no callers configured, so it refuses a foreign Host or Origin. "
    "Use localhost, or give it --config with callers."
).failure

log = logging.getLogger(__name__)
# A malformed request gets a 400 and is not logged, since its text could hold a key.
log.addFilter(lambda entry: not (entry.exc_info and isinstance(entry.exc_info[1], BadHttpMessage)))


@contextlib.asynccontextmanager
async def serve_http(
    gate: Gate,
    access: Access,
    disk: DiskBudget,
    endpoints: Iterable[Endpoint],
    protected: ProtectedResource,
    listener: socket.socket,
    tls: SSLContext | None,
    grace_seconds: float,
) -> AsyncIterator[None]:
    """On leaving, requests in flight get `grace_seconds` to finish."""
    app = web.Application(client_max_size=MESSAGE_BYTES)
    handle = partial(_handle, gate, access, disk, protected)
    by_path = defaultdict(list)
    for endpoint in endpoints:
        by_path[endpoint.path].append(endpoint)
    for path, found in by_path.items():
        resource = app.router.add_resource(path)
        for endpoint in found:
            handler = partial(handle, endpoint.operation, endpoint.handler)
            resource.add_route(endpoint.method, handler)
        if "*" not in (methods := [endpoint.method for endpoint in found]):
            resource.add_route("*", partial(_wrong_method, methods))
    app.router.add_route("*", "/{path:(?s:.*)}", _not_found)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=grace_seconds)
    await runner.setup()
    assert runner.server
    connections = Connections()
    options = {
        "logger": log,
        "access_log": None,
        "max_field_size": HEADER_BYTES,
        "read_bufsize": 32 * KIB,
        # aiohttp would decompress a whole body, even that of a refused request.
        "auto_decompress": False,
    }
    accept = partial(Connection, connections, runner.server, **options)
    try:
        async with Tasks() as tasks, accepting(listener, accept, tls):
            tasks.every(1, connections.sweep)
            yield
    finally:
        await runner.cleanup()


async def _handle(
    gate: Gate,
    access: Access,
    disk: DiskBudget,
    protected: ProtectedResource,
    operation: Operation,
    handler: Handler,
    request: web.Request,
) -> web.StreamResponse:
    header, skill = request.headers.get, request.match_info.get("name", "")
    try:
        if sum(len(value) for _, value in request.raw_headers) > HEADER_BYTES:
            raise gate.turn_away(operation, NOBODY, header, skill, HEADERS_TOO_LARGE)
        if access.open and not _is_local(request):
            raise gate.turn_away(operation, NOBODY, header, skill, _FOREIGN)
        async with gate.admit(operation, header, skill) as requester:
            reply = await handler(request, requester)
            body = reply.body if isinstance(reply, web.Response) else None
            if isinstance(body, bytes) and len(body) > CHUNK_BYTES:
                del body
                large = cast(web.Response, reply)
                return await send_large(request, large, requester.allowance, disk)
    except TurnedAway as turned_away:
        reply = result_reply(turned_away.result)
    if reply.status == 401:
        reply.headers["WWW-Authenticate"] = protected.challenge(request)
    return reply


def _is_local(request: web.Request) -> bool:
    """Without keys, a web page open in the user's browser must not be able to call skills."""
    origin = request.headers.get("origin")
    try:
        host = URL(f"//{request.host}")
        page = URL(origin) if origin else None
        return is_loopback(host.host or "") and (
            page is None
            or (is_loopback(page.host or "") and page.explicit_port == host.explicit_port)
        )
    except ValueError:
        return False


async def _not_found(request: web.Request) -> web.Response:
    failure = Failure(Code.NOT_FOUND, Stage.ROUTE, "No such path. /openapi.json lists them.")
    return result_reply(Result("", "", error=failure))


async def _wrong_method(methods: list[str], request: web.Request) -> web.Response:
    failure = Failure(Code.NOT_FOUND, Stage.ROUTE, f"This path takes {' or '.join(methods)}.")
    reply = result_reply(Result("", "", error=failure))
    reply.set_status(405)
    reply.headers["Allow"] = ", ".join(methods)
    return reply
