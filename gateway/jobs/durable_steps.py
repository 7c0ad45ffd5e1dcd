"""Answers the requests of a durable skill's function, so that every run sees the same outcomes.

A step that is on record gets its recorded outcome. A new step is held back until the run has asked
for all recorded ones, so a run that departs from its record sends nothing. A step that has to wait,
or that comes after the job has stopped, is not answered at all, because a later run might get
another outcome for it.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from skillway.clock import Clock
from skillway.contracts.replay import StepAnswer
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact, Parent
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.function_run import FunctionRun
from skillway.gateway.jobs.step_runner import TOO_MANY_STEPS, StepOutcome, StepRunner
from skillway.gateway.store.job_documents import Compensation, StepRecord
from skillway.gateway.store.job_journal import Journal, Superseded


class RunOver(Exception):
    """The request comes from a run that has been halted."""


class DurableSteps:
    """Serves the current run of one leg. The methods that take a `parent` raise `RunOver`."""

    def __init__(
        self, journal: Journal, runner: StepRunner, attempts: AttemptLog, clock: Clock
    ) -> None:
        # Another gateway has taken the job over.
        self.superseded = False
        self._journal = journal
        self._runner = runner
        self._attempts = attempts
        self._clock = clock
        self._run = FunctionRun(0, {}, over=True)
        # Identifies the latest run that has made a request.
        self._parent: Parent | None = None
        self._changed = asyncio.Event()

    def begin_run(self) -> FunctionRun:
        missing = {step.name: step.asked_after for step in self._runner.asked_steps()}
        self._run = FunctionRun(self._clock.time(), missing)
        return self._run

    async def end_run(self, run: FunctionRun, *, trusted: bool) -> None:
        """Stores the run's last compensations. A run is not `trusted` if it may have departed."""
        if run.departure or (run.missing and not trusted):
            run.unstored = run.safe_compensations(self._journal.checkpoint.compensations)
        await self._store_compensations(run)

    def missing_steps(self, run: FunctionRun) -> list[StepRecord]:
        return [step for step in self._runner.asked_steps() if step.name in run.missing]

    def notify(self, *_: object) -> None:
        """Wakes every task that waits for a change in the run."""
        self._changed.set()
        self._changed.clear()

    async def wait_for_change(self, until: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until == math.inf else until - self._clock.time()):
                await self._changed.wait()

    async def step(self, parent: Parent, skill: str, arguments_json: str) -> StepAnswer:
        run = self._heard_from(parent)
        name = run.step_names.next(skill, arguments_json)
        run.missing.pop(name, None)
        if run.missing and not self._runner.find(name):
            run.blocked.append(skill)
            run.had_blocked = True
            await self._until(run, lambda: not run.missing)
            run.blocked.remove(skill)
        with self._working_for(run):
            await self._store_if_caught_up(run)
            outcome = await self._outcome(run, StepRecord(0, name, skill, arguments_json))
        if isinstance(outcome, Result):
            step = self._runner.find(name)
            if step and run.missing:
                await self._keep_order(run, step)
            changed = step is not None and step.impact != Impact.NONE
            run.heard_at, run.just_answered = self._clock.time(), True
            if changed:
                run.compensation_wait.note_change(run.heard_at)
            self.notify()
            return StepAnswer(outcome, changed)
        if outcome:
            run.waits.append(outcome)
        # The step gets no answer, unless the skill fails in another branch.
        await self._until(run, lambda: run.failed)
        return StepAnswer(
            Result(skill, self._journal.request.trace_id, error=reports.stopped(skill))
        )

    async def register(self, parent: Parent, calls: Sequence[tuple[str, str]]) -> None:
        """Takes the skill and the arguments of each compensation."""
        run = self._heard_from(parent)
        for call in calls:
            name = run.compensation_names.next(*call)
            run.unstored.append(Compensation(name, *call))
            run.follows_change[name] = run.compensation_wait.is_open
        with self._working_for(run):
            await self._store_if_caught_up(run)

    def acknowledge(self, parent: Parent) -> None:
        run = self._run_of(parent)
        run.heard_at = self._clock.time()
        run.compensation_wait.acknowledge()
        self.notify()

    async def fail(self, parent: Parent) -> None:
        """Stops new steps. The reply ends the run, so it first waits for any compensations."""
        run = self._heard_from(parent)
        run.failed = self._attempts.stopping = True
        while self._clock.time() < (until := run.compensation_wait.until(self._journal.deadline)):
            if run.over:
                raise RunOver
            await self.wait_for_change(until)
        run.heard_at = self._clock.time()

    async def _outcome(self, run: FunctionRun, asked: StepRecord) -> StepOutcome:
        if known := self._runner.find(asked.name):
            return await self._runner.outcome(known)
        if run.failed or self._attempts.stopping:
            return None
        # This refusal is not recorded, so all later steps are refused too. If a smaller step were
        # recorded after it, the next run would seem to depart when it asks for the refused one.
        run.is_full |= not self._runner.has_room_for(asked)
        if run.is_full:
            return Result(asked.skill, "", error=TOO_MANY_STEPS)
        step = self._runner.add(replace(asked, asked_after=self._clock.time() - run.started_at))
        return await self._runner.outcome(step)

    async def _keep_order(self, run: FunctionRun, step: StepRecord) -> None:
        """Holds an outcome back until the run has asked for the steps that preceded it.

        Otherwise a replayed error could end the run before another branch has caught up, and that
        branch would never register its compensation.
        """
        earlier = [s.name for s in self.missing_steps(run) if s.number <= step.ended_after]
        run.held_outcomes += 1
        await self._until(
            run, lambda: bool(run.departure) or run.missing.keys().isdisjoint(earlier)
        )
        run.held_outcomes -= 1

    async def _store_if_caught_up(self, run: FunctionRun) -> None:
        if not (run.missing or run.departure):
            await self._store_compensations(run)

    async def _store_compensations(self, run: FunctionRun) -> None:
        if not run.unstored:
            return
        checkpoint = self._journal.checkpoint
        names = {compensation.name for compensation in checkpoint.compensations}
        fresh, run.unstored = [c for c in run.unstored if c.name not in names], []
        if fresh:
            compensations = (*checkpoint.compensations, *fresh)
            self._journal.checkpoint = replace(checkpoint, compensations=compensations)
            await self._journal.save()

    def _run_of(self, parent: Parent) -> FunctionRun:
        """Each run has its own `Parent` object, so a late request of an earlier run is refused."""
        run = self._run
        if run.parent is None and parent is not self._parent:
            run.parent = self._parent = parent
            self._runner.sides = parent.sides
            self._journal.version = parent.chain[-1].version
        if run.over or run.parent is not parent:
            raise RunOver
        return run

    def _heard_from(self, parent: Parent) -> FunctionRun:
        run = self._run_of(parent)
        run.heard_at, run.just_answered = self._clock.time(), False
        self.notify()
        return run

    @contextlib.contextmanager
    def _working_for(self, run: FunctionRun) -> Iterator[None]:
        """A run is never halted for its silence while the gateway works on one of its requests."""
        run.active += 1
        try:
            yield
        except Superseded:
            self.superseded = True
            raise RunOver from None
        finally:
            run.active -= 1
            run.heard_at = self._clock.time()
            self.notify()

    async def _until(self, run: FunctionRun, ready: Callable[[], bool]) -> None:
        while not (ready() or run.failed or run.over):
            await self._changed.wait()
        if run.over:
            raise RunOver
