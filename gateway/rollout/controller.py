"""The loop around the decision: every gateway publishes its counts, and one of them acts."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.lock import Lock
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.rollout import report, transitions
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.decision import Abort, Advance, Hold, RollBack, next_step
from skillway.gateway.rollout.stats import StatsCollector
from skillway.tasks import Outage

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
_HAND_OVER_SECONDS = 2

_TRANSITIONS: dict[type, Callable[[Route, Change], Route]] = {
    Advance: transitions.advanced,
    RollBack: partial(transitions.withdrawn, state=RolloutState.ROLLED_BACK),
    Abort: partial(transitions.withdrawn, state=RolloutState.ABORTED),
}


class Controller:
    def __init__(
        self,
        stats: StatsCollector,
        conditions: ConditionsReader,
        lock: Lock,
        editor: RouteEditor,
        catalogue: Catalogue,
        clock: Clock,
    ) -> None:
        self._stats = stats
        self._conditions = conditions
        self._lock = lock
        self._editor = editor
        self._catalogue = catalogue
        self._clock = clock
        self._outage = Outage("Rollouts hold their weights meanwhile.", "Rollouts go on.")
        self.deciding = False

    async def tick(self) -> None:
        """Call every `TICK_SECONDS`."""
        problem: Exception | None = None
        # Every gateway times a canary's absence, since any may have to take over.
        for skill, rollout in self._stats.rollouts.items():
            self._conditions.read(self._catalogue.routes[skill], rollout)
        try:
            await self._stats.publish()
            skills = sorted(self._stats.rollouts)
            if not skills:
                await self._lock.release()
            self.deciding = bool(skills) and await self._lock.hold()
            for skill in skills if self.deciding else ():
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

    async def _judge(self, route: Route) -> None:
        rollout = route.rollout
        if rollout is None or not rollout.active:
            return
        evidence, now = await self._stats.evidence(route.skill, rollout), self._clock.time()
        decision = next_step(rollout, evidence, self._conditions.read(route, rollout), now)
        if isinstance(decision, Hold):
            return
        figures = report.figures(rollout, evidence)
        change = Change(Action.ROLLOUT, "gateway", decision.reason, now, figures)

        def revise(latest: Route | None) -> Route:
            # Whatever an operator did meanwhile wins.
            return (
                _TRANSITIONS[type(decision)](route, change) if latest == route else latest or route
            )

        if (await self._editor.edit(route.skill, revise)).change is change:
            level = logging.INFO if isinstance(decision, Advance) else logging.WARNING
            log.log(level, "Rollout of %s: %s", route.skill, decision.reason)
