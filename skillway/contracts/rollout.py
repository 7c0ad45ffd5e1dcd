"""The stored state of a rollout.

The route of each skill in a rollout holds a `Rollout` with the same id, and they change together.
What is kept only once, such as the pooled evidence, is with the first of those skills by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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


class Source(StrEnum):
    """Where a step's evidence comes from. All but `LIVE` are steps at weight 0, in this order."""

    REPLAY = "replay"
    SHADOW = "shadow"
    FIRST = "first"
    LIVE = "live"


@dataclass(frozen=True, slots=True)
class Carried:
    """What the earlier steps have shown."""

    # By signal, the logarithm of each stake's product in the test "worse".
    stakes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # By signal, the bad and all of the canary, and then of the stable version.
    samples: Mapping[str, tuple[float, float, float, float]] = field(default_factory=dict)
    # The canary's.
    calls: int = 0
    successes: int = 0
    live_successes: int = 0
    faults: int = 0


@dataclass(frozen=True, slots=True)
class Starter:
    """The admin who started a rollout, as whom its judge is called."""

    caller: str
    user: str | None
    roles: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Event:
    """A rollout's latest change."""

    # It rises by one with each.
    sequence: int = 0
    # `started`, `advanced`, `resumed`, `watch_ended`, or the new state.
    kind: str = ""
    # What was done to the route, such as `rollout` or `undo`.
    action: str = ""
    by: str = ""
    at: float = 0


@dataclass(frozen=True, slots=True)
class Rollout:
    canary: str
    state: RolloutState
    reason: str
    # The version that the canary is judged against.
    stable: str = ""
    # The canary's weight at each step. The last is 100.
    steps: tuple[float, ...] = DEFAULT_STEPS
    step: int = 0
    # The steps that a promotion jumped over, or cut short.
    skipped: tuple[int, ...] = ()
    # The least seconds that a step lasts.
    soak: float = DEFAULT_SOAK
    # These two hold if they do for any of its skills. With the second, a model reads something else
    # about the canary than about the stable version.
    breaking: bool = False
    reworded: bool = False
    started_at: float = 0
    step_started_at: float = 0
    # The route revision that set this step's weights. Only what was drawn since then is evidence.
    step_revision: int = 0
    # Kept for reports, once the counts behind them are gone.
    final_evidence: Mapping[str, Any] | None = None
    shadow_report: Mapping[str, Any] | None = None
    replay_report: Mapping[str, Any] | None = None

    id: str = ""
    # How many skills it covers, and the version as it was asked for, which may be `+BUILD`.
    size: int = 1
    asked_version: str = ""
    event: Event = field(default_factory=Event)
    started_by: Starter | None = None
    # The source of each step at weight 0.
    opening: tuple[Source, ...] = (Source.SHADOW,)
    replay: int = 0
    judge: str | None = None
    first: tuple[str, ...] = ()
    # Fields that are meant to change, each a path or a skill and a path with a space between.
    accept: tuple[str, ...] = ()
    # The fields for which it is paused, in the second of those forms.
    changed_fields: tuple[str, ...] = ()
    # Seconds in which to decide, and the Unix times that follow from them. A pause moves both.
    within: float | None = None
    deadline: float | None = None
    step_deadline: float | None = None
    paused_at: float | None = None
    # Of all of its skills, and of this route's alone.
    carried: Carried = field(default_factory=Carried)
    carried_own: Carried = field(default_factory=Carried)
    # Unix time until which a read that faults is tried on the version before the promotion.
    watch_until: float | None = None

    @property
    def active(self) -> bool:
        return self.state in (RolloutState.RUNNING, RolloutState.PAUSED)

    @property
    def weight(self) -> float:
        return self.steps[self.step]

    @property
    def source(self) -> Source:
        return self.opening[self.step] if self.weight == 0 else Source.LIVE

    @property
    def shadowing(self) -> bool:
        return self.active and self.source is Source.SHADOW

    @property
    def window(self) -> str:
        """Names this step of this rollout, so that counts of any other are not mixed in."""
        return f"{self.step_revision}-{self.step_started_at!r}"

    @property
    def canary_name(self) -> str:
        return self.canary if self.size == 1 else self.asked_version

    @property
    def stable_name(self) -> str:
        return self.stable if self.size == 1 else "the stable versions"

    def ended(self, state: RolloutState, reason: str) -> Self:
        return replace(self, state=state, reason=reason, changed_fields=(), watch_until=None)

    def kind_of_change(self, before: "Rollout | None") -> str:
        if before is None or before.started_at != self.started_at or before.id != self.id:
            return "started"
        if self.state is not before.state:
            return "resumed" if self.state is RolloutState.RUNNING else self.state.value
        return "advanced" if self.step != before.step else "watch_ended"
