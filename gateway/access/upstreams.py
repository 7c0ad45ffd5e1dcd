"""Exchanges a user's token for one that is valid at a skill's upstream (RFC 8693).

No token is logged or stored. Of the issuer's answer, only the error code is ever quoted.
"""

import asyncio
import hashlib
import re
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

import aiohttp
from cachetools import TLRUCache

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.contracts.limits import KIB, MIB
from skillway.gateway.access.config import Config, UpstreamConfig, secure_url
from skillway.gateway.access.identity import Identity, Patterns, Token
from skillway.gateway.access.oidc import MALFORMED, discovery_url
from skillway.tasks import Outage, Tasks

_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
_TIMEOUT_SECONDS = 5
_MOST_AT_ONCE = 64
_CACHE_BYTES = 32 * MIB
# A token is replaced this long before it expires, or half way through a shorter life.
_MARGIN_SECONDS = 60
_UNSTATED_LIFE_SECONDS = 60
_BEARER = re.compile(r"[\w.~+/-]{1,32768}=*", re.ASCII)
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
# These errors mean that the gateway's own client is misconfigured, which no user can fix.
_MISCONFIGURED = ("invalid_client", "unauthorized_client", "unsupported_grant_type")


@dataclass(frozen=True, slots=True)
class _Upstream:
    name: str
    skills: Patterns
    config: UpstreamConfig
    secret: str = field(repr=False)


class Upstreams:
    """The `upstreams` of one config, with the tokens that were exchanged for them."""

    def __init__(self, config: Config, secrets: Mapping[str, str]) -> None:
        self._oidc = config.oidc
        self._all = [
            _Upstream(name, Patterns(upstream.skills), upstream, secrets.get(name, ""))
            for name, upstream in config.upstreams.items()
        ]
        self._discovered_token_url: str | None = None
        self._tokens: TLRUCache[tuple[str, bytes], Token] = TLRUCache(
            _CACHE_BYTES, _fresh_until, time.time, lambda token: KIB + len(token.text)
        )
        self._under_way: dict[tuple[str, bytes], asyncio.Task[Token]] = {}
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._outage = Outage("Calls that need a new token are refused.", "Exchanges work again.")

    def covers(self, skill: str) -> bool:
        return self._of(skill) is not None

    async def token_for(self, identity: Identity, skill: str, tasks: Tasks) -> Token | None:
        """None for a skill under no upstream. Calls that need the same token share an exchange."""
        if (upstream := self._of(skill)) is None:
            return None
        own = live_token(identity, skill)
        key = upstream.name, hashlib.sha256(own.text.encode()).digest()
        if known := self._tokens.get(key):
            return known
        if (task := self._under_way.get(key)) is None:
            task = self._under_way[key] = tasks.start(self._exchange(upstream, own))
            task.add_done_callback(lambda _: self._under_way.pop(key))
        await asyncio.wait([task])
        self._tokens[key] = token = task.result()
        return token

    def _of(self, skill: str) -> _Upstream | None:
        return next((each for each in self._all if skill in each.skills), None)

    async def _exchange(self, upstream: _Upstream, own: Token) -> Token:
        asked_at = time.time()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._slots:
                status, answer = await self._ask(upstream, own)
            if status != 200:
                raise self._refused(upstream, status, answer.get("error"))
            text = answer["access_token"]
            if not _BEARER.fullmatch(text) or text == own.text:
                raise self._down(upstream, "the issuer gave no new bearer token")
            life = float(answer.get("expires_in") or _UNSTATED_LIFE_SECONDS)
        except (aiohttp.ClientError, OSError, *MALFORMED) as error:
            # The error's own text may quote the answer.
            raise self._down(upstream, type(error).__name__) from None
        self._outage.clear(upstream.name)
        return Token(text, asked_at + life)

    async def _ask(self, upstream: _Upstream, own: Token) -> tuple[int, Any]:
        config = upstream.config
        client = b64encode(f"{quote_plus(config.client_id)}:{quote_plus(upstream.secret)}".encode())
        async with aiohttp.ClientSession() as session:
            url = config.token_url or await self._token_url(session)
            form, headers = _form(config, own), {"Authorization": f"Basic {client.decode()}"}
            async with session.post(
                url, data=form, headers=headers, allow_redirects=False
            ) as reply:
                readable = reply.status in (200, 400, 401, 403)
                return reply.status, await reply.json(content_type=None) if readable else {}

    async def _token_url(self, session: aiohttp.ClientSession) -> str:
        if self._discovered_token_url is None:
            assert self._oidc
            async with session.get(discovery_url(self._oidc), raise_for_status=True) as reply:
                document = await reply.json(content_type=None)
            self._discovered_token_url = secure_url(document["token_endpoint"])
        return self._discovered_token_url

    def _refused(self, upstream: _Upstream, status: int, error: object) -> Refusal:
        code = error if isinstance(error, str) and _ERROR_CODE.fullmatch(error) else None
        if code is None or code in _MISCONFIGURED or code == "temporarily_unavailable":
            return self._down(upstream, code or f"HTTP {status}")
        message = (
            f"The issuer gives this user no token for {upstream.name} ({code}). Sign in again, or "
            "ask for access to it."
        )
        return Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, message)

    def _down(self, upstream: _Upstream, cause: str) -> Refusal:
        self._outage.report(
            f"Cannot get tokens for upstreams.{upstream.name} ({cause}).", upstream.name
        )
        message = f"The gateway cannot get a token for {upstream.name} from the issuer ({cause})."
        return Refusal(Code.UNAVAILABLE, Stage.AUTHORIZE, message, advice=TRY_AGAIN, retryable=True)


def live_token(identity: Identity, skill: str) -> Token:
    if identity.token is None:
        message = (
            f"{skill} acts as its user, so it needs that user's own token. Sign in, and send it."
        )
        raise Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, message)
    if identity.token.expires_at <= time.time():
        message = f"{skill} acts as its user, whose token has expired. Get a new one."
        raise Refusal(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message)
    return identity.token


def _form(config: UpstreamConfig, own: Token) -> dict[str, str]:
    if config.grant == "on_behalf_of":
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "requested_token_use": "on_behalf_of",
            "assertion": own.text,
        }
    else:
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": own.text,
            "subject_token_type": _ACCESS_TOKEN,
            "requested_token_type": _ACCESS_TOKEN,
        }
    optional = {"audience": config.audience, "scope": config.scope}
    return form | {name: value for name, value in optional.items() if value}


def _fresh_until(_: object, token: Token, now: float) -> float:
    return token.expires_at - min(_MARGIN_SECONDS, (token.expires_at - now) / 2)
