"""Does for one simulated rollout what a gateway's controller does, without the I/O."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.rollout_simulation.calls import CANARY, STABLE
from skillway.contracts.rollout import Rollout
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.counts import Tallies
from skillway.gateway.rollout.decision import Hold, next_step
from skillway.gateway.rollout.evidence import Evidence, evidence_of
from skillway.gateway.rollout.options import Request
from skillway.gateway.store.scores import ScoreSum

_START = Change(Action.ROLLOUT, "simulation", "", 0)


@cache
def _candidate(skill: str) -> transitions.Candidate:
    route = Route.first(skill, {STABLE.version: 100}, _START)
    return transitions.Candidate(route, replace(STABLE, name=skill), replace(CANARY, name=skill))


class Controller:
    """Starts a rollout at time 0, with the options of `rollout start`."""

    def __init__(self, size: int = 1, rollout_id: str = "simulated", **options: Any) -> None:
        self.skills = [STABLE.name] if size == 1 else [f"tool_{n:03}" for n in range(size)]
        candidates = [_candidate(skill) for skill in self.skills]
        request = Request(CANARY.version, **options)
        self.members = transitions.started(rollout_id, candidates, request, _START)
        self.tallies = Tallies(self.rollout.window, size)
        self._conditions = [Conditions(s, CANARY.version, STABLE.version) for s in self.skills]

    @property
    def rollout(self) -> Rollout:
        return transitions.rollout_of(self.members[0])

    def evidence(self, scores: Sequence[ScoreSum] = ()) -> Evidence:
        return evidence_of(self.members, [self.tallies.counts()], scores)

    def tick(self, now: float, scores: Sequence[ScoreSum] = ()) -> None:
        evidence = self.evidence(scores)
        move = next_step(self.rollout, evidence, self._conditions, now)
        if not isinstance(move, Hold):
            change = replace(_START, reason=move.reason, at=now)
            self.members = transitions.moved(self.members, move, evidence, change)
        if self.rollout.window != self.tallies.pooled.window:
            self.tallies = Tallies(self.rollout.window, len(self.skills))
