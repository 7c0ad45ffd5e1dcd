"""What a set of roles allows. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import limits

from skillway.gateway.access.config import Config, RoleConfig
from skillway.gateway.access.identity import Grants, Patterns, Rates


def grants_of(config: Config, names: Sequence[str], own_rates: Mapping[str, str]) -> Grants:
    roles = [config.roles[name] for name in names if name in config.roles]
    grants = Grants(
        tuple(names),
        Patterns.any_of(_direct(pattern, role) for role in roles for pattern in role.skills),
        Patterns(pattern for role in roles if role.admin for pattern in role.skills),
        any(role.metrics for role in roles),
        _rates([own_rates, *(role.rate_limits for role in roles)]),
        _rates(role.user_rate_limits for role in roles),
    )
    if not any(role.nested for role in roles):
        return grants
    steps = Patterns(pattern for role in roles for pattern in (*role.skills, *role.nested))
    return replace(grants, nested=replace(grants, skills=steps))


def _direct(pattern: str, role: RoleConfig) -> Patterns:
    """The skills of one pattern that the role may call directly.

    The role's `nested` patterns are taken out, except those that are broader than this pattern.
    """
    taken = (other for other in role.nested if other == pattern or pattern not in Patterns([other]))
    return Patterns([pattern]).without(Patterns(taken))


def _rates(sections: Iterable[Mapping[str, str]]) -> Rates:
    return tuple(
        (Patterns([names]), rate)
        for section in sections
        for names, text in section.items()
        for rate in limits.parse_many(text)
    )
