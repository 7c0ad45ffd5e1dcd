"""Serves the console's files. They hold no data, so they need no key."""

import hashlib
from pathlib import Path

from aiohttp import web
from yarl import URL

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.access.config import OidcConfig
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, raw_endpoint, result_reply
from skillway.gateway.fronts.http.openapi.spec import (
    Reply,
    Tag,
)

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_MISSING = Failure(Code.NOT_FOUND, Stage.ROUTE, "No such file. The console is at /.")
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to turn any text into markup, even if a script asks.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Checked on each load, so that an upgraded gateway never runs under old scripts.
    "Cache-Control": "no-cache",
}


def console_endpoints(access: Access) -> list[Endpoint]:
    # Read once, so that no request ever names a path on disk.
    files = {path.name: path.read_bytes() for path in _FOLDER.iterdir() if path.suffix in _TYPES}
    digests = {name: hashlib.sha256(content).digest() for name, content in files.items()}

    async def serve(request: web.Request, requester: Requester) -> web.Response:
        name = request.match_info.get("file", "index.html")
        if name not in files:
            return result_reply(Result("", "", error=_MISSING))
        policy = _policy(access.config.oidc)
        # A browser's copy of the page must not keep the policy of an earlier config.
        tag = hashlib.sha256(digests[name] + policy.encode()).hexdigest()[:16]
        headers = _HEADERS | {"Content-Security-Policy": policy, "ETag": f'"{tag}"'}
        if any(known.value == tag for known in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        kind = _TYPES[Path(name).suffix]
        return web.Response(body=files[name], content_type=kind, charset="utf-8", headers=headers)

    def endpoint(path: str, operation_id: str, summary: str, media: list[str]) -> Endpoint:
        replies = {
            200: Reply("The file.", None, media),
            304: Reply("The browser's copy is current."),
        }
        return raw_endpoint(
            f"GET {path}", Rule.PUBLIC, operation_id, Tag.GATEWAY, replies, summary=summary
        )(serve)

    return [
        endpoint("/", "getConsole", "The console", [_TYPES[".html"]]),
        endpoint("/console/{file}", "getConsoleFile", "A file of the console", [*_TYPES.values()]),
    ]


def _policy(oidc: OidcConfig | None) -> str:
    """To sign a user in, the page must reach the issuer's metadata and its token endpoint."""
    sources = "'self'"
    if oidc and oidc.client_id:
        sources += f" {URL(oidc.authorization_server or oidc.issuer).origin()}"
    return "; ".join((*_POLICY, f"connect-src {sources}"))
