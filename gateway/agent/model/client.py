"""HTTP requests to the model server. The `openai` library takes eight times the CPU for each."""

import asyncio
import contextlib
import json
import os
import re
from base64 import b64encode
from collections.abc import AsyncGenerator
from itertools import count
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from skillway.contracts import json_text
from skillway.gateway.agent.model.event_stream import EventStream
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.retries import backoff, wait_after
from skillway.gateway.agent.settings import ChatSettings

_CONNECT_SECONDS = 5
# vLLM and llama-server close a connection that has been idle for this long.
_IDLE_SECONDS = 5
_END_SECONDS = 0.25
_URL = re.compile(r"\w+://\S+")
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

# No reply came, or only part of one.
TRANSPORT_ERRORS = (aiohttp.ClientError, OSError)


class StatusError(Exception):
    """The server answered with an error's status. `reason` is its error object, or its text."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(status)
        self.status = status
        self.reason: object = body.decode(errors="replace").strip()
        with contextlib.suppress(ValueError, RecursionError):
            document = json.loads(body)
            self.reason = document.get("error", document) if type(document) is dict else document


def cause_of(error: Exception) -> str:
    """For the log. aiohttp's own texts quote the address and the headers, which hold keys."""
    text = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
    return f"{type(error).__name__}: {_URL.sub('its address', text)}"


class ModelClient:
    """Raises `StatusError`, one of `TRANSPORT_ERRORS`, or `ValueError` for a reply that is no JSON.

    Replies are read with `json`: models write halves of surrogate pairs, which msgspec refuses.
    """

    def __init__(self, options: ModelOptions, api_key: str | None, settings: ChatSettings) -> None:
        self._query = options.query
        self._headers = _headers(options, api_key)
        self._proxy = _proxy(URL(options.url))
        self._settings = settings
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def ask(
        self, url: str, body: Any = None, *, retry: bool = True, seconds: float | None = None
    ) -> Any:
        """A POST, or without a body a GET. The server may stay silent for `seconds`."""
        _, content = await self._send(url, body, retry=retry, seconds=seconds)
        return json.loads(content)

    async def events(self, url: str, body: Any) -> AsyncGenerator[Any]:
        """Once the stream has begun, nothing is retried."""
        response, _ = await self._send(url, body, streamed=True)
        stream = EventStream()
        async with response:
            while piece := await response.content.readany():
                for data in stream.add(piece):
                    if data.startswith(b"[DONE]"):
                        await _await_end(response)
                        return
                    yield json.loads(data.decode())

    async def _send(
        self,
        url: str,
        body: Any,
        *,
        streamed: bool = False,
        retry: bool = True,
        seconds: float | None = None,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """The response and its content. The content of a stream is left to be read."""
        data = None if body is None else json_text.encode(body)
        for retries in count():
            last = not retry or retries >= self._settings.model_retries
            try:
                response = await self._begin(url, data, seconds or self._settings.model_timeout)
                succeeded = 200 <= response.status < 300
                content = b"" if streamed and succeeded else await response.read()
            except TRANSPORT_ERRORS:
                if last:
                    raise
                await asyncio.sleep(backoff(retries))
                continue
            if succeeded:
                break
            if last or (wait := wait_after(response.status, response.headers, retries)) is None:
                raise StatusError(response.status, content)
            await asyncio.sleep(wait)
        return response, content

    async def _begin(self, url: str, data: bytes | None, seconds: float) -> aiohttp.ClientResponse:
        # A session needs a running loop.
        self._session = self._session or aiohttp.ClientSession(
            # Chat has its own limit on the answers under way.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        # `sock_read` starts only once the request is written, and a server may never read it.
        async with asyncio.timeout(seconds):
            return await self._session.request(
                "GET" if data is None else "POST",
                URL(url).with_user(None),
                params=self._query,
                data=data,
                proxy=self._proxy,
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=seconds),
            )


async def _await_end(response: aiohttp.ClientResponse) -> None:
    """The connection can be used again only if the body has ended, which it is about to."""
    if not response.content.is_eof():
        with contextlib.suppress(*TRANSPORT_ERRORS):
            async with asyncio.timeout(_END_SECONDS):
                await response.content.wait_eof()


def _headers(options: ModelOptions, api_key: str | None) -> dict[str, str]:
    headers = {
        "Accept": "application/json",
        "Content-Type": "application/json",
        "User-Agent": "skillway",
        "Authorization": f"Bearer {api_key or 'none'}",
    }
    if api_key and options.is_azure:
        headers["api-key"] = api_key
    if (url := URL(options.url)).user or url.password:
        login = f"{url.user or ''}:{url.password or ''}"
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    return headers | {name: os.environ[key] for name, key in _ACCOUNT.items() if os.getenv(key)}


def _proxy(url: URL) -> str | None:
    """Looked up once: aiohttp's `trust_env` would do it on a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(map(proxy_bypass, (url.host or "", f"{url.host}:{url.port}"))):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
