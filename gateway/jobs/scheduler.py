"""Finds the jobs that need a gateway, and runs the legs that the engine assigns to this one."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import partial

from skillway.contracts.errors import Refusal
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Parent
from skillway.gateway.jobs.durable import DurableLeg
from skillway.gateway.jobs.durable_steps import DurableSteps, RunOver
from skillway.gateway.jobs.engine import Engine
from skillway.gateway.jobs.intake import JobIntake
from skillway.gateway.jobs.leg import RunningLeg
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.watch import POLL_SECONDS
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.heartbeats import Heartbeats
from skillway.gateway.store.job_journal import Journal, Superseded
from skillway.gateway.store.jobs import Leg
from skillway.gateway.store.store import when_possible
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

# A gateway whose heartbeat is this old is taken for dead.
SILENT_SECONDS = 10
_SWEEP_SECONDS, _TAKEOVER_SECONDS, _PRUNE_SECONDS = 0.5, 2, 60
_DELIVERY_SECONDS = 9
# Gateways' clocks may differ by this much.
_SKEW_SECONDS = 5
# As it stops, a gateway waits this long for callers of durable skills, and for calls that need it.
_CALLERS_SECONDS, _CALLS_SECONDS = 30, 120


class Scheduler:
    """Wakes jobs that are due, takes over those of dead gateways, and hands its own over."""

    def __init__(
        self,
        gateway: str,
        parts: CallParts,
        intake: JobIntake,
        engine: Engine,
        database: Database,
        heartbeats: Heartbeats,
    ) -> None:
        self._gateway = gateway
        self._parts = parts
        self._records = parts.records
        self._clock = parts.clock
        self._intake = intake
        self._engine = engine
        self._database = database
        self._heartbeats = heartbeats
        self._seeking, self._upkeep, self._legs = Tasks(), Tasks(), Tasks()
        self._tasks: dict[Leg, asyncio.Task[None]] = {}
        self._running: dict[str, RunningLeg] = {}
        self._taking = True
        self._idle_since: dict[Leg, float] = {}
        self._reviving = asyncio.Lock()

    @property
    def running(self) -> int:
        return len(self._running)

    def start(self) -> None:
        """Call it once the gateway knows the skills."""
        self._seeking.every(_TAKEOVER_SECONDS, self._take_over)
        self._seeking.every(_PRUNE_SECONDS, self._prune)
        self._upkeep.spawn(self._take_assignments())
        self._upkeep.every(0, self._sweep)
        self._upkeep.every(POLL_SECONDS, when_possible(self._save_progress))

    async def hand_over(self) -> None:
        """Leaves this gateway's jobs to the others, or to itself after a restart."""
        self._taking = False
        self._intake.close()
        await self._seeking.close()
        since = self._clock.monotonic()
        while self._is_needed(self._clock.monotonic() - since):  # noqa: ASYNC110 (it goes by time)
            await asyncio.sleep(0.02)
        await self._upkeep.close()
        await self._legs.close()
        with contextlib.suppress(StoreDown):
            await self._records.release(self._gateway)
        self._parts.watch.close()

    async def step(self, parent: Parent, skill: str, arguments_json: str) -> Result:
        """For a durable skill's `context.invoke`. Raises `RunOver`."""
        return await self._steps_of(parent).step(parent, skill, arguments_json)

    async def register(
        self, parent: Parent, calls: Sequence[tuple[str, str]], failed: bool
    ) -> None:
        """Serves `WorkflowService.Register`. Raises `RunOver`."""
        steps = self._steps_of(parent)
        if calls:
            await steps.register(parent, calls)
        if failed:
            await steps.fail(parent)
        elif not calls:
            steps.acknowledge(parent)

    def _steps_of(self, parent: Parent) -> DurableSteps:
        leg = self._running.get(parent.call_id)
        if not (leg and isinstance(leg.work, DurableLeg)):
            raise RunOver
        return leg.work.steps

    def _is_needed(self, waited: float) -> bool:
        awaited = self._intake.waiting and self._tasks and waited < _CALLERS_SECONDS
        tied = any(leg.needs_this_gateway for leg in self._running.values())
        return bool(awaited or (tied and waited < _CALLS_SECONDS))

    async def _take_assignments(self) -> None:
        while True:
            leg, over = await self._engine.assignments.get()
            # This gateway may have been taken for dead, and be given its own leg again.
            if earlier := self._tasks.get(leg):
                earlier.cancel()
            task = self._tasks[leg] = self._legs.spawn(self._run(leg))
            task.add_done_callback(partial(self._ended, leg, over))

    def _ended(self, leg: Leg, over: Callable[[], None], task: asyncio.Task[None]) -> None:
        if self._tasks.get(leg) is task:
            del self._tasks[leg]
        over()

    async def _run(self, leg: Leg) -> None:
        if (journal := await Journal.open(self._database, leg, self._gateway)) is None:
            return
        running = self._running[leg.job_id] = RunningLeg(self._parts, journal)
        try:
            await running.run()
        except Superseded:
            log.warning("Another gateway has taken over the job %s", leg.job_id)
        finally:
            if self._running.get(leg.job_id) is running:
                del self._running[leg.job_id]
            self._parts.watch.changed(leg.job_id)

    async def _sweep(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SWEEP_SECONDS):
                await self._intake.nudged.wait()
        self._intake.nudged.clear()
        with contextlib.suppress(StoreDown):
            due, cancelled = await self._records.due(self._gateway)
            for job_id in cancelled:
                if running := self._running.get(job_id):
                    running.cancel()
            if self._taking and (due := due + await self._with_token_here()):
                for leg in await self._records.start_legs(due, self._gateway):
                    self._upkeep.spawn(self._engine.start(leg))

    async def _with_token_here(self) -> list[str]:
        """Jobs that wait for a token which this gateway has."""
        tokens = self._parts.tokens
        if not tokens:
            return []
        since, tokens.unseen_since = tokens.unseen_since, self._clock.time() - _SKEW_SECONDS
        try:
            return list(filter(tokens.get, await self._records.wanting_token(since)))
        except StoreDown:
            tokens.unseen_since = min(since, tokens.unseen_since)
            raise

    async def _save_progress(self) -> None:
        fresh = {job_id: leg for job_id, leg in self._running.items() if not leg.progress_is_saved}
        if latest := {job_id: leg.progress for job_id, leg in fresh.items() if leg.progress}:
            await self._records.save_progress(self._gateway, latest)
            for job_id, leg in fresh.items():
                leg.progress_is_saved = leg.progress is latest[job_id]
                self._parts.watch.changed(job_id)

    async def _take_over(self) -> None:
        with contextlib.suppress(Refusal):
            now = self._clock.time()
            legs = await self._records.legs_under_way(now - _SKEW_SECONDS)
            if not (alive := await self._alive() if legs else set[str]()):
                self._idle_since = {}
                return
            others = alive - {self._gateway}
            idle = [leg for leg, by in legs.items() if by not in others and leg not in self._tasks]
            self._idle_since = {leg: self._idle_since.get(leg, now) for leg in idle}
            # The rows are the truth. A leg that the engine does not deliver gives way to a new one.
            if lost := [leg for leg in idle if now - self._idle_since[leg] > _DELIVERY_SECONDS]:
                log.warning("%d jobs were not taken up in time, and start anew", len(lost))
                await self._records.release(*lost)
            elif idle:
                self._seeking.spawn(self._revive(idle, alive))

    async def _revive(self, idle: list[Leg], alive: set[str]) -> None:
        """In a task of its own, since the engine may be slow. Only one runs at a time."""
        if not self._reviving.locked():
            async with self._reviving:
                with contextlib.suppress(Refusal):
                    if over := await self._engine.revive(idle, alive):
                        await self._records.release(*over)

    async def _prune(self) -> None:
        with contextlib.suppress(StoreDown):
            if alive := await self._alive():
                await self._engine.prune(alive)

    async def _alive(self) -> set[str]:
        """Empty just after an outage of the store, in which nobody could write a heartbeat."""
        if self._database.since_outage < _SKEW_SECONDS:
            return set()
        since, heard = self._clock.time() - SILENT_SECONDS, await self._heartbeats.read()
        return {self._gateway, *(gateway for gateway, at in heard.items() if at > since)}
