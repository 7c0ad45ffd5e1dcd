"""MCP's two transports over HTTP, with the error statuses that the SDK hides or mishandles."""

import logging
import math
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import CONNECTION_CLOSED

from skillway.contracts.limits import MESSAGE_BYTES, Limits
from skillway.skill_services.adapters.environment import SECRET_NAME
from skillway.skill_services.adapters.mcp.bearer import Bearer
from skillway.skill_services.adapters.mcp.pacing import retry_after

_ENDPOINT_SECONDS = 10


class StatusError(httpx2.RequestError):
    """An HTTP error status, which the SDK keeps as an error's cause. It never quotes the URL."""

    def __init__(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        self.retry_after = retry_after(response.headers, time.time())
        super().__init__(f"it answered {self.status}", request=response.request)


class _FailedPost(OAuthError):
    """A failed POST. The SDK keeps its stream open only after an `OAuthError`, hence the base."""


class NotSse(Exception):
    """The URL does not speak the older SSE transport."""


@dataclass(frozen=True)
class HttpServer:
    """An MCP server at a URL, with the operator's headers."""

    url: str
    headers: dict[str, str]
    tls: ssl.SSLContext

    @asynccontextmanager
    async def streams(
        self, sse: bool, on_end: Callable[[], None], bearer: Bearer | None
    ) -> AsyncIterator[Any]:
        url, headers = (_without_credentials(self.url), {}) if bearer else (self.url, self.headers)
        # At INFO, httpx2 logs every request's whole URL, which may hold a key.
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        http = (_SseClient if sse else _Client)(
            on_end,
            headers=headers,
            auth=bearer,
            verify=self.tls,
            # No read timeout is needed, since each call has its own deadline.
            timeout=httpx2.Timeout(None, connect=5),
            limits=httpx2.Limits(max_connections=Limits().calls_in_flight),
        )
        async with (_sse if sse else _streamable)(url, http) as streams:
            yield streams


@contextmanager
def uniform_errors() -> Iterator[None]:
    """Makes a request that failed over SSE raise the same error as over Streamable HTTP."""
    try:
        yield
    except _FailedPost as error:
        raise ConnectionClosedError(CONNECTION_CLOSED, "HTTP request failed") from error.__cause__


class _Client(httpx2.AsyncClient):
    """Raises `StatusError` when the server asks for a pause."""

    def __init__(self, on_end: Callable[[], None], **options: Any) -> None:
        super().__init__(**options)
        self._on_end = on_end
        self._unfinished_handshake: StatusError | None = None

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._unfinished_handshake and request.method == "POST":
            self._on_end()
            raise self._unfinished_handshake
        response = await super().send(request, **options)
        if not self._is_refusal(response):
            return response
        await response.aclose()
        error = StatusError(response)
        if request.extensions.get("mcp.message_kind") == "initialized":
            # The SDK drops this error, and the server would then refuse every call of the session.
            self._unfinished_handshake = error
        raise error

    def _is_refusal(self, response: httpx2.Response) -> bool:
        status, has_pause = response.status_code, "retry-after" in response.headers
        return response.request.method == "POST" and (
            status == 429 or (status == 503 and has_pause)
        )


class _SseClient(_Client):
    """Fails one request at a time. After any other error, the SDK would send nothing more."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            return await super().send(request, **options | {"stream": False})
        except httpx2.RequestError as error:
            raise _FailedPost(type(error).__name__) from error

    def _is_refusal(self, response: httpx2.Response) -> bool:
        if response.request.method != "POST":
            return response.status_code in (401, 403, 429)
        return not response.is_success and response.status_code not in (307, 308)


@asynccontextmanager
async def _streamable(url: str, http: httpx2.AsyncClient) -> AsyncIterator[Any]:
    async with (
        http,
        streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _sse(url: str, http: httpx2.AsyncClient) -> AsyncIterator[Any]:
    def given(*_: Any, **__: Any) -> httpx2.AsyncClient:
        return http

    connecting = sse_client(url, httpx_client_factory=given, max_sse_event_size=MESSAGE_BYTES)
    opened = False
    try:
        # A Streamable HTTP server may open a stream too, but never names an endpoint in it.
        with anyio.fail_after(_ENDPOINT_SECONDS) as opening:
            async with connecting as streams:
                opened, opening.deadline = True, math.inf
                yield streams
    except Exception as error:
        if opened or isinstance(error, httpx2.RequestError):
            raise
        # The SDK's own message would quote the URL.
        raise NotSse("it opens no SSE stream that names an endpoint") from None


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    pairs = (p for p in parts.query.split("&") if not SECRET_NAME.search(p.partition("=")[0]))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(pairs)).geturl()
