"""An API's security schemes, filled from the environment."""

import base64
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skillway.contracts.errors import SkillwayError
from skillway.contracts.secrets import MASK
from skillway.skill_services.adapters.environment import (
    HEADER_VALUE,
    HEADERS_VARIABLE,
    SECRET_NAME,
    upstream_headers,
)
from skillway.skill_services.adapters.openapi import swagger
from skillway.skill_services.adapters.openapi.document import Document, Node, Unmappable

log = logging.getLogger(__name__)

# Where a value goes: "header", "query" or "cookie", and its name there. Headers are in lower case.
Place = tuple[str, str]

_PREFIX = "SKILLWAY_CREDENTIAL_"
# Masking a shorter value would spoil ordinary text.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class _Scheme:
    place: Place
    value: str | None = field(repr=False)


class Credentials:
    """The secrets that all callers share: which of them an operation sends, and their masking."""

    def __init__(self, document: Document, operations: Iterable[Node]) -> None:
        self._always = {("header", name): value for name, value in upstream_headers().items()}
        self._schemes: dict[str, _Scheme] = {}
        self._reported: set[str] = set()
        secrets = [v for (_, name), v in self._always.items() if SECRET_NAME.search(name)]
        declared = _declared(document)
        _warn_of_unused_variables(declared)
        fallback: list[Node] = []
        if not any("security" in operation for operation in operations):
            # Some documents, such as Kubernetes', declare a scheme and never say where it applies.
            fallback = [*({name: []} for name in declared), {}]
        self._default = document.root.get("security", fallback)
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
        # The longest go first, since one may contain another.
        words = sorted({w for secret in secrets for w in _parts_of(secret)}, key=len, reverse=True)
        self._secrets = [_any_spelling(word) for word in words if len(word) >= _SHORTEST_SECRET]

    @property
    def places(self) -> set[Place]:
        """The places that are reserved for credentials, where no argument may go."""
        return {*self._always, *(scheme.place for scheme in self._schemes.values())}

    def places_for(self, operation: Node) -> set[Place]:
        """Where this operation's credentials go, once they are configured."""
        names = {
            name for requirement in self._requirements(operation) for name in requirement or ()
        }
        return {*self._always, *(s.place for name, s in self._schemes.items() if name in names)}

    def are_required(self, operation: Node) -> bool:
        requirements = self._requirements(operation)
        return bool(requirements) and all(requirements)

    def for_operation(self, operation: Node) -> dict[Place, str]:
        """The first of the operation's security options that the environment can fully supply."""
        requirements = self._requirements(operation)
        for requirement in filter(None, requirements):
            schemes = [self._schemes.get(name) for name in requirement]
            found = {scheme.place: scheme.value for scheme in schemes if scheme and scheme.value}
            if all(s and (s.value or s.place in self._always) for s in schemes):
                return self._always | found
        if self.are_required(operation):
            wanted = " or ".join(
                " and ".join(map(variable_for, requirement)) for requirement in requirements
            )
            if wanted not in self._reported:
                self._reported.add(wanted)
                log.warning(
                    "Some operations ask for credentials. Set %s, unless every call has a user's "
                    "token (the gateway's `upstreams`).",
                    wanted,
                )
        return self._always

    def scrubbed(self, text: str) -> str:
        """Masks the credentials, since APIs echo requests, above all in errors."""
        for secret in self._secrets:
            text = secret.sub(MASK, text)
        return text

    def _requirements(self, operation: Node) -> list[Node]:
        return operation.get("security", self._default) or []


def as_user(token: str) -> dict[Place, str]:
    """The only credential sent with a user's token, since any configured header may be one."""
    return {("header", "authorization"): f"Bearer {token}"}


def variable_for(scheme: str) -> str:
    return _PREFIX + re.sub(r"[^A-Z0-9]", "_", scheme.upper())


def place_of(location: str, name: str) -> Place:
    return location, name.lower() if location == "header" else name


def _declared(document: Document) -> Any:
    if document.is_swagger:
        return document.part(document.root, "securityDefinitions")
    return document.part(document.part(document.root, "components"), "securitySchemes")


def _warn_of_unused_variables(schemes: Iterable[str]) -> None:
    known = sorted(map(variable_for, schemes))
    for name in sorted(os.environ):
        if name.startswith(_PREFIX) and name not in known:
            log.warning(
                "%s matches no security scheme of the document, and is not used. %s.",
                name,
                f"Set {' or '.join(known)}" if known else f"Set {HEADERS_VARIABLE} instead",
            )


def _parts_of(secret: str) -> Iterator[str]:
    """What an API might echo of a credential, without a word such as `Bearer` before it."""
    kind, _, token = secret.rpartition(" ")
    yield token
    if kind.lower() == "basic":
        with suppress(ValueError):
            pair = base64.b64decode(token).decode()
            user, _, password = pair.partition(":")
            # Some APIs take their key as the user's name, with no password.
            yield from (pair, password or user)


def _any_spelling(secret: str) -> re.Pattern[str]:
    """Matches the secret as it is, or with any character escaped for JSON or a URL."""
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
