"""Who a request comes from, and which skills it may call."""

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
        # Unlike `patterns`, the expression also reflects what `without` has excluded.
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
    """What an identity's roles allow, taken together."""

    roles: tuple[str, ...] = ()
    skills: Patterns = field(default_factory=Patterns)
    admin: Patterns = field(default_factory=Patterns)
    metrics: bool = False
    rate_limits: Rates = ()
    user_rate_limits: Rates = ()
    # The grants for a workflow's steps, if any role has `nested` skills.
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
    """The claims of a user's token, in the subsets that rules, skills and the audit log get."""

    # For rules.
    all: Mapping[str, Any] = field(default_factory=dict)
    # For skills: the claims in `pass_claims`, as JSON, or "" if there are none.
    passed_json: str = ""
    # For the audit log: the passed claims and those that rules read. A missing claim is None.
    recorded: Mapping[str, Any] = field(default_factory=dict)
    # All of the token's roles. `Grants` has only those that the config declares.
    roles: tuple[str, ...] = ()
    # Whether the audit log gets all of those roles, of which there may be hundreds.
    roles_recorded: bool = True


@dataclass(frozen=True, slots=True)
class Identity:
    """Who makes a call, and with which rights. A nested call also has its `parent`."""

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
