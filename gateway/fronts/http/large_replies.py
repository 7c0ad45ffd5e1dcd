"""Writes a large reply a chunk at a time. A client that is slow to read it holds no memory."""

import asyncio
import contextlib
from collections.abc import Sequence

from aiohttp import web

from skillway.gateway.capacity.allowance import Allowance
from skillway.gateway.fronts.spool import CHUNK_BYTES, DiskBudget, Part, Spool

# Whatever a client has not read after this long is moved to disk.
_IN_MEMORY_SECONDS = 0.25


async def send_large(
    request: web.Request, reply: web.Response, allowance: Allowance, disk: DiskBudget
) -> web.StreamResponse:
    """Sends the reply's body in chunks, and releases the request's other reserved memory."""
    body, reply.body = reply.body, None
    assert isinstance(body, bytes)
    allowance.give_back(allowance.held)
    allowance.count(len(body))
    stream, sent = web.StreamResponse(status=reply.status, headers=reply.headers), 0
    stream.content_length = len(body)
    with contextlib.suppress(ConnectionError), Spool(disk, allowance) as spool:
        await stream.prepare(request)
        # Go to disk at once if replies that reserved no memory have overdrawn the budget.
        seconds = 0 if allowance.is_overdrawn else _IN_MEMORY_SECONDS
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while sent < len(body):
                    sent += CHUNK_BYTES
                    # The chunk is queued before this waits, so a timeout does not lose it.
                    await stream.write(body[sent - CHUNK_BYTES : sent])
        allowance.give_back(allowance.held)
        rest = spool.keep(body[sent:])
        del body
        await _write(stream, spool, [rest])
    return stream


async def send_parts(
    request: web.Request, spool: Spool, parts: Sequence[Part]
) -> web.StreamResponse:
    """Sends the parts, which together are one JSON document."""
    in_memory = [part for part in parts if isinstance(part, bytes)]
    if len(in_memory) == len(parts) and sum(map(len, parts)) <= CHUNK_BYTES:
        return web.Response(body=b"".join(in_memory), content_type="application/json")
    stream = web.StreamResponse(headers={"Content-Type": "application/json"})
    stream.content_length = sum(map(len, parts))
    with contextlib.suppress(ConnectionError):
        await stream.prepare(request)
        await _write(stream, spool, parts)
    return stream


async def _write(stream: web.StreamResponse, spool: Spool, parts: Sequence[Part]) -> None:
    for part in parts:
        for chunk in spool.chunks(part):
            await stream.write(chunk)
            # Yield to the loop, since a write to a fast reader never does.
            await asyncio.sleep(0)
