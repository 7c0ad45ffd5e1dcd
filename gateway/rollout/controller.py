"""The loop around the decision: every gateway publishes its counts, and one of them acts."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial

from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.lock import Lock
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.rollout import report, transitions
from skillway.gateway.rollout.decision import Advance, RollBack, next_step
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Outage

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
_HAND_OVER_SECONDS = 2

Transition = Callable[[Route, Change], Route]


class Controller:
    def __init__(
        self,
        stats: StatsCollector,
        lock: Lock,
        editor: RouteEditor,
        catalogue: Catalogue,
        balancer: Balancer,
    ) -> None:
        self._stats = stats
        self._lock = lock
        self._editor = editor
        self._catalogue = catalogue
        self._balancer = balancer
        self._absent_since: dict[str, float] = {}
        self._outage = Outage("Rollouts hold their weights meanwhile.", "Rollouts go on.")
        self.deciding = False

    async def tick(self) -> None:
        problem: Exception | None = None
        try:
            await self._stats.publish()
            rollouts = self._stats.rollouts
            self._absent_since = {
                skill: self._absent_since.get(skill, time.time())
                for skill, rollout in rollouts.items()
                if self.serves(skill, rollout.stable) and not self.serves(skill, rollout.canary)
            }
            if not rollouts:
                await self._lock.release()
            self.deciding = bool(rollouts) and await self._lock.hold()
            for skill in rollouts if self.deciding else ():
                try:
                    await self._judge(self._catalogue.routes[skill])
                except Refusal as refusal:
                    # The other skills are still judged.
                    problem = refusal
        except ConsulError as error:
            self.deciding, problem = False, error
        if problem:
            self._outage.report(problem)
        else:
            self._outage.clear()

    async def hand_over(self) -> None:
        """At shutdown: leaves the last counts, and frees the lock for another gateway."""
        with contextlib.suppress(ConsulError, TimeoutError):
            async with asyncio.timeout(_HAND_OVER_SECONDS):
                await self._stats.publish()
                await self._lock.release()

    def serves(self, skill: str, version: str) -> bool:
        contract = self._catalogue.contract(skill, version)
        return contract is not None and self._balancer.healthy(contract)

    async def _judge(self, route: Route) -> None:
        rollout = route.rollout
        if rollout is None or not rollout.active:
            return
        evidence = await self._stats.evidence(route.skill, rollout)
        now = time.time()
        decision = next_step(rollout, evidence, now, self._absent_since.get(route.skill))
        transition: Transition
        if rollout.canary in route.disabled:
            reason = f"{rollout.canary} was disabled."
            transition = partial(transitions.withdrawn, state=RolloutState.ABORTED)
        elif self._held(route, rollout):
            return
        elif isinstance(decision, RollBack):
            reason = decision.reason
            transition = partial(transitions.withdrawn, state=RolloutState.ROLLED_BACK)
        elif isinstance(decision, Advance):
            reason, transition = decision.reason, transitions.advanced
        else:
            return
        change = Change(Action.ROLLOUT, "gateway", reason, now, report.figures(rollout, evidence))

        def revise(latest: Route | None) -> Route:
            # Whatever an operator did meanwhile wins.
            return transition(route, change) if latest == route else latest or route

        if (await self._editor.edit(route.skill, revise)).change is change:
            level = logging.INFO if transition is transitions.advanced else logging.WARNING
            log.log(level, "Rollout of %s: %s", route.skill, reason)

    def _held(self, route: Route, rollout: Rollout) -> bool:
        """Without the stable version there is nothing to compare with, or to go back to."""
        return route.is_disabled(rollout.stable) or not self.serves(route.skill, rollout.stable)
