"""Tells clients where to sign in: RFC 9728's metadata, and the challenge that points to it."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from aiohttp import web

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.access.config import OidcConfig
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, result_reply
from skillway.transport.network import Address

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MCP = "/mcp"
# No Host that fits can end the quoted text in a header, or add a user or a path to a URL.
_HOST = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:[0-9]{1,5})?")
# The characters that RFC 6749 allows in a scope.
_SCOPE = re.compile(r"[!#-\[\]-~]+")
_NO_ISSUER = Failure(
    Code.NOT_FOUND, Stage.ROUTE, "This gateway has no `oidc` in its config, so there is no sign-in."
)
_HEADERS = {
    # The metadata is public, and an MCP client in a browser reads it from another origin.
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "*",
    "Access-Control-Allow-Methods": "GET",
    # It may depend on the request's Host, and a reload may change it.
    "Cache-Control": "no-store",
}


class ProtectedResource:
    """The gateway as an OAuth client sees it, under the config in force."""

    def __init__(self, access: Access, public_url: str | None) -> None:
        self._access = access
        self._public_url = public_url

    def metadata(self, request: web.Request, path: str) -> dict[str, Any] | None:
        if not (oidc := self._access.config.oidc):
            return None
        document: dict[str, Any] = {
            "resource": self._url(request) + path,
            "resource_name": "skillway",
            "authorization_servers": [oidc.authorization_server or oidc.issuer],
            "bearer_methods_supported": ["header"],
        }
        if scopes := _required_scopes(oidc.scopes):
            document["scopes_supported"] = scopes
        if oidc.client_id:
            document["skillway_sign_in"] = _own_parameters(oidc)
        return document

    def challenge(self, request: web.Request) -> str:
        """The `WWW-Authenticate` of a 401."""
        if not (oidc := self._access.config.oidc):
            return "Bearer"
        # A client refuses metadata whose `resource` is not the URL that it asked for.
        path = _MCP if request.path == _MCP else ""
        parameters = {
            "error": "invalid_token" if request.headers.get("authorization") else "",
            "resource_metadata": f"{self._url(request)}{_WELL_KNOWN}{path}",
            "scope": " ".join(_required_scopes(oidc.scopes)),
        }
        return "Bearer " + ", ".join(f'{name}="{v}"' for name, v in parameters.items() if v)

    def _url(self, request: web.Request) -> str:
        """Without a public URL, only the client knows by which name it reaches the gateway."""
        if self._public_url:
            return self._public_url
        host = request.headers.get("host", "").lower()
        if not _HOST.fullmatch(host):
            own = request.get_extra_info("sockname")
            host = str(Address(*own[:2])) if own else "localhost"
        return f"{request.scheme}://{host}"


def _required_scopes(scopes: Iterable[str]) -> list[str]:
    """MCP leaves `offline_access` to each client, since the gateway itself never needs it."""
    return [scope for scope in _SCOPE.findall(" ".join(scopes)) if scope != "offline_access"]


def _own_parameters(oidc: OidcConfig) -> dict[str, str]:
    """What the console and `skillway login` ask the issuer for."""
    # Some issuers refuse a `resource` that they do not know. An audience that is a URL is known.
    is_url = oidc.audience.startswith(("https://", "http://"))
    parameters = {
        "client_id": oidc.client_id,
        "scope": " ".join(oidc.scopes),
        "resource": oidc.audience if is_url else None,
    }
    return {name: value for name, value in parameters.items() if value}


def sign_in_endpoints(resource: ProtectedResource) -> list[Endpoint]:
    async def describe(path: str, request: web.Request, requester: Requester) -> web.Response:
        document = resource.metadata(request, path)
        reply = json_reply(document) if document else result_reply(Result("", "", error=_NO_ISSUER))
        reply.headers.update(_HEADERS)
        return reply

    async def preflight(request: web.Request, requester: Requester) -> web.Response:
        return web.Response(status=204, headers=_HEADERS)

    return [
        Endpoint(method, _WELL_KNOWN + path, Rule.PUBLIC, handler)
        for path in ("", _MCP)
        for method, handler in (("GET", partial(describe, path)), ("OPTIONS", preflight))
    ]
