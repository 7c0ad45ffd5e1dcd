"""Which versions of a skill get calls. Every change makes a new route with a higher revision."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, Self

from msgspec import Meta

from skillway.contracts.rollout import Event, Rollout
from skillway.contracts.versions import oldest_first

Weights = Mapping[str, float]
# The bounds are only for /openapi.json, and check nothing.
Percent = Annotated[float, Meta(extra_json_schema={"minimum": 0, "maximum": 100})]

EVERY_VERSION = "*"
# Who made a change that no operator asked for.
GATEWAY = "gateway"
_UNDO_DEPTH = 10


class Action(StrEnum):
    CREATE = "create"
    SPLIT = "split"
    UNDO = "undo"
    DISABLE = "disable"
    ENABLE = "enable"
    RETIRE = "retire"
    DEPLOY = "deploy"
    ROLLOUT = "rollout"


@dataclass(frozen=True, slots=True)
class Change:
    """Who made a revision, and why. `at` is Unix time."""

    action: Action
    by: str
    reason: str
    at: float
    figures: Mapping[str, Any] | None = None
    user: str | None = None


@dataclass(frozen=True, slots=True)
class UndoPoint:
    weights: Weights
    stable: str
    # A plain deploy has followed, so the versions that it names were shut down.
    drained: bool = False
    # The id of the rollout that has followed, whose other skills go back with this one.
    rollout: str = ""


@dataclass(frozen=True, slots=True)
class Route:
    skill: str
    revision: int
    change: Change
    # Per cent of calls, adding up to 100. A version at weight 0 is left out.
    weights: Weights
    # The weighted version that callers are taken to know, unless they were shown another.
    stable: str
    # The revision since which each has had weight without a break. An older pin is void.
    weighted_since: Mapping[str, int]
    # Versions that were stable before, the latest last.
    former: tuple[str, ...] = ()
    # Rolled back or set to 0 by hand: these never stand in after a plain deploy.
    withdrawn: frozenset[str] = field(default_factory=frozenset)
    disabled: frozenset[str] = field(default_factory=frozenset)
    retired: frozenset[str] = field(default_factory=frozenset)
    undo_points: tuple[UndoPoint, ...] = ()
    rollout: Rollout | None = None

    @classmethod
    def first(cls, skill: str, weights: Weights, change: Change) -> Self:
        kept = _positive(weights)
        return cls(skill, 1, change, kept, _heaviest(kept), dict.fromkeys(kept, 1))

    def revised(self, change: Change, **fields: Any) -> Self:
        """The next revision. Call it last, after `with_weights`."""
        revision = self.revision + 1
        since = {version: self.weighted_since.get(version, revision) for version in self.weights}
        rollout: Rollout | None = fields.pop("rollout", self.rollout)
        by_another_hand = change.action is not Action.ROLLOUT and change.by != GATEWAY
        if rollout and rollout.watch_until and (by_another_hand or change.action is Action.DEPLOY):
            rollout = replace(rollout, watch_until=None)
        if rollout and rollout != self.rollout:
            kind, sequence = rollout.kind_of_change(self.rollout), rollout.event.sequence + 1
            rollout = replace(
                rollout, event=Event(sequence, kind, change.action, change.by, change.at)
            )
        return replace(
            self, revision=revision, change=change, weighted_since=since, rollout=rollout, **fields
        )

    def with_weights(self, weights: Weights, stable: str | None = None) -> Self:
        """The stable version stays so while it has any weight; then the heaviest takes over."""
        kept = _positive(weights)
        stable = stable or (self.stable if self.stable in kept else _heaviest(kept))
        former = [version for version in self.former if version not in (stable, self.stable)]
        if stable != self.stable:
            former.append(self.stable)
        return replace(self, weights=kept, stable=stable, former=tuple(former))

    def with_undo_point(self, rollout: str = "") -> Self:
        point, points = UndoPoint(self.weights, self.stable, rollout=rollout), self.undo_points
        if points and replace(points[-1], rollout=rollout) == point:
            points = points[:-1]
        return replace(self, undo_points=(*points, point)[-_UNDO_DEPTH:])

    @property
    def rollout_id(self) -> str:
        """Of its latest rollout. One that was stored without an id gets it from its start."""
        if self.rollout is None or self.rollout.id:
            return self.rollout.id if self.rollout else ""
        start = f"{self.skill} {self.rollout.started_at!r}"
        return hashlib.blake2b(start.encode(), digest_size=6).hexdigest()

    @property
    def canary(self) -> str | None:
        """The version that an active rollout is trying."""
        return self.rollout.canary if self.rollout and self.rollout.active else None

    @property
    def abandoned(self) -> frozenset[str]:
        """The versions that no caller relies on: retired, or rejected before they were stable."""
        return self.retired | (self.withdrawn - {*self.former, self.canary})

    def is_disabled(self, version: str) -> bool:
        return EVERY_VERSION in self.disabled or version in self.disabled

    def outranks(self, other: "Route") -> bool:
        """Whether this route should replace the other, where two copies disagree."""
        if self.revision != other.revision:
            return self.revision > other.revision
        # Equal revisions arise only when Consul lost its data. A first route is then a guess by a
        # gateway that never saw the real one; of later ones, the newer decision stands.
        if self.revision == 1:
            return self.change.at < other.change.at
        return self.change.at > other.change.at


def members_of(route: Route, routes: Mapping[str, Route]) -> list[Route]:
    """The routes whose latest rollout is this one's, in order of name."""
    if route.rollout is None or route.rollout.size == 1:
        return [route]
    same = (r for r in routes.values() if r.rollout and r.rollout.id == route.rollout.id)
    return sorted(same, key=lambda member: member.skill)


def _positive(weights: Weights) -> dict[str, float]:
    return {version: weights[version] for version in oldest_first(weights) if weights[version] > 0}


def _heaviest(weights: Weights) -> str:
    return max(weights, key=weights.__getitem__)


def plain_number(weight: float) -> float:
    """95, not 95.0."""
    return int(weight) if weight == int(weight) else weight
