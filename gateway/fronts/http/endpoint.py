"""Declares HTTP endpoints, reads their requests and encodes their replies.

Most handlers use `json_endpoint`, which takes the types from the handler's own signature. The same
types decode the request and generate /openapi.json, and mypy checks the reply against them:

    @json_endpoint("GET /v1/usage", Rule.CALLER, "getUsage", Tag.GATEWAY)
    async def report(request: web.Request, requester: Requester, query: _Query) -> UsageReport:
        '''The summary, on one line.

        Any further lines are the description.
        '''

A handler that streams, or that sets its own status or headers, uses `raw_endpoint`.
"""

import asyncio
import inspect
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, Unpack, get_type_hints

import msgspec
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import STALL_SECONDS
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.fronts.gate import Operation, Rule
from skillway.gateway.fronts.http.openapi.spec import Reply, Spec, Tag

T = TypeVar("T")

Handler = Callable[[web.Request, Requester], Awaitable[web.StreamResponse]]

SMALL_BODY_BYTES = 64 * 1024
_STEP_BYTES = 512 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_UNDECODABLE = "The request's body cannot be decoded. Send plain JSON."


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


async def read_body(
    request: web.Request, requester: Requester, limit_bytes: int, setting: str = ""
) -> bytes:
    """Reserves memory for the body, reads it, and waits for the caller's turn to parse it."""
    allowance, announced = requester.allowance, request.content_length or 0
    if announced > limit_bytes:
        raise _too_large(limit_bytes, setting)
    await allowance.take(COPIES * announced)
    try:
        if request.content.is_eof() and announced:
            body = request.content.read_nowait()
        else:
            async with asyncio.timeout(STALL_SECONDS):
                body = await _read_slowly(request, allowance, limit_bytes)
    except web.RequestPayloadError:
        raise bad_request(_UNDECODABLE) from None
    except TimeoutError:
        message = f"The request's body did not arrive within {STALL_SECONDS} s."
        raise Refusal(
            Code.TIMEOUT, Stage.PARSE, message, advice=TRY_AGAIN, retryable=True
        ) from None
    if (encoding := request.headers.get("content-encoding", "identity").lower()) != "identity":
        if encoding not in ("gzip", "deflate"):
            raise bad_request("This Content-Encoding is not supported. Use gzip, deflate or none.")
        body = await _decompressed(body, allowance, limit_bytes)
    if len(body) > limit_bytes:
        raise _too_large(limit_bytes, setting)
    await allowance.turn(len(body))
    return body


async def _read_slowly(request: web.Request, allowance: Allowance, limit_bytes: int) -> bytes:
    """Reserves memory chunk by chunk for whatever exceeds the announced length."""
    chunks, size, taken = [], 0, request.content_length or 0
    while size <= limit_bytes and (chunk := await request.content.readany()):
        chunks.append(chunk)
        if (size := size + len(chunk)) > taken:
            await allowance.take(COPIES * (size - taken))
            taken = size
    return b"".join(chunks)


async def _decompressed(body: bytes, allowance: Allowance, limit_bytes: int) -> bytes:
    """Reserves memory step by step, and stops once the output is past the limit."""
    reader, steps, size = zlib.decompressobj(_GZIP_OR_ZLIB), [], 0
    try:
        while size <= limit_bytes and (step := reader.decompress(body, _STEP_BYTES)):
            steps.append(step)
            body, size = reader.unconsumed_tail, size + len(step)
            await allowance.take(COPIES * len(step))
            await allowance.turn(len(step))
    except zlib.error:
        raise bad_request(_UNDECODABLE) from None
    return b"".join(steps)


def _too_large(limit_bytes: int, setting: str) -> Refusal:
    named = f" (limits.{setting})" if setting else ""
    message = f"The request is larger than its limit of {limit_bytes:,} bytes{named}. Send less."
    return Refusal(Code.TOO_LARGE, Stage.PARSE, message)


async def read_json(
    request: web.Request,
    requester: Requester,
    shape: type[T],
    limit_bytes: int = SMALL_BODY_BYTES,
    setting: str = "",
) -> T:
    return decode_json(await read_body(request, requester, limit_bytes, setting), shape)


def decode_json(body: bytes, shape: type[T]) -> T:
    """An empty body counts as `{}`."""
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except RecursionError:
        message = "The request nests too deeply (limits.arguments_depth). Send a flatter object."
        raise Refusal(Code.TOO_LARGE, Stage.PARSE, message) from None
    except ValueError as error:
        raise bad_request(f"The request's body is wrong: {str(error)[:300]}.") from None


def read_query(request: web.Request, shape: type[T]) -> T:
    given = {name: value for name, value in request.query.items() if value}
    # A + that was not escaped arrives as a space, which no version has.
    for name in given.keys() & {"version", "old", "new"}:
        given[name] = given[name].replace(" ", "+")
    try:
        return msgspec.convert(given, shape, strict=False)
    except ValueError as error:
        raise bad_request(f"The request's query is wrong: {str(error)[:300]}.") from None


def bad_request(message: str) -> Refusal:
    return Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)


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
