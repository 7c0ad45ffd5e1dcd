"""The operator's overrides of adapted skills' effects, from `--effect PATTERN=EFFECT`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from skillway.contracts.contract import Effect
from skillway.contracts.errors import SkillwayError


@dataclass(frozen=True, slots=True)
class EffectOverrides:
    """Replaces the effect that an MCP tool's hints or an operation's method would give."""

    rules: tuple[tuple[str, Effect], ...] = ()

    @classmethod
    def parse(cls, options: Iterable[str]) -> Self:
        return cls(tuple(map(_rule, options)))

    def effect_of(self, *names: str) -> Effect | None:
        """Takes the skill's name and the server's own name for it. The last match decides."""
        for pattern, effect in reversed(self.rules):
            if any(fnmatchcase(name, pattern) for name in names):
                return effect
        return None

    def check_matched(self, names: Sequence[str]) -> None:
        """Refuses a pattern that matches no name, since a typo would leave a wrong effect."""
        for pattern, effect in self.rules:
            if not any(fnmatchcase(name, pattern) for name in names):
                some = ", ".join(list(dict.fromkeys(names))[:10])
                raise SkillwayError(
                    f"--effect {pattern}={effect} matches no skill. Some names are: {some}."
                )


NO_OVERRIDES = EffectOverrides()


def _rule(option: str) -> tuple[str, Effect]:
    pattern, _, effect = (part.strip() for part in option.rpartition("="))
    if not pattern or effect not in tuple(Effect):
        raise SkillwayError(
            f"--effect {option!r} must be PATTERN=read, PATTERN=idempotent or PATTERN=write, "
            'as in --effect "search_*=read".'
        )
    return pattern, Effect(effect)
