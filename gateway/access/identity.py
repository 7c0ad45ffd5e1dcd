"""Who a request comes from, and which skills that opens."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from limits import RateLimitItem

from skillway.gateway.access.nesting import Parent


class Patterns:
    """Skill names, in which `*` stands for any text."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        self.everything = "*" in self.patterns
        either = "|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in self.patterns)
        self._expression = re.compile(either or "(?!)")

    def __contains__(self, name: str) -> bool:
        return self.everything or self._expression.fullmatch(name) is not None


@dataclass(frozen=True, slots=True)
class Grants:
    roles: tuple[str, ...] = ()
    skills: Patterns = field(default_factory=Patterns)
    admin: Patterns = field(default_factory=Patterns)
    metrics: bool = False
    rate_limits: tuple[tuple[Patterns, RateLimitItem], ...] = ()


@dataclass(frozen=True, slots=True)
class Identity:
    caller: str
    user: str | None
    grants: Grants
    parent: Parent | None = None


NOBODY = Identity("", None, Grants())
