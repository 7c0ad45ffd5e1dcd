"""An HTTP endpoint, which cannot exist without a rule on who may use it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Operation, Rule

T = TypeVar("T")

Handler = Callable[[web.Request, Requester], Awaitable[web.StreamResponse]]

SMALL_BODY_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str
    rule: Rule
    # It may raise `Refusal`, which is answered in the form of a result.
    handler: Handler
    # False for one that answers before the first snapshot is in.
    needs_snapshot: bool = True
    is_call: bool = False

    @property
    def operation(self) -> Operation:
        return Operation(f"{self.method} {self.path}", self.rule, self.needs_snapshot, self.is_call)


async def read_body(request: web.Request, limit_bytes: int, setting: str = "") -> bytes:
    body = bytearray()
    too_large = (request.content_length or 0) > limit_bytes
    try:
        while not too_large and (chunk := await request.content.readany()):
            body += chunk
            too_large = len(body) > limit_bytes
    except web.RequestPayloadError:
        raise bad_request("The request's body cannot be decoded. Send plain JSON.") from None
    if too_large:
        named = f"limits.{setting}" if setting else f"{limit_bytes:,} bytes"
        message = f"The request is larger than its limit ({named}). Send less."
        raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)
    return bytes(body)


async def read_json(
    request: web.Request, shape: type[T], limit_bytes: int = SMALL_BODY_BYTES, setting: str = ""
) -> T:
    """An empty body counts as `{}`."""
    body = await read_body(request, limit_bytes, setting)
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except RecursionError:
        message = "The request nests too deeply (limits.arguments_depth). Send a flatter object."
        raise Refusal(Code.TOO_LARGE, Stage.PARSE, message) from None
    except ValueError as error:
        raise bad_request(f"The request's body is wrong: {str(error)[:300]}.") from None


def read_query(request: web.Request, shape: type[T]) -> T:
    given = {name: value for name, value in request.query.items() if value}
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
        reply.headers["Retry-After"] = str((error.details or {}).get("retry_after", 1))
    elif error.code is Code.UNAUTHENTICATED:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply
