"""The stored state of a rollout, which its skill's route holds."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self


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

    @property
    def active(self) -> bool:
        return self.state in (RolloutState.RUNNING, RolloutState.PAUSED)

    def aborted(self, reason: str) -> Self:
        return replace(self, state=RolloutState.ABORTED, reason=reason)
