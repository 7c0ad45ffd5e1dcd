"""Where a document says that its API is, and which of its servers may be sent credentials."""

import os

from yarl import URL

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.openapi import swagger
from skillway.skill_services.adapters.openapi.document import MALFORMED, Document, Node, Unmappable

ORIGINS_VARIABLE = "SKILLWAY_UPSTREAM_ORIGINS"


def base_of(document: Document, chosen: str | None) -> URL:
    try:
        url = URL(chosen or _main_server(document) or "")
    except (Unmappable, *MALFORMED):
        url = URL()
    if not _is_full(url):
        fields = "`host` and `basePath`" if document.is_swagger else "`servers`"
        whose = "--base-url is not" if chosen else f"The document's {fields} do not give"
        raise SkillwayError(f"{whose} a full URL. Pass one, as in --base-url https://HOST/v1.")
    if _has_extras(url):
        raise SkillwayError(
            "The base URL must end with its path, and hold no password. "
            "Credentials come from the environment."
        )
    return url


def own_server(document: Document, item: Node, operation: Node) -> str | None:
    """The operation's server, if it is not the document's."""
    own = _server_of(document, operation) or _server_of(document, item)
    if not own and document.is_swagger and operation.get("schemes"):
        own = swagger.server_of({**document.root, "schemes": operation["schemes"]})
    if not own:
        return None
    return None if own == _main_server(document) else own


def joined(base: URL, own: str) -> URL:
    """Where an operation with a server of its own is called."""
    url = URL(own) if URL(own).scheme else base.join(URL(own))
    if not _is_full(url) or _has_extras(url) or (base.scheme, url.scheme) == ("https", "http"):
        raise Unmappable(
            "its own server is not a full URL without a password, or would get credentials "
            "unencrypted. Serve it with --only and --base-url"
        )
    return url


def trusted_origins(base: URL) -> set[str]:
    """Where credentials may go: the main server, also over HTTPS, and what the operator lists."""
    origins = {origin_of(base), origin_of(base.with_scheme("https"))}
    for listed in os.environ.get(ORIGINS_VARIABLE, "").replace(",", " ").split():
        try:
            url = URL(listed)
        except ValueError:
            url = URL()
        if not _is_full(url) or _has_extras(url) or url.path != "/" or "*" in listed:
            raise SkillwayError(
                f"{ORIGINS_VARIABLE} must list origins, with no path or wildcard, "
                "as in https://upload.example.com,https://example.com:8443."
            )
        origins.add(origin_of(url))
    return origins


def origin_of(url: URL) -> str:
    """The scheme, host and port. A default port is left out."""
    return str(url.origin())


def _main_server(document: Document) -> str | None:
    if document.is_swagger:
        return swagger.server_of(document.root)
    return _server_of(document, document.root)


def _server_of(document: Document, node: Node) -> str | None:
    for listed in document.part(node, "servers"):
        server = document.followed(listed)
        url = str(server["url"])
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        return url.rstrip("/") or "/"
    return None


def _is_full(url: URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.host) and "{" not in str(url.host)


def _has_extras(url: URL) -> bool:
    return bool(url.user or url.password or url.query_string or url.fragment)
