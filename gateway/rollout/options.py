"""What a rollout is started with."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

from skillway.contracts import rollout_options as checks
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import DEFAULT_SOAK, DEFAULT_STEPS
from skillway.gateway.access.config import RolloutPolicy
from skillway.gateway.access.identity import Patterns

_MOST_LISTED = 100


@dataclass(frozen=True, slots=True)
class Request:
    """A rollout's options. An unset option comes from `rollouts` in the config, or its default."""

    # An exact version, or `+BUILD` for each skill's version of that build.
    version: str
    steps: Sequence[float] | None = None
    soak: float | None = None
    shadow: bool | None = None
    allow_breaking: bool = False
    within: float | None = None
    replay: int | None = None
    accept: Sequence[str] | None = None
    judge: str | None = None
    first: Sequence[str] | None = None

    def with_defaults(self, policy: RolloutPolicy | None) -> Self:
        unset = (spec.name for spec in fields(self) if getattr(self, spec.name) is None)
        return replace(self, **{name: getattr(policy, name) for name in unset}) if policy else self

    def checked(self) -> Self:
        """Validates, and fills in the steps and soak. 0 or an empty value turns an option off."""
        try:
            if max(len(self.accept or ()), len(self.first or ())) > _MOST_LISTED:
                raise ValueError(f"accept and first each take at most {_MOST_LISTED} values.")
            return replace(
                self,
                steps=checks.checked_steps(DEFAULT_STEPS if self.steps is None else self.steps),
                soak=checks.checked_soak(DEFAULT_SOAK if self.soak is None else self.soak),
                within=checks.checked_within(self.within) if self.within else None,
                replay=self.replay and checks.checked_replay(self.replay),
                accept=[checks.checked_path(path) for path in self.accept or ()],
                first=[checks.checked_who(who) for who in self.first or ()],
            )
        except ValueError as error:
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, str(error)) from None


def policy_for(skill: str, policies: Sequence[RolloutPolicy]) -> RolloutPolicy | None:
    return next((policy for policy in policies if skill in Patterns(policy.skills)), None)
