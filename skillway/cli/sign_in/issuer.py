"""Requests to an OpenID server, as a public client."""

import http.client
import ipaddress
import json
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from skillway.contracts.errors import SkillwayError

_TIMEOUT_SECONDS = 20
_MOST_BYTES = 1024 * 1024
_RENEW_EARLY_SECONDS = 30
# For an issuer that does not say how long its token lasts.
_ASSUMED_LIFETIME_SECONDS = 3600


class IssuerRefusal(SkillwayError):
    """The issuer answered with an OAuth error, so asking again would not help."""

    def __init__(self, answer: Mapping[str, Any]) -> None:
        description = answer.get("error_description")
        self.reason = f"{answer['error']}: {description}" if description else str(answer["error"])
        super().__init__(f"The issuer refused the sign-in ({self.reason}).")


@dataclass(frozen=True, slots=True)
class Tokens:
    access_token: str = field(repr=False)
    refresh_token: str | None = field(repr=False)
    renew_at: float
    expires_at: float


@dataclass(frozen=True, slots=True)
class Issuer:
    url: str
    authorization_endpoint: str
    token_endpoint: str
    revocation_endpoint: str | None

    @classmethod
    def discover(cls, url: str) -> Self:
        found = _request(f"{url.rstrip('/')}/.well-known/openid-configuration")
        if found.get("issuer") != url:
            raise SkillwayError(
                f"The gateway names the issuer {url}, which calls itself {found.get('issuer')}. "
                "Ask the gateway's operators to correct `oidc` in its config."
            )
        revocation = found.get("revocation_endpoint")
        return cls(
            url,
            _secure(found.get("authorization_endpoint")),
            _secure(found.get("token_endpoint")),
            _secure(revocation) if revocation else None,
        )

    def tokens(self, form: Mapping[str, str]) -> Tokens:
        asked_at, answer = time.time(), _request(self.token_endpoint, form)
        token, refresh_token = answer.get("access_token"), answer.get("refresh_token")
        if not (token and isinstance(token, str) and token.isascii() and token.isprintable()):
            raise SkillwayError(f"{self.token_endpoint} answered without an access token.")
        try:
            lifetime = float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):
            lifetime = _ASSUMED_LIFETIME_SECONDS
        expires_at = asked_at + lifetime
        # An issuer that sends no new refresh token leaves the old one in force.
        kept = refresh_token if isinstance(refresh_token, str) else form.get("refresh_token")
        return Tokens(token, kept, expires_at - _RENEW_EARLY_SECONDS, expires_at)

    def revoke(self, client_id: str, refresh_token: str) -> None:
        if self.revocation_endpoint:
            form = {"token": refresh_token, "token_type_hint": "refresh_token"}
            _request(self.revocation_endpoint, form | {"client_id": client_id})


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect could lead to plain HTTP, or to another host."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _request(url: str, form: Mapping[str, str] | None = None) -> dict[str, Any]:
    is_local = _is_loopback(urlsplit(_secure(url)).hostname)
    proxies = urllib.request.ProxyHandler({} if is_local else None)
    body = None if form is None else urlencode(form).encode()
    headers = {"Accept": "application/json", "User-Agent": "skillway"}
    try:
        try:
            request = urllib.request.Request(url, body, headers)
            opener = urllib.request.build_opener(proxies, _NoRedirects)
            reply = opener.open(request, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            status, text = reply.status, reply.read(_MOST_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise SkillwayError(f"Cannot reach the issuer at {url} ({cause}). Try again.") from None
    try:
        answer = json.loads(text or b"{}")
    except (ValueError, RecursionError):
        answer = None
    if isinstance(answer, dict) and status == 200:
        return answer
    if isinstance(answer, dict) and form and status in (400, 401) and "error" in answer:
        raise IssuerRefusal(answer)
    raise SkillwayError(f"{url} answered {status}, and not as an OpenID server does.")


def _secure(url: object) -> str:
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
    except ValueError:
        parts = urlsplit("")
    if parts.scheme != "https" and not (parts.scheme == "http" and _is_loopback(parts.hostname)):
        raise SkillwayError(f"Cannot sign in at {url!r}: an issuer's URLs must use https.")
    return str(url)


def _is_loopback(host: str | None) -> bool:
    # transport.network has the same test, but importing it would load gRPC into every command.
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
