"""Serves the console's files. They hold no data, so they need no key."""

import hashlib
from functools import partial
from pathlib import Path

from aiohttp import web

from skillway.gateway.dispatch.call import Requester
from skillway.gateway.fronts.http.endpoint import Endpoint, Rule

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to turn any text into markup, even if a script asks.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Checked on each load, so that an upgraded gateway never runs under old scripts.
    "Cache-Control": "no-cache",
}


def console_endpoints() -> list[Endpoint]:
    """One for each file, so that no request ever names a path on disk."""
    return [_endpoint(path) for path in sorted(_FOLDER.iterdir()) if path.suffix in _TYPES]


def _endpoint(path: Path) -> Endpoint:
    content = path.read_bytes()
    tag = hashlib.sha256(content).hexdigest()[:16]
    address = "/" if path.name == "index.html" else f"/console/{path.name}"
    return Endpoint("GET", address, Rule.PUBLIC, partial(_serve, content, _TYPES[path.suffix], tag))


async def _serve(
    content: bytes, media_type: str, tag: str, request: web.Request, _: Requester
) -> web.Response:
    headers = _HEADERS | {"ETag": f'"{tag}"'}
    if any(known.value == tag for known in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(body=content, content_type=media_type, charset="utf-8", headers=headers)
