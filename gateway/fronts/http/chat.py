"""OpenAI's chat completions and model list."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.errors import Refusal
from skillway.gateway.access.access import Access
from skillway.gateway.agent.chat import Chat
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.events import Event, Heartbeat, Notice, Started, Text
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.request import ChatRequest
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, raw_endpoint
from skillway.gateway.fronts.http.openapi import foreign, spec
from skillway.gateway.fronts.http.reading import decode_json, read_body

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    # Tells nginx to pass each event on at once.
    "X-Accel-Buffering": "no",
}
_ANSWER = spec.Reply(
    "The answer, or with `stream` its chunks.", foreign.ChatCompletion, ["text/event-stream"]
)


def chat_endpoints(access: Access, chat: Chat) -> list[Endpoint]:
    @raw_endpoint(
        "POST /v1/chat/completions",
        Rule.CALLER,
        "chat",
        spec.Tag.CHAT,
        {200: _ANSWER},
        body=foreign.ChatRequest,
        example={"messages": [{"role": "user", "content": "Will it rain in Beijing?"}]},
        headers=spec.CALL_HEADERS,
        refusals=[404, 409, 422, 429, 502, 504],
        error=foreign.ChatError,
    )
    async def completions(request: web.Request, requester: Requester) -> web.StreamResponse:
        """OpenAI's chat completions. The gateway runs the skills that the model calls."""
        try:
            text = await read_body(request, requester, access.limits.request_bytes, "request_bytes")
            await requests.make_room_to_parse(text, requester.allowance)
            asked = ChatRequest.from_document(decode_json(text, dict[str, Any]))
            del text
            requester = requests.in_session(requester, asked.session)
            key = request.headers.get("idempotency-key")
            async with contextlib.aclosing(chat.events(asked, requester, key)) as events:
                if asked.stream:
                    return await _stream(request, events, asked.include_usage)
                return await _whole(events)
        except Refusal as refusal:
            return _error_reply(ChatError.from_refusal(refusal))
        except ChatError as error:
            return _error_reply(error)

    @raw_endpoint(
        "GET /v1/models",
        Rule.CALLER,
        "listModels",
        spec.Tag.CHAT,
        {200: spec.Reply("Done.", foreign.Models)},
        refusals=[404, 429, 502, 504],
        error=foreign.ChatError,
    )
    async def models(request: web.Request, requester: Requester) -> web.Response:
        """The model server's models, or none without a server."""
        try:
            return json_reply({"object": "list", "data": await chat.models()})
        except ChatError as error:
            return _error_reply(error)

    return [completions, models]


async def _whole(batches: AsyncIterator[list[Event]]) -> web.Response:
    async for batch in batches:
        for event in batch:
            if isinstance(event, Started):
                head = _head(event, "chat.completion")
            elif isinstance(event, Reply):
                reply = event
    choice = {"index": 0, "message": reply.to_message(), "finish_reason": reply.finish_reason}
    return json_reply(head | {"choices": [choice], "usage": reply.usage})


async def _stream(
    request: web.Request, batches: AsyncIterator[list[Event]], include_usage: bool
) -> web.StreamResponse:
    """Sends the headers only with the first event, so that an early failure has its own status."""
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    chunks = _Chunks(include_usage)
    with contextlib.suppress(ConnectionError):
        try:
            async for batch in batches:
                if lines := b"".join(map(chunks.lines, batch)):
                    await response.prepare(request)
                    await response.write(lines)
        except ChatError as error:
            if not response.prepared:
                raise
            await response.write(_data(error.to_document()))
    return response


class _Chunks:
    """Writes the events of one answer as OpenAI's server-sent events."""

    def __init__(self, include_usage: bool) -> None:
        self._include_usage = include_usage
        self._head: dict[str, Any] = {}
        self._role = {"role": "assistant"}

    def lines(self, event: Event) -> bytes:
        # A line that starts with a colon is a comment, which stock clients skip.
        match event:
            case Started():
                self._head = _head(event, "chat.completion.chunk")
                return b""
            case Heartbeat():
                return b": heartbeat\n\n"
            case Notice(text):
                return f": progress {text}\n\n".encode()
            case Text(text, field):
                return self._chunk({field: text})
        lines = b""
        for index, call in enumerate(event.calls):
            lines += self._chunk({"tool_calls": [call.to_dict() | {"index": index}]})
        lines += self._chunk({}, event.finish_reason)
        if self._include_usage:
            lines += _data(self._head | {"choices": [], "usage": event.usage})
        return lines + b"data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": self._role | delta, "finish_reason": finish_reason}
        self._role = {}
        return _data(self._head | {"choices": [choice]})


def _head(started: Started, kind: str) -> dict[str, Any]:
    identifier = f"chatcmpl-{started.trace_id}"
    return {"id": identifier, "object": kind, "created": int(time.time()), "model": started.model}


def _data(document: Any) -> bytes:
    return b"data: " + json_text.encode(document) + b"\n\n"


def _error_reply(error: ChatError) -> web.Response:
    reply = json_reply(error.to_document(), error.status)
    if not error.retryable:
        reply.headers["x-should-retry"] = "false"
    return reply
