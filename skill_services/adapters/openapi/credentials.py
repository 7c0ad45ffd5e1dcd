"""An API's security schemes, filled from the environment."""

import base64
import logging
import os
import re
from dataclasses import dataclass, field
from typing import Any

from skillway.contracts.errors import SkillwayError
from skillway.contracts.secrets import MASK
from skillway.skill_services.adapters.environment import HEADER_VALUE, SECRET_NAME, upstream_headers
from skillway.skill_services.adapters.openapi import swagger
from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable

log = logging.getLogger(__name__)

# Where a value goes: "header", "query" or "cookie", and its name there. Headers are in lower case.
Place = tuple[str, str]

# Masking a shorter value would spoil ordinary text.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class _Scheme:
    place: Place
    value: str | None = field(repr=False)


class Credentials:
    def __init__(self, document: Document) -> None:
        self._always = {("header", name): value for name, value in upstream_headers().items()}
        self._schemes: dict[str, _Scheme] = {}
        self._reported: set[str] = set()
        secrets = [v for (_, name), v in self._always.items() if SECRET_NAME.search(name)]
        declared = _declared(document)
        # Some documents, such as Kubernetes', declare a scheme and never say where it applies.
        any_or_none: list[Node] = [*({name: []} for name in declared), {}]
        self._default = document.root.get("security", any_or_none)
        for name, scheme in declared.items():
            secret = os.environ.get(variable_for(name), "").strip()
            if not HEADER_VALUE.fullmatch(secret):
                raise SkillwayError(f"{variable_for(name)} must be one line of ASCII text.")
            try:
                self._schemes[name] = _filled(
                    swagger.security_scheme(document.followed(scheme)), secret
                )
            except (Unmappable, LookupError, TypeError):
                log.warning("The security scheme %r is not supported.", name)
            else:
                secrets += [secret, self._schemes[name].value or ""]
        words = {secret.rpartition(" ")[2] for secret in secrets}
        self._secrets = [_any_spelling(word) for word in words if len(word) >= _SHORTEST_SECRET]

    @property
    def places(self) -> set[Place]:
        """Where no argument may go."""
        return {*self._always, *(scheme.place for scheme in self._schemes.values())}

    def for_operation(self, operation: Node) -> dict[Place, str]:
        """The first of the operation's ways to sign in for which the environment has it all."""
        ways = operation.get("security", self._default) or []
        for way in filter(None, ways):
            schemes = [self._schemes.get(name) for name in way]
            found = {scheme.place: scheme.value for scheme in schemes if scheme and scheme.value}
            if all(s and (s.value or s.place in self._always) for s in schemes):
                return self._always | found
        if ways and all(ways):
            wanted = " or ".join(" and ".join(map(variable_for, way)) for way in ways)
            if wanted not in self._reported:
                self._reported.add(wanted)
                log.warning(
                    "Some operations ask for credentials. Set %s, unless every call has a user's "
                    "token (the gateway's `upstreams`).",
                    wanted,
                )
        return self._always

    def scrubbed(self, text: str) -> str:
        """APIs echo requests, above all in errors, and callers must not learn the credentials."""
        for secret in self._secrets:
            text = secret.sub(MASK, text)
        return text


def as_user(token: str) -> dict[Place, str]:
    """All that a call with a user's token sends. Any configured header might be a credential."""
    return {("header", "authorization"): f"Bearer {token}"}


def variable_for(scheme: str) -> str:
    return "SKILLWAY_CREDENTIAL_" + re.sub(r"[^A-Z0-9]", "_", scheme.upper())


def place_of(location: str, name: str) -> Place:
    return location, name.lower() if location == "header" else name


def _declared(document: Document) -> Any:
    if document.is_swagger:
        return document.part(document.root, "securityDefinitions")
    return document.part(document.part(document.root, "components"), "securitySchemes")


def _any_spelling(secret: str) -> re.Pattern[str]:
    """As it is, or with any character escaped as JSON or a URL would."""
    escaped = (rf"(?:\\?{re.escape(c)}|(?:\\u00|%)(?i:{ord(c):02x}))" for c in secret)
    return re.compile("".join(escaped))


def _filled(scheme: Node, secret: str) -> _Scheme:
    if scheme["type"] == "apiKey":
        return _Scheme(place_of(scheme["in"], scheme["name"]), secret or None)
    kind = str(scheme["scheme"]).lower() if scheme["type"] == "http" else "bearer"
    if scheme["type"] == "mutualTLS" or kind not in ("basic", "bearer"):
        raise Unmappable
    token = base64.b64encode(secret.encode()).decode() if kind == "basic" else secret
    return _Scheme(("header", "authorization"), f"{kind.title()} {token}" if secret else None)
