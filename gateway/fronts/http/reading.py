"""Reads a request's body and query, within their limits."""

import asyncio
import zlib
from typing import TypeVar

import msgspec
from aiohttp import web

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import STALL_SECONDS
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import COPIES, Allowance

T = TypeVar("T")

SMALL_BODY_BYTES = 64 * 1024
_STEP_BYTES = 512 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_UNDECODABLE = "The request's body cannot be decoded. Send plain JSON."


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
