"""Who a request comes from, and which skills that opens."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from limits import RateLimitItem

from skillway.contracts.contract import Contract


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
class Parent:
    """The running call on whose behalf a skill makes a nested one."""

    call_id: str
    # The skills that led here, the direct parent last.
    chain: tuple[Contract, ...]
    session: str | None
    # Unix time after which it may make no more calls.
    deadline: float
    # It comes from chat, and no person has said yes to it.
    unconfirmed_chat: bool
    # Collects the ids of its nested calls that wait for a yes.
    held: list[str]

    @property
    def depends_on(self) -> Mapping[str, str]:
        return self.chain[-1].depends_on


@dataclass(frozen=True, slots=True)
class Identity:
    caller: str
    user: str | None
    grants: Grants
    parent: Parent | None = None


NOBODY = Identity("", None, Grants())
