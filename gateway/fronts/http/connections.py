"""Closes connections that stall, and evicts others when file descriptors run short."""

import asyncio
from typing import Any

from aiohttp import EMPTY_PAYLOAD, StreamReader, web
from aiohttp.http_exceptions import LineTooLong

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import HEADER_BYTES, KIB, STALL_SECONDS
from skillway.contracts.result import Result
from skillway.gateway.capacity.files import most_connections
from skillway.gateway.fronts.http.endpoint import result_reply
from skillway.tasks import Outage

HEADERS_TOO_LARGE = Failure(
    Code.TOO_LARGE, Stage.PARSE, f"A request's headers may be {HEADER_BYTES // KIB} KiB in all."
)
# Headers that are somewhat too large still get a reply that says so.
_MOST_BUFFERED_BYTES = 2 * HEADER_BYTES


class Connections:
    """The open connections by state, from which the stalled and the evicted are chosen."""

    def __init__(self) -> None:
        # Each dict is ordered oldest first.
        self.awaiting_headers: dict[Connection, float] = {}
        self.idle: dict[Connection, None] = {}
        self.blocked: dict[Connection, float] = {}
        self.open: set[Connection] = set()
        self._crowded = Outage(
            "Idle ones are closed early.", "There is room for connections again."
        )

    def make_room(self) -> None:
        if len(self.open) > (most := most_connections(0.5)):
            self._crowded.report(f"Clients hold {most:,} connections, which is the limit.")
            # The new connection is the last of those awaiting headers, so it is evicted only if all
            # others are busy.
            silent = self.awaiting_headers
            next(iter(silent if len(silent) > most / 8 or not self.idle else self.idle)).abort()

    async def sweep(self) -> None:
        """Call every second."""
        long_ago = asyncio.get_running_loop().time() - STALL_SECONDS
        for stalled in (self.awaiting_headers, self.blocked):
            for connection in [each for each, since in stalled.items() if since < long_ago]:
                connection.abort()
        if len(self.open) < most_connections(0.5) / 2:
            self._crowded.clear()


class Connection(web.RequestHandler):
    """aiohttp's handler of one connection, which also reports its state to `Connections`.

    An idle connection has no timeout, since a load balancer may be about to use it.
    """

    __slots__ = ("_all", "_header_bytes", "_last_body", "_socket")

    def __init__(self, connections: Connections, server: web.Server, **options: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._all = connections
        self._last_body: StreamReader = EMPTY_PAYLOAD
        self._header_bytes = 0
        self._socket: asyncio.Transport | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._socket = transport
        self._all.open.add(self)
        self._all.awaiting_headers[self] = asyncio.get_running_loop().time()
        self._all.make_room()

    def data_received(self, data: bytes) -> None:
        # The body of a refused request may still be arriving.
        if data and self in self._all.idle and self._last_body.is_eof():
            del self._all.idle[self]
            self._all.awaiting_headers[self] = asyncio.get_running_loop().time()
        super().data_received(data)
        if self._messages:
            self._stop_waiting()
        elif self in self._all.awaiting_headers:
            # aiohttp limits each header, but not their sum.
            self._header_bytes += len(data)
            if self._header_bytes > _MOST_BUFFERED_BYTES:
                self.abort()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if not isinstance(exc, LineTooLong):
            return super().handle_error(request, status, exc, message)
        # aiohttp's own reply would repeat the start of the header, which may be a key.
        reply = result_reply(Result("", "", error=HEADERS_TOO_LARGE))
        reply.force_close()
        return reply

    def log_access(self, request: web.BaseRequest, *_: Any) -> None:
        """aiohttp calls this once a reply is written."""
        self._last_body = request.content
        if self in self._all.open and not self._messages:
            self._all.idle[self] = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._all.blocked[self] = asyncio.get_running_loop().time()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._all.blocked.pop(self, None)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def abort(self) -> None:
        self._forget()
        if self._socket:
            self._socket.abort()

    def _stop_waiting(self) -> None:
        self._header_bytes = 0
        self._all.awaiting_headers.pop(self, None)
        self._all.idle.pop(self, None)

    def _forget(self) -> None:
        self._all.open.discard(self)
        self._stop_waiting()
        self._all.blocked.pop(self, None)
