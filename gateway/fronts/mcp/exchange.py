"""One HTTP request and its reply, which is plain JSON unless something must be sent before it."""

import math
from collections.abc import Mapping
from typing import Any

import anyio
from aiohttp import web
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext

from skillway.contracts import json_text
from skillway.contracts.job import Progress
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.http.endpoint import json_reply

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
}


class Exchange:
    """The SDK's `DispatchContext`. Handlers get it as their context's `request`."""

    transport = TransportContext(kind="streamable-http", can_send_request=False)
    can_send_request = False

    def __init__(
        self,
        http: web.Request,
        requester: Requester,
        searching: bool,
        request_id: str | int | None = None,
    ) -> None:
        self.http = http
        self.requester = requester
        self.searching = searching
        self.request_id = request_id
        # Fields that are merged into the result after the SDK's check, which rejects raw JSON text.
        self.verbatim: dict[str, Any] = {}
        self.progress_token: str | int | None = None
        self._progress = -math.inf
        self._stream: web.StreamResponse | None = None

    @property
    def message_metadata(self) -> ServerMessageMetadata:
        return ServerMessageMetadata(request_context=self)

    @property
    def cancel_requested(self) -> anyio.Event:
        """Never set: a cancelled request's handler is interrupted instead."""
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: Any = None
    ) -> dict[str, Any]:
        # The answer may reach another gateway, so nothing can wait for it here.
        raise NoBackChannelError(method)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """MCP requires the amount to rise with each notification, even if the skill's does not."""
        self._progress = max(progress, math.nextafter(self._progress, math.inf))
        optional = {"total": total, "message": message}
        params = {"progressToken": self.progress_token, "progress": self._progress}
        await self.notify(
            "notifications/progress", params | {k: v for k, v in optional.items() if v}
        )

    async def report(self, progress: Progress) -> None:
        done = max(self._progress, 0) + 1 if progress.done is None else progress.done
        await self.progress(done, progress.total, progress.message)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: Any = None) -> None:
        await self.send({"method": method, "params": params or {}})

    async def send(self, message: Mapping[str, Any]) -> None:
        # A skill's own JSON may hold line breaks between its values, which would end the event.
        data = json_text.encode({"jsonrpc": "2.0", **message}).translate(None, b"\r\n")
        await self._write(b"event: message\ndata: " + data + b"\n\n")

    async def keep_alive(self) -> web.StreamResponse:
        return await self._write(b": \n\n")

    async def reply(self, outcome: Mapping[str, Any], status: int = 200) -> web.StreamResponse:
        message = {"id": self.request_id, **outcome}
        if self.verbatim and "result" in message:
            message["result"] = {**outcome["result"], **self.verbatim}
        if self._stream is None:
            return json_reply({"jsonrpc": "2.0", **message}, status)
        await self.send(message)
        return self._stream

    async def _write(self, frame: bytes) -> web.StreamResponse:
        if self._stream is None:
            self._stream = web.StreamResponse(headers=_STREAM_HEADERS)
        try:
            await self._stream.prepare(self.http)
            await self._stream.write(frame)
        except ConnectionError:
            pass  # The client has left, and aiohttp is about to cancel this handler.
        return self._stream


Context = ServerRequestContext[Any, Exchange]


def exchange_of(context: Context) -> Exchange:
    assert context.request is not None
    return context.request
