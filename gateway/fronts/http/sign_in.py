"""Tells clients where to sign in: RFC 9728's metadata, and the challenge that points to it."""

import re
from collections.abc import Iterable
from typing import NotRequired, Required, TypedDict

from aiohttp import web

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.access.config import OidcConfig
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, raw_endpoint, result_reply
from skillway.gateway.fronts.http.openapi.spec import (
    Reply,
    Tag,
)
from skillway.transport.network import Address

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MCP = "/mcp"
# A Host that matches cannot break out of a quoted header value, or add a user or path to a URL.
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
    # The metadata may depend on the request's Host, and a reload of the config may change it.
    "Cache-Control": "no-store",
}


class _SignIn(TypedDict, total=False):
    """What the console and `skillway login` ask the issuer for. It needs `oidc.client_id`."""

    client_id: Required[str]
    scope: str
    resource: str


class ResourceMetadata(TypedDict):
    """Where to sign in, in the form of RFC 9728."""

    resource: str
    resource_name: str
    authorization_servers: list[str]
    bearer_methods_supported: list[str]
    scopes_supported: NotRequired[list[str]]
    skillway_sign_in: NotRequired[_SignIn]


class ProtectedResource:
    """The gateway as an OAuth client sees it, under the config in force."""

    def __init__(self, access: Access, public_url: str | None) -> None:
        self._access = access
        self._public_url = public_url

    def metadata(self, request: web.Request, path: str) -> ResourceMetadata | None:
        if not (oidc := self._access.config.oidc):
            return None
        document: ResourceMetadata = {
            "resource": self._url(request) + path,
            "resource_name": "skillway",
            "authorization_servers": [oidc.authorization_server or oidc.issuer],
            "bearer_methods_supported": ["header"],
        }
        if scopes := _required_scopes(oidc.scopes):
            document["scopes_supported"] = scopes
        if oidc.client_id:
            document["skillway_sign_in"] = _own_parameters(oidc, oidc.client_id)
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


def _own_parameters(oidc: OidcConfig, client_id: str) -> _SignIn:
    parameters: _SignIn = {"client_id": client_id}
    if scope := " ".join(oidc.scopes):
        parameters["scope"] = scope
    # Some issuers refuse a `resource` that they do not know. An audience that is a URL is known.
    if oidc.audience.startswith(("https://", "http://")):
        parameters["resource"] = oidc.audience
    return parameters


def sign_in_endpoints(resource: ProtectedResource) -> list[Endpoint]:
    return [
        *_metadata_endpoints(resource, "", "ResourceMetadata"),
        *_metadata_endpoints(resource, _MCP, "McpResourceMetadata"),
    ]


def _metadata_endpoints(resource: ProtectedResource, path: str, name: str) -> list[Endpoint]:
    where = _WELL_KNOWN + path
    found, allowed = {200: Reply("Done.", ResourceMetadata)}, {204: Reply("Any origin may.")}

    @raw_endpoint(f"GET {where}", Rule.PUBLIC, f"get{name}", Tag.GATEWAY, found, refusals=[404])
    async def describe(request: web.Request, requester: Requester) -> web.Response:
        """Where to sign in (RFC 9728), on a gateway with `oidc`."""
        document = resource.metadata(request, path)
        reply = json_reply(document) if document else result_reply(Result("", "", error=_NO_ISSUER))
        reply.headers.update(_HEADERS)
        return reply

    @raw_endpoint(f"OPTIONS {where}", Rule.PUBLIC, f"preflight{name}", Tag.GATEWAY, allowed)
    async def preflight(request: web.Request, requester: Requester) -> web.Response:
        """Lets a page of any origin read the metadata."""
        return web.Response(status=204, headers=_HEADERS)

    return [describe, preflight]
