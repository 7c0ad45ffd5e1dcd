"""The stored state of a rollout, which its skill's route holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

DEFAULT_STEPS = (5.0, 25.0, 50.0, 100.0)
DEFAULT_SOAK = 60.0


class RolloutState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled_back"
    ABORTED = "aborted"


@dataclass(frozen=True, slots=True)
class Rollout:
    canary: str
    state: RolloutState
    reason: str
    # The version that the canary is judged against.
    stable: str = ""
    # The canary's weight at each step. The last is 100, and a first of 0 is the shadow.
    steps: tuple[float, ...] = DEFAULT_STEPS
    step: int = 0
    # The least seconds that a step lasts.
    soak: float = DEFAULT_SOAK
    breaking: bool = False
    # Whether a model reads something else about the canary than about the stable version.
    reworded: bool = False
    started_at: float = 0
    step_started_at: float = 0
    # The route revision that set this step's weights. Only what was drawn since then is evidence.
    step_revision: int = 0
    # Kept for reports, once the counts behind them are gone.
    final_evidence: Mapping[str, Any] | None = None
    shadow_report: Mapping[str, Any] | None = None

    @property
    def active(self) -> bool:
        return self.state in (RolloutState.RUNNING, RolloutState.PAUSED)

    @property
    def weight(self) -> float:
        return self.steps[self.step]

    @property
    def shadowing(self) -> bool:
        return self.active and self.weight == 0

    @property
    def window(self) -> str:
        """Names this step of this rollout, so that counts of any other are not mixed in."""
        return f"{self.step_revision}-{self.step_started_at!r}"

    def aborted(self, reason: str) -> Self:
        return replace(self, state=RolloutState.ABORTED, reason=reason)
