"""Who a request comes from, and which skills that opens."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from limits import RateLimitItem

from skillway.gateway.access.nesting import Parent

_ANY = ".*"


class Patterns:
    """Skill names, in which `*` stands for any text."""

    def __init__(self, patterns: Iterable[str] = (), expression: str | None = None) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        either = "|".join(re.escape(pattern).replace(r"\*", _ANY) for pattern in self.patterns)
        # Unlike `patterns`, this also tells what has been left out.
        self.expression = expression or (_ANY if "*" in self.patterns else either or "(?!)")
        self._everything = self.expression == _ANY
        self._compiled = re.compile(self.expression)

    def __contains__(self, name: str) -> bool:
        return self._everything or self._compiled.fullmatch(name) is not None

    def without(self, others: "Patterns") -> "Patterns":
        if not others.patterns:
            return self
        return Patterns(self.patterns, rf"(?!(?:{others.expression})\Z)(?:{self.expression})")

    @classmethod
    def any_of(cls, parts: Iterable["Patterns"]) -> "Patterns":
        listed = list(parts)
        patterns = (pattern for part in listed for pattern in part.patterns)
        expressions = dict.fromkeys(part.expression for part in listed)
        return cls(patterns, _ANY if _ANY in expressions else "|".join(expressions))


Rates = tuple[tuple[Patterns, RateLimitItem], ...]


@dataclass(frozen=True, slots=True)
class Grants:
    roles: tuple[str, ...] = ()
    skills: Patterns = field(default_factory=Patterns)
    admin: Patterns = field(default_factory=Patterns)
    metrics: bool = False
    rate_limits: Rates = ()
    user_rate_limits: Rates = ()
    # Those of its workflows' steps, if a role has `nested` skills.
    nested: "Grants | None" = None

    @property
    def in_workflow(self) -> "Grants":
        return self.nested or self


@dataclass(frozen=True, slots=True)
class Token:
    """A bearer token. It lives in memory only."""

    text: str = field(repr=False)
    expires_at: float


@dataclass(frozen=True, slots=True)
class Claims:
    """What a user's token says, in the part that each reader gets."""

    # For rules.
    all: Mapping[str, Any] = field(default_factory=dict)
    # For skills: those of `pass_claims`, as JSON. Empty if there are none.
    passed_json: str = ""
    # For the audit log: those, and the ones that rules read. None marks one that the token lacks.
    recorded: Mapping[str, Any] = field(default_factory=dict)
    # All of its roles, of which `Grants` has only those that the config declares.
    roles: tuple[str, ...] = ()
    # Whether the audit log gets all of them, which may be hundreds.
    roles_recorded: bool = True


@dataclass(frozen=True, slots=True)
class Identity:
    caller: str
    user: str | None
    grants: Grants
    parent: Parent | None = None
    claims: Claims = Claims()
    token: Token | None = None

    @property
    def roles(self) -> tuple[str, ...]:
        return self.claims.roles or self.grants.roles

    @property
    def verified(self) -> bool:
        return is_oidc_caller(self.caller)


def is_oidc_caller(caller: str) -> bool:
    """Whether a token proved this caller's user. No caller with a key has a colon in its name."""
    return ":" in caller


NOBODY = Identity("", None, Grants())
