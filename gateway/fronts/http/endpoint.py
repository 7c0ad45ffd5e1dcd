"""Declares HTTP endpoints and encodes their replies.

Most handlers use `json_endpoint`, which takes the types from the handler's own signature. The same
types decode the request and generate /openapi.json, and mypy checks the reply against them:

    @json_endpoint("GET /v1/usage", Rule.CALLER, "getUsage", Tag.GATEWAY)
    async def report(request: web.Request, requester: Requester, query: _Query) -> UsageReport:
        '''The summary, on one line.

        Any further lines are the description.
        '''

A handler that streams, or that sets its own status or headers, uses `raw_endpoint`.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack, get_type_hints

from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Operation, Rule
from skillway.gateway.fronts.http.openapi.spec import Reply, Spec, Tag
from skillway.gateway.fronts.http.reading import SMALL_BODY_BYTES, read_json, read_query

Handler = Callable[[web.Request, Requester], Awaitable[web.StreamResponse]]


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A method and path, with its handler and the rule on who may use it."""

    method: str
    path: str
    rule: Rule
    # A `Refusal` that the handler raises is sent as a result.
    handler: Handler
    spec: Spec
    # False if the endpoint answers before the first snapshot has arrived.
    needs_snapshot: bool = True
    is_call: bool = False

    @property
    def operation(self) -> Operation:
        return Operation(f"{self.method} {self.path}", self.rule, self.needs_snapshot, self.is_call)


class _Options(TypedDict, total=False):
    """Optional fields of `Endpoint` and `Spec`."""

    needs_snapshot: bool
    is_call: bool
    # Replaces the handler's docstring, for a handler that serves several endpoints.
    summary: str
    example: Any
    headers: Mapping[str, Any]
    refusals: Sequence[int]
    error: Any


def json_endpoint(
    route: str,
    rule: Rule,
    operation_id: str,
    tag: Tag,
    *,
    body_limit_bytes: int = SMALL_BODY_BYTES,
    **options: Unpack[_Options],
) -> Callable[[Callable[..., Awaitable[object]]], Endpoint]:
    """Decodes the handler's `query` and `body`, if it has them, and sends its value with 200."""

    def declare(handler: Callable[..., Awaitable[object]]) -> Endpoint:
        hints = get_type_hints(handler, include_extras=True)
        query, body = hints.get("query"), hints.get("body")

        async def handle(request: web.Request, requester: Requester) -> web.Response:
            decoded = {}
            if query:
                decoded["query"] = read_query(request, query)
            if body:
                decoded["body"] = await read_json(request, requester, body, body_limit_bytes)
            return json_reply(await handler(request, requester, **decoded))

        handle.__doc__ = handler.__doc__
        replies = {200: Reply("Done.", hints["return"])}
        return raw_endpoint(
            route, rule, operation_id, tag, replies, query=query, body=body, **options
        )(handle)

    return declare


def raw_endpoint(
    route: str,
    rule: Rule,
    operation_id: str,
    tag: Tag,
    replies: Mapping[int, Reply],
    *,
    query: Any = None,
    body: Any = None,
    **options: Unpack[_Options],
) -> Callable[[Handler], Endpoint]:
    """Serves the handler unwrapped. It must itself read `query` and `body`, and send `replies`."""

    def declare(handler: Handler) -> Endpoint:
        text = options.get("summary") or inspect.getdoc(handler) or ""
        summary, _, description = text.partition("\n")
        spec = Spec(
            operation_id,
            tag,
            summary.removesuffix("."),
            " ".join(description.split()),
            replies,
            query,
            body,
            options.get("example"),
            options.get("headers", {}),
            options.get("refusals", ()),
            options.get("error"),
        )
        method, path = route.split()
        needs_snapshot, is_call = options.get("needs_snapshot", True), options.get("is_call", False)
        return Endpoint(method, path, rule, handler, spec, needs_snapshot, is_call)

    return declare


def json_reply(document: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=json_text.encode(document), status=status, content_type="application/json"
    )


def result_reply(result: Result) -> web.Response:
    error = result.error
    if error is None:
        return json_reply(result.to_document())
    reply = json_reply(result.to_document(), error.code.http_status)
    if error.code.http_status == 429:
        # The details may be a skill's, so only a number goes into the header.
        seconds = (error.details or {}).get("retry_after")
        reply.headers["Retry-After"] = str(seconds if type(seconds) is int and seconds >= 0 else 1)
    return reply
