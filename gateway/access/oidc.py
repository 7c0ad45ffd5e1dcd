"""Checks OIDC bearer tokens against their issuer's published keys."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt

from skillway.contracts.errors import TRY_AGAIN, Code, Refusal, Stage
from skillway.gateway.access.config import OidcConfig, secure_url
from skillway.tasks import Outage

_ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
KEYS_FRESH_SECONDS = 300
_LEAST_SECONDS_BETWEEN_FETCHES = 5
_CLOCK_SKEW_SECONDS = 30
# What reading an answer raises if it is not JSON, or JSON of another shape.
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True, slots=True)
class Verified:
    """What a valid token says."""

    caller: str
    user: str
    roles: tuple[str, ...]
    claims: Mapping[str, Any]
    expires_at: float


class Oidc:
    """Verifies one issuer's tokens, and caches its keys."""

    def __init__(self, config: OidcConfig) -> None:
        self.config = config
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()
        self._outage = Outage(
            "Only tokens signed with a key already known are accepted.", "The issuer answers again."
        )

    async def verify(self, token: str) -> Verified:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            payload = jwt.decode(
                token,
                key.key,
                _ALGORITHMS,
                {"require": ["exp"]},
                audience=self.config.audience,
                issuer=self.config.issuer,
                leeway=_CLOCK_SKEW_SECONDS,
            )
            # The leeway is meant for a token issued "in the future", so check expiry without it.
            if float(payload["exp"]) <= time.time():
                raise jwt.ExpiredSignatureError("Signature has expired")
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            raise _refused(str(error)) from None
        return self._read(payload)

    def _read(self, payload: Mapping[str, Any]) -> Verified:
        user = _claim(payload, self.config.user_claim)
        caller = _claim(payload, self.config.caller_claim) or self.config.audience
        if not (user and all(isinstance(v, str) and v.isprintable() for v in (user, caller))):
            raise _refused(f"it names no user in the claim {self.config.user_claim!r}")
        roles = _claim(payload, self.config.roles_claim)
        listed = roles.split() if isinstance(roles, str) else roles
        names = tuple(r for r in listed if isinstance(r, str)) if isinstance(listed, list) else ()
        return Verified(f"oidc:{caller}", user, names, payload, float(payload["exp"]))

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys or not self._fetching.locked():
            async with self._fetching:
                known = key_id in self._keys
                fresh_for = KEYS_FRESH_SECONDS if known else _LEAST_SECONDS_BETWEEN_FETCHES
                if time.monotonic() - self._fetched_at > fresh_for:
                    await self._fetch()
        if key_id in self._keys:
            return self._keys[key_id]
        if self._outage.active:
            # The token may be valid, so do not tell the caller to get a new one.
            message = "The gateway cannot fetch the issuer's keys, so it cannot check this token."
            raise Refusal(
                Code.UNAVAILABLE, Stage.AUTHORIZE, message, advice=TRY_AGAIN, retryable=True
            )
        raise _refused("its issuer's keys do not include the one that signed it")

    async def _fetch(self) -> None:
        timeout = aiohttp.ClientTimeout(total=5)
        try:
            async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as session:

                async def get(url: str) -> Any:
                    async with session.get(secure_url(url)) as reply:
                        return await reply.json(content_type=None)

                url = self.config.jwks_url or (await get(discovery_url(self.config)))["jwks_uri"]
                keys = jwt.PyJWKSet.from_dict(await get(url)).keys
        except (aiohttp.ClientError, OSError, jwt.PyJWTError, *MALFORMED) as error:
            self._outage.report(f"Cannot fetch the keys of {self.config.issuer} ({error!r}).")
        else:
            self._keys = {key.key_id: key for key in keys}
            if len(keys) == 1:
                self._keys[None] = keys[0]
            self._outage.clear()
        self._fetched_at = time.monotonic()


def discovery_url(config: OidcConfig) -> str:
    return f"{config.issuer.rstrip('/')}/.well-known/openid-configuration"


def _claim(payload: Mapping[str, Any], name: str) -> Any:
    """A claim by its whole name, or by a path such as `realm_access.roles`."""
    if name in payload:
        return payload[name]
    first, _, rest = name.partition(".")
    inner = payload.get(first)
    return _claim(inner, rest) if rest and isinstance(inner, dict) else None


def _refused(reason: str) -> Refusal:
    message = f"The token is not accepted: {reason}. Get a new one."
    return Refusal(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message)
