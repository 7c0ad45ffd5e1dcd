"""Sends a request to the API, and turns its reply into data, an answer or a fault."""

import asyncio
import base64
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from skillway.authoring.token_mask import TokenMask
from skillway.contracts import json_text
from skillway.contracts.contract import Effect, EffectName
from skillway.contracts.errors import Code, Refusal, SkillError, Stage
from skillway.contracts.limits import MIB
from skillway.skill_services.adapters.openapi.credentials import Credentials
from skillway.skill_services.adapters.openapi.media_types import is_json
from skillway.skill_services.adapters.openapi.request import Request

_MOST_BYTES = 16 * MIB
_ERROR_CHARACTERS = 2000
_CONNECT_SECONDS = 5
_PROBE_SECONDS = 2


class ApiFault(Exception):
    """The API failed, which counts against this instance and version."""


@dataclass(frozen=True)
class _Reply:
    status: int
    media_type: str
    location: str
    content: bytes
    # None if the content is not text.
    text: str | None


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        # A cookie that one caller's request earned must not travel with another's.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
    )


class Api:
    """One server of the API."""

    def __init__(self, session: aiohttp.ClientSession, base: URL, credentials: Credentials) -> None:
        self._session = session
        self._base = base
        self._credentials = credentials
        self._probing = asyncio.Lock()
        self._probed_at = float("-inf")
        self._reachable = False

    async def ready(self) -> bool:
        """Whether the port accepts connections. No request is safe to send to an unknown API."""
        async with self._probing:
            if time.monotonic() - self._probed_at > _PROBE_SECONDS:
                try:
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        _, writer = await asyncio.open_connection(self._base.host, self._base.port)
                    writer.close()
                    self._reachable = True
                except OSError:
                    self._reachable = False
                self._probed_at = time.monotonic()
        return self._reachable

    async def send(self, request: Request, effect: EffectName, mask: TokenMask) -> Any:
        is_write = effect == Effect.WRITE
        try:
            reply = await self._exchange(request, is_write, mask)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            message = "The API cannot be reached, so the call was not sent."
            raise Refusal(Code.UNAVAILABLE, Stage.EXECUTE, message, retryable=True) from None
        except (aiohttp.ClientError, OSError):
            raise _lost() from None
        if reply.status < 300:
            return _data_of(reply)
        if reply.status == 303:
            return {"see_other": reply.location}
        # A 302 may lead to the result of a POST, or to a page on which to sign in first.
        if reply.status in (502, 504) or (reply.status == 302 and is_write):
            raise _lost()
        reason = "redirects are not followed" if reply.status < 400 else (reply.text or "").strip()
        message = f"The API answered {reply.status}: {reason[:_ERROR_CHARACTERS] or 'no reason'}"
        if reply.status >= 500:
            raise ApiFault(message)
        raise SkillError(message, {"status": reply.status})

    async def _exchange(self, request: Request, is_write: bool, mask: TokenMask) -> _Reply:
        headers = dict(request.headers)
        TraceContextTextMapPropagator().inject(headers)
        url = URL(str(self._base).rstrip("/") + request.target, encoded=True)
        # Following a redirect would send the credentials and the call to an unchecked address.
        async with self._session.request(
            request.method, url, headers=headers, data=request.body, allow_redirects=False
        ) as response:
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > _MOST_BYTES:
                    if response.ok and is_write:
                        raise _lost()
                    raise SkillError(
                        f"The API answered {response.status}, but with more than the limit of "
                        f"{_MOST_BYTES:,} bytes. Ask for less."
                    )
        try:
            text = self._scrubbed(content.decode(response.charset or "utf-8-sig"), mask)
        except (UnicodeDecodeError, LookupError):
            text = None
        if text is None or "\0" in text:
            # These bytes may be returned in base64. Latin-1 maps each to one character and back.
            content[:] = self._scrubbed(content.decode("latin-1"), mask).encode("latin-1")
        location = self._scrubbed(response.headers.get("Location", ""), mask)
        return _Reply(response.status, response.content_type, location, bytes(content), text)

    def _scrubbed(self, text: str, mask: TokenMask) -> str:
        return self._credentials.scrubbed(mask.text(text))


def _data_of(reply: _Reply) -> Any:
    if not reply.content:
        return None
    if is_json(reply.media_type):
        try:
            return json_text.loads(reply.text or "")
        except msgspec.DecodeError:
            raise ApiFault(f"The API answered {reply.status} with broken JSON.") from None
    if reply.text is not None and "\0" not in reply.text:
        return reply.text
    return {"media_type": reply.media_type, "base64": base64.b64encode(reply.content).decode()}


def _lost() -> Refusal:
    message = "The API was lost during the call, which may or may not have run."
    return Refusal(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)
