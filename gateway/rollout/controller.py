"""The loop around the decision: every gateway publishes its counts, and one of them acts."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping, Sequence

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import Source
from skillway.contracts.route import GATEWAY, Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.lock import Lock
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.rollout import report, transitions
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.decision import Abort, Hold, Pause, RollBack, next_step
from skillway.gateway.rollout.gathering import Gatherer
from skillway.gateway.rollout.replay import Replayer
from skillway.gateway.rollout.stats import Followed, StatsCollector
from skillway.gateway.rollout.transitions import rollout_of
from skillway.tasks import Outage, Tasks

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
_HAND_OVER_SECONDS = 2


class Controller:
    """Drives all rollouts. Only the gateway that holds the lock carries out decisions."""

    def __init__(
        self,
        stats: StatsCollector,
        gatherer: Gatherer,
        conditions: ConditionsReader,
        replayer: Replayer,
        lock: Lock,
        editor: RouteEditor,
        catalogue: Catalogue,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self._stats = stats
        self._gatherer = gatherer
        self._conditions = conditions
        self._replayer = replayer
        self._lock = lock
        self._editor = editor
        self._catalogue = catalogue
        self._tasks = tasks
        self._clock = clock
        # By rollout and step.
        self._replays: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._outage = Outage("Rollouts hold their weights meanwhile.", "Rollouts go on.")
        self.deciding = False

    async def tick(self) -> None:
        """Call every `TICK_SECONDS`."""
        problem: Exception | None = None
        # Every gateway times a canary's absence, since any may have to take over.
        for followed in self._stats.followed.values():
            self._conditions.read(followed.members)
        for step in self._replays.keys() - set(map(_step_of, self._stats.followed.values())):
            self._replays.pop(step).cancel()
        try:
            await self._stats.publish()
            rollouts = list(self._stats.followed.values())
            if not rollouts:
                await self._lock.release()
            self.deciding = bool(rollouts) and await self._lock.hold()
            for followed in rollouts if self.deciding else ():
                try:
                    await self._decide(followed)
                except Refusal as refusal:
                    # The other rollouts are still judged.
                    problem = refusal
        except ConsulError as error:
            self.deciding, problem = False, error
        if problem:
            self._outage.report(problem)
        else:
            self._outage.clear()

    async def hand_over(self) -> None:
        """At shutdown, publishes the last counts and frees the lock for another gateway."""
        with contextlib.suppress(ConsulError, TimeoutError):
            async with asyncio.timeout(_HAND_OVER_SECONDS):
                await self._stats.publish()
                await self._lock.release()

    async def _decide(self, followed: Followed) -> None:
        members = followed.members
        rollout = rollout_of(members[0])
        # After Consul has lost its data, the routes come back a few at a time.
        if rollout.active and len(members) < rollout.size:
            return
        evidence, now = await self._gatherer.evidence(members), self._clock.time()
        move = next_step(rollout, evidence, self._conditions.read(members), now)
        if isinstance(move, Hold):
            if (
                rollout.active
                and rollout.source is Source.REPLAY
                and not evidence.totals.events["replay_done"]
            ):
                self._replay(followed)
            return
        figures = report.figures(rollout, evidence) if rollout.active else None
        change = Change(Action.ROLLOUT, GATEWAY, move.reason, now, figures)

        def revise(routes: Mapping[str, Route]) -> Sequence[Route]:
            # Whatever an operator did meanwhile wins.
            unchanged = all(routes[member.skill] == member for member in members)
            return transitions.moved(members, move, evidence, change) if unchanged else []

        if await self._editor.edit_many([member.skill for member in members], revise):
            level = logging.WARNING if isinstance(move, RollBack | Abort | Pause) else logging.INFO
            more = f" and {len(members) - 1} more" if members[1:] else ""
            log.log(level, "Rollout of %s%s: %s", members[0].skill, more, move.reason)

    def _replay(self, followed: Followed) -> None:
        """Starts the step's replay, or restarts a failed replay at the skill it had reached."""
        step = _step_of(followed)
        if (task := self._replays.get(step)) and (not task.done() or not task.exception()):
            return
        pairs = []
        for route in followed.members:
            rollout = rollout_of(route)
            stable, canary = (
                self._catalogue.contract(route.skill, v) for v in (rollout.stable, rollout.canary)
            )
            if not (stable and canary):
                return
            pairs.append((stable, canary))
        self._replays[step] = self._tasks.start(
            self._replayer.run(pairs, rollout.replay, followed.tallies)
        )


def _step_of(followed: Followed) -> tuple[str, str]:
    return followed.members[0].rollout_id, followed.tallies.pooled.window
