"""Finds the jobs that need a gateway, and runs the legs that the engine assigns to this one."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import partial

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.replay import StepAnswer
from skillway.gateway.access.nesting import Parent
from skillway.gateway.jobs.durable import DurableLeg
from skillway.gateway.jobs.durable_steps import DurableSteps, RunOver
from skillway.gateway.jobs.engine import Engine
from skillway.gateway.jobs.intake import JobIntake
from skillway.gateway.jobs.leg import RunningLeg
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import POLL_SECONDS, JobWatch
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.heartbeats import Heartbeats
from skillway.gateway.store.job_journal import Journal, Superseded
from skillway.gateway.store.jobs import JobRecords, Leg
from skillway.gateway.store.store import when_possible
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

# A gateway whose heartbeat is this old is taken for dead.
SILENT_SECONDS = 10
_SWEEP_SECONDS, _TAKEOVER_SECONDS, _PRUNE_SECONDS = 0.5, 2, 60
# A leg that the engine has not delivered for this long is replaced by a new leg.
_DELIVERY_SECONDS = 9
# Gateways' clocks may differ by this much.
_SKEW_SECONDS = 5
# A stopping gateway waits this long for the jobs that callers are waiting for, and for the calls
# that no other gateway could take over.
_CALLERS_SECONDS, _CALLS_SECONDS = 30, 120


class Scheduler:
    """Wakes jobs that are due, takes over those of dead gateways, and hands its own over."""

    def __init__(
        self,
        gateway: str,
        build_leg: Callable[[Journal], RunningLeg],
        intake: JobIntake,
        engine: Engine,
        watch: JobWatch,
        tokens: JobTokens,
        records: JobRecords,
        database: Database,
        heartbeats: Heartbeats,
        clock: Clock,
    ) -> None:
        self._gateway = gateway
        self._build_leg = build_leg
        self._intake = intake
        self._engine = engine
        self._watch = watch
        self._tokens = tokens
        self._records = records
        self._clock = clock
        self._database = database
        self._heartbeats = heartbeats
        self._takeovers, self._upkeep, self._legs = Tasks(), Tasks(), Tasks()
        self._tasks: dict[Leg, asyncio.Task[None]] = {}
        self._running: dict[str, RunningLeg] = {}
        self._taking = True
        self._idle_since: dict[Leg, float] = {}
        self._recovering = asyncio.Lock()

    @property
    def running(self) -> int:
        return len(self._running)

    def start(self) -> None:
        """Call this once the gateway has its first snapshot of the skills."""
        self._takeovers.every(_TAKEOVER_SECONDS, self._take_over)
        self._takeovers.every(_PRUNE_SECONDS, self._prune)
        self._upkeep.spawn(self._take_assignments())
        self._upkeep.every(0, self._sweep)
        self._upkeep.every(POLL_SECONDS, when_possible(self._save_progress))

    async def hand_over(self) -> None:
        """Leaves this gateway's jobs to the others, or to itself after a restart."""
        self._taking = False
        self._intake.close()
        await self._takeovers.close()
        since = self._clock.monotonic()
        while self._is_needed(self._clock.monotonic() - since):  # noqa: ASYNC110 (a timed wait)
            await asyncio.sleep(0.02)
        await self._upkeep.close()
        await self._legs.close()
        with contextlib.suppress(StoreDown):
            await self._records.release(self._gateway)
        self._watch.close()

    async def step(self, parent: Parent, skill: str, arguments_json: str) -> StepAnswer:
        """Serves `WorkflowService.Step`. Raises `RunOver`."""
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
            # A gateway that was wrongly taken for dead may be given its own leg again.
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
        running = self._running[leg.job_id] = self._build_leg(journal)
        try:
            await running.run()
        except Superseded:
            log.warning("Another gateway has taken over the job %s", leg.job_id)
        finally:
            if self._running.get(leg.job_id) is running:
                del self._running[leg.job_id]
            self._watch.changed(leg.job_id)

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
        """The ids of the jobs that wait for a token which this gateway has."""
        tokens = self._tokens
        if not tokens:
            return []
        since, tokens.unseen_since = tokens.unseen_since, self._clock.time() - _SKEW_SECONDS
        try:
            return list(filter(tokens.get, await self._records.wanting_token(since)))
        except StoreDown:
            tokens.unseen_since = min(since, tokens.unseen_since)
            raise

    async def _save_progress(self) -> None:
        fresh = {
            job: leg.progress for job, leg in self._running.items() if not leg.progress.is_saved
        }
        if latest := {job: progress.value for job, progress in fresh.items() if progress.value}:
            await self._records.save_progress(self._gateway, latest)
            for job, progress in fresh.items():
                progress.is_saved = progress.value is latest[job]
                self._watch.changed(job)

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
            # The job's row is authoritative, so a leg that the engine has lost can be replaced.
            if lost := [leg for leg in idle if now - self._idle_since[leg] > _DELIVERY_SECONDS]:
                log.warning("%d jobs were not taken up in time, and start anew", len(lost))
                await self._records.release(*lost)
            elif idle:
                self._takeovers.spawn(self._recover(idle, alive))

    async def _recover(self, idle: list[Leg], alive: set[str]) -> None:
        """Runs in a task of its own, since the engine may be slow. Only one runs at a time."""
        if not self._recovering.locked():
            async with self._recovering:
                with contextlib.suppress(Refusal):
                    if over := await self._engine.recover(idle, alive):
                        await self._records.release(*over)

    async def _prune(self) -> None:
        with contextlib.suppress(StoreDown):
            if alive := await self._alive():
                await self._engine.prune(alive)

    async def _alive(self) -> set[str]:
        """The live gateways. Empty just after a store outage, when all heartbeats are stale."""
        if self._database.since_outage < _SKEW_SECONDS:
            return set()
        since, heard = self._clock.time() - SILENT_SECONDS, await self._heartbeats.read()
        return {self._gateway, *(gateway for gateway, at in heard.items() if at > since)}
