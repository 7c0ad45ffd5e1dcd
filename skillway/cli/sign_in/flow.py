"""The authorization code flow with PKCE, from a gateway's metadata to a user's tokens."""

import base64
import hashlib
import secrets
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlencode

import msgspec

from skillway.cli.api import Api, ApiError
from skillway.cli.sign_in.issuer import Issuer, IssuerRefusal
from skillway.cli.sign_in.redirect import await_redirect
from skillway.cli.sign_in.saved import Login, canonical_url
from skillway.contracts.errors import Code, SkillwayError

_WAIT_SECONDS = 600


class _Client(msgspec.Struct, omit_defaults=True):
    client_id: str
    scope: str | None = None
    resource: str | None = None


class _Metadata(msgspec.Struct):
    resource: str
    authorization_servers: Annotated[list[str], msgspec.Meta(min_length=1)]
    skillway_sign_in: _Client | None = None


def sign_in(gateway: str, port: int, show: Callable[[str], None]) -> Login:
    """`show` gets the URL that the user must open, and must not wait for the browser."""
    issuer_url, parameters = _where_to_sign_in(gateway)
    issuer = Issuer.discover(issuer_url)
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    with await_redirect(port) as redirect:
        query = parameters | {
            "response_type": "code",
            "redirect_uri": redirect.uri,
            "state": redirect.state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        endpoint = issuer.authorization_endpoint
        show(f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}")
        answer = redirect.wait(_WAIT_SECONDS)
    # RFC 9207: a code from one issuer must never be sent to another.
    if answer.get("iss", issuer.url) != issuer.url:
        raise SkillwayError(f"The answer came from {answer['iss']}, and not from {issuer.url}.")
    if "error" in answer or "code" not in answer:
        raise IssuerRefusal({"error": "it sent no code"} | answer)
    grant = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "code_verifier": verifier,
        "redirect_uri": redirect.uri,
    }
    return Login(gateway, issuer, parameters, issuer.tokens(parameters | grant))


def _where_to_sign_in(gateway: str) -> tuple[str, dict[str, str]]:
    try:
        found = Api(gateway, token="").get("/.well-known/oauth-protected-resource")
        metadata = msgspec.convert(found, _Metadata)
    except ApiError as refusal:
        if refusal.code != Code.NOT_FOUND:
            raise
        raise SkillwayError(
            f"{gateway} has no sign-in, since its config has no `oidc`. If it asks for a key, set "
            "SKILLWAY_API_KEY."
        ) from None
    except msgspec.ValidationError:
        raise SkillwayError(f"{gateway} does not answer as a gateway does.") from None
    # RFC 9728: metadata that describes another resource must not be used.
    if canonical_url(metadata.resource) != gateway:
        raise SkillwayError(
            f"{gateway} says that its address is {metadata.resource}. Give that as --url, or ask "
            "its operators to correct --public-url."
        )
    if not metadata.skillway_sign_in:
        raise SkillwayError(
            f"{gateway} names no client to sign in with. Ask its operators to set `oidc.client_id`."
        )
    return metadata.authorization_servers[0], msgspec.to_builtins(metadata.skillway_sign_in)
