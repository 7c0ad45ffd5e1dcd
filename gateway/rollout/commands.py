"""An operator's rollout commands. Whoever calls them has checked that the identity is an admin."""

from dataclasses import dataclass, replace
from enum import StrEnum

from skillway.clock import Clock
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import Action, Route
from skillway.discovery.connection import ConsulError
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations
from skillway.gateway.rollout import report, transitions
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.decision import obstacle
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.upstream.balancer import Balancer


class Order(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    PROMOTE = "promote"
    ABORT = "abort"


_DONE = {
    Order.PAUSE: "Paused",
    Order.RESUME: "Resumed",
    Order.PROMOTE: "Promoted",
    Order.ABORT: "Aborted",
}


@dataclass(frozen=True, slots=True)
class Commands:
    _operations: Operations
    _editor: RouteEditor
    _stats: StatsCollector
    _conditions: ConditionsReader
    _balancer: Balancer
    _clock: Clock

    async def status(self, skill: str) -> report.Document:
        route = self._operations.route(skill)
        if (rollout := route.rollout) is None:
            message = (
                f"{skill} has had no rollout. Start one: skillway rollout start {skill} VERSION"
            )
            raise Refusal(Code.NOT_FOUND, Stage.ROUTE, message)
        evidence = await self._evidence(skill, rollout)
        document = report.status(route, rollout, evidence, self._clock.time())
        if rollout.active and evidence is None:
            document["reason"] = "Held, since the gateways' counts cannot be read from Consul."
        elif rollout.active and (held := obstacle(rollout, self._conditions.read(route, rollout))):
            document["reason"] = held
        return document

    async def start(self, by: Identity, skill: str, request: transitions.Request) -> None:
        steps = ",".join(f"{step:g}" for step in transitions.checked_steps(request))
        first = self._operations.route(skill)
        stable = await self._operations.contract(skill, first.stable)
        canary = await self._operations.contract(skill, request.version)
        await self._balancer.settle([stable, canary], 1)
        shadow = ", after a shadow" if request.shadow else ""
        reason = f"Started a rollout of {canary.version} in steps of {steps}{shadow}."
        change = self._operations.change_by(by, Action.ROLLOUT, reason)

        def revise(latest: Route | None) -> Route:
            route = latest or first
            if route.stable != stable.version:
                raise conflict(f"The stable version of {skill} has just changed. Try again.")
            started = transitions.started(route, stable, canary, request, change)
            self._operations.check_may_serve(by, route, canary, request.allow_breaking)
            if not self._balancer.healthy(stable):
                raise conflict(
                    f"{stable} has no healthy instance, so there is nothing to compare with. "
                    f"Start one, or move all calls: skillway split {skill} {canary.version}=100"
                )
            return started

        await self._editor.edit(skill, revise)

    async def order(self, by: Identity, skill: str, order: Order, reason: str) -> None:
        seen = self._operations.route(skill)
        change = self._operations.change_by(
            by, Action.ROLLOUT, reason or f"{_DONE[order]} by {by.caller}."
        )
        # An edit that changes nothing, to learn of a rollout that another gateway has just started.
        seen = await self._editor.edit(skill, lambda route: route or seen)
        rollout = transitions.active_rollout(seen)
        canary = await self._operations.contract(skill, rollout.canary)
        if evidence := await self._evidence(skill, rollout):
            change = replace(change, figures=report.figures(rollout, evidence))

        def revise(latest: Route | None) -> Route:
            route = latest or seen
            if transitions.active_rollout(route).canary != rollout.canary:
                raise conflict(f"Another rollout of {skill} has just started. Look at it first.")
            if order is Order.PROMOTE:
                self._operations.check_may_serve(by, route, canary, allow_breaking=True)
                return transitions.promoted(route, change)
            if order is Order.ABORT:
                return transitions.withdrawn(route, change, RolloutState.ABORTED)
            state = RolloutState.PAUSED if order is Order.PAUSE else RolloutState.RUNNING
            return transitions.set_to(route, state, change)

        await self._editor.edit(skill, revise)

    async def _evidence(self, skill: str, rollout: Rollout) -> Evidence | None:
        try:
            return await self._stats.evidence(skill, rollout) if rollout.active else None
        except ConsulError:
            return None
