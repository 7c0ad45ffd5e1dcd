"""Answers a durable skill's requests from its record, and makes the steps that are new.

A step that is on record gets its recorded outcome. A new one is held back until the run has asked
for all that are on record, so a run that departs from its record sends nothing. A step that has to
wait, or that comes after the job has stopped, is not answered at all: the skill must never see an
outcome that a later run would not see too.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from msgspec import structs

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import MIB
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact, Parent, Purpose
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.function_run import FunctionRun
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import Compensation, StepRecord
from skillway.gateway.store.job_journal import Journal, Superseded
from skillway.tasks import Tasks

MOST_STEPS, MOST_BYTES = 1000, 32 * MIB

# None for a step that the job's stop has kept from running.
_Made = Result | Waiting | None


class RunOver(Exception):
    """The request is of a run that has been halted."""


class DurableSteps:
    """The steps and compensations of one leg, across all runs of the function."""

    def __init__(self, parts: CallParts, journal: Journal, calls: JobCalls, tasks: Tasks) -> None:
        self.superseded = False
        self._parts = parts
        self._journal = journal
        self._calls = calls
        self._tasks = tasks
        self._numbers = count(max(journal.steps, default=0) + 1)
        stored = (step for step in journal.steps.values() if not step.is_root)
        self._known = {(step.name, step.compensation): step for step in stored}
        self._making: dict[int, asyncio.Task[_Made]] = {}
        self._run = FunctionRun(0, {}, over=True)
        self._parent: Parent | None = None
        self._changed = asyncio.Event()

    @property
    def any(self) -> bool:
        return bool(self._known)

    @property
    def under_way(self) -> bool:
        return bool(self._making)

    def begin_run(self) -> FunctionRun:
        missing = {s.name: s.asked_after for s in self._known.values() if not s.compensation}
        self._run = FunctionRun(self._parts.clock.time(), missing)
        return self._run

    def missing_steps(self, run: FunctionRun) -> list[StepRecord]:
        return [self._current(self._known[name, False]) for name in run.missing]

    def notify(self, *_: object) -> None:
        self._changed.set()
        self._changed.clear()

    async def change(self, until: float = math.inf) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(
                None if until == math.inf else until - self._parts.clock.time()
            ):
                await self._changed.wait()

    async def step(self, parent: Parent, skill: str, arguments_json: str) -> Result:
        """Raises `RunOver`."""
        run = self._heard_from(parent)
        name = run.step_names.next(skill, arguments_json)
        run.missing.pop(name, None)
        made: _Made = None
        if (name, False) not in self._known and run.missing:
            run.blocked.append(skill)
            run.had_blocked = True
            await self._until(run, lambda: not run.missing)
            run.blocked.remove(skill)
        with self._working_for(run):
            await self._store_if_caught_up(run)
            if step := self._known.get((name, False)):
                made = await self._outcome(self._current(step))
            elif not (run.failed or self._calls.stopping):
                asked_after = self._parts.clock.time() - run.started_at
                made = await self._new(
                    run, StepRecord(0, name, skill, arguments_json, False, asked_after)
                )
        if isinstance(made, Result):
            await self._keep_order(run, name)
            step = self._known.get((name, False))
            changed = step is not None and self._current(step).impact != Impact.NONE
            run.heard_at, run.just_answered = self._parts.clock.time(), True
            run.compensation_wait.note_outcome(run.heard_at, changed=changed)
            self.notify()
            return made
        if made:
            run.waits.append(made)
        # It gets no answer, unless the skill fails in another branch.
        await self._until(run, lambda: run.failed)
        run.compensation_wait.note_outcome(self._parts.clock.time(), changed=False)
        return Result(skill, self._journal.request.trace_id, error=reports.stopped(skill))

    async def register(self, parent: Parent, calls: Sequence[tuple[str, str]]) -> None:
        run = self._heard_from(parent)
        for call in calls:
            name = run.compensation_names.next(*call)
            run.unstored.append(Compensation(name, *call))
            run.follows_change[name] = run.compensation_wait.is_open
            run.compensation_wait.note_compensation()
        with self._working_for(run):
            await self._store_if_caught_up(run)

    def acknowledge(self, parent: Parent) -> None:
        run = self._run_of(parent)
        run.heard_at = self._parts.clock.time()
        run.compensation_wait.acknowledge()
        self.notify()

    async def fail(self, parent: Parent) -> None:
        """Stops new steps. The skill ends its run on the reply, so that waits for compensations."""
        run, clock = self._heard_from(parent), self._parts.clock
        run.failed = self._calls.stopping = True
        while clock.time() < (until := run.compensation_wait.until(self._journal.deadline)):
            if run.over:
                raise RunOver
            await self.change(until)
        run.heard_at = clock.time()

    async def end_run(self, run: FunctionRun, *, trusted: bool) -> None:
        """Stores the run's last compensations. A run is not `trusted` if it may have departed."""
        if run.departure or (run.missing and not trusted):
            run.unstored = run.safe_compensations(self._journal.checkpoint.compensations)
        await self._store_compensations(run)

    async def _store_if_caught_up(self, run: FunctionRun) -> None:
        if not (run.missing or run.departure):
            await self._store_compensations(run)

    async def _store_compensations(self, run: FunctionRun) -> None:
        stored = self._journal.checkpoint.compensations
        names = {compensation.name for compensation in stored} if run.unstored else set()
        fresh, run.unstored = [c for c in run.unstored if c.name not in names], []
        if fresh:
            self._journal.checkpoint = replace(
                self._journal.checkpoint, compensations=(*stored, *fresh)
            )
            await self._journal.save()

    async def stop(self) -> None:
        """No step starts any more. Reads are cancelled, and so are steps that are jobs."""
        self._calls.stopping = True
        for step in self._unfinished():
            if not step.sent:
                await self._calls.cancel_child(step)
            elif all(sent.effect is Effect.READ for sent in step.sent):
                self._calls.forget(step.sent)
        self.notify()

    async def settle(self) -> list[Waiting]:
        """Finds out what became of each step, whether or not the skill is there to ask.

        A step that is a job may have to wait in its own undo. Then this gives what it waits for.
        """
        await self.stop()
        tasks = [*map(self._task_for, self._unfinished()), *self._making.values()]
        made = [await task for task in tasks]
        if waits := [each for each in made if isinstance(each, Waiting) and each.is_job]:
            return waits
        for step in self._unfinished():
            stopped = Result(
                step.skill, self._journal.request.trace_id, error=reports.stopped(step.skill)
            )
            call = self._calls.call(step, self._step_parent())
            await self._store(step, self._calls.record(step, call, stopped))
        return []

    async def compensate(self, compensation: Compensation, give_up_at: float) -> Waiting | None:
        key = compensation.name, True
        if key not in self._known:
            call = compensation.name, compensation.skill, compensation.arguments_json
            self._known[key] = StepRecord(next(self._numbers), *call, compensation=True)
        step = self._current(self._known[key])
        made = None if step.result else await self._make(step, give_up_at)
        return made if isinstance(made, Waiting) else None

    def _run_of(self, parent: Parent) -> FunctionRun:
        run = self._run
        if run.parent is None and parent is not self._parent:
            run.parent = self._parent = parent
            self._journal.version = parent.chain[-1].version
        if run.over or run.parent is not parent:
            raise RunOver
        return run

    def _heard_from(self, parent: Parent) -> FunctionRun:
        run = self._run_of(parent)
        run.heard_at, run.just_answered = self._parts.clock.time(), False
        self.notify()
        return run

    @contextlib.contextmanager
    def _working_for(self, run: FunctionRun) -> Iterator[None]:
        run.active += 1
        try:
            yield
        except Superseded:
            self.superseded = True
            raise RunOver from None
        finally:
            run.active -= 1
            run.heard_at = self._parts.clock.time()
            self.notify()

    async def _until(self, run: FunctionRun, ready: Callable[[], bool]) -> None:
        while not (ready() or run.failed or run.over):
            await self._changed.wait()
        if run.over:
            raise RunOver

    async def _keep_order(self, run: FunctionRun, name: str) -> None:
        """An outcome waits for the steps that were asked for before it came.

        Otherwise an error could end a run before another branch has got as far as it once did, and
        that branch would never register its compensation.
        """
        if not (run.missing and (step := self._known.get((name, False)))):
            return
        last = self._current(step).ended_after
        earlier = [each for each in run.missing if self._known[each, False].number <= last]
        run.held_outcomes += 1
        await self._until(
            run, lambda: bool(run.departure) or run.missing.keys().isdisjoint(earlier)
        )
        run.held_outcomes -= 1

    async def _new(self, run: FunctionRun, step: StepRecord) -> _Made:
        size = sum(map(_size, self._journal.steps.values())) + _size(step)
        # This refusal is not recorded. If a smaller step were recorded after it, the next run
        # would seem to depart when it asks for the refused one.
        run.is_full |= len(self._known) >= MOST_STEPS or size > MOST_BYTES
        if run.is_full:
            message = (
                f"A durable skill may make {MOST_STEPS:,} steps, with {MOST_BYTES // MIB} MiB of "
                "arguments and results in all. Divide the work among several jobs."
            )
            return Result(step.skill, "", error=Failure(Code.TOO_LARGE, Stage.PARSE, message))
        step = self._known[step.name, False] = replace(step, number=next(self._numbers))
        return await self._outcome(step)

    async def _outcome(self, step: StepRecord) -> _Made:
        if step.result is None:
            return await asyncio.shield(self._task_for(step))
        call = self._calls.call(step, self._step_parent())
        record = self._calls.record(step, call, step.result)
        # The first run's row in the audit log stays as it is.
        own_id = f"{record.id}/{int(record.started_at * 1000):x}"
        self._parts.dispatcher.publish(
            structs.replace(
                record, id=own_id, replayed=True, resumed=True, job_id=self._journal.request.id
            )
        )
        return step.result

    def _task_for(self, step: StepRecord) -> asyncio.Task[_Made]:
        """A step outlives the run that asked for it, and the next run waits for the same task."""
        if step.number not in self._making:
            give_up_at = self._calls.instance_deadline()
            task = self._making[step.number] = self._tasks.start(self._make(step, give_up_at))
            task.add_done_callback(lambda _: self._making.pop(step.number))
        return self._making[step.number]

    async def _make(self, step: StepRecord, give_up_at: float) -> _Made:
        record = await self._calls.persist(step, self._step_parent(), give_up_at)
        if isinstance(record, Waiting):
            # It must be on record, so that the next run is held to it.
            if step.number not in self._journal.steps:
                await self._journal.save(step)
            return record
        error = record.result.error
        harmless = error and (not record.ran or (error.retryable and record.impact is Impact.NONE))
        # A read that the stop has cut off looks like one whose process was lost.
        if harmless and self._calls.stopping and not step.compensation:
            return None
        await self._store(step, record)
        return record.result

    async def _store(self, step: StepRecord, record: CallRecord) -> None:
        last = max(known.number for known in self._known.values())
        await self._journal.save(
            replace(
                self._current(step),
                result=record.result,
                impact=record.impact,
                held=record.held,
                ended_after=last,
            )
        )
        await self._calls.conclude(step, record)

    def _step_parent(self) -> Parent:
        """Made from the job, since steps also run while the skill itself does not."""
        request, catalogue = self._journal.request, self._parts.catalogue
        versions = (*request.chain, (request.skill, self._journal.version))
        chain = tuple(filter(None, (catalogue.contract(*version) for version in versions)))
        return Parent(
            request.id,
            chain,
            request.session,
            math.inf,
            request.unconfirmed_chat,
            Purpose.COMPENSATION if request.compensation else Purpose.CALLER,
            {},
            request.id,
            self._parent.sides if self._parent else {},
        )

    def _current(self, step: StepRecord) -> StepRecord:
        return self._journal.steps.get(step.number, step)

    def _unfinished(self) -> list[StepRecord]:
        steps = self._journal.steps.values()
        return [
            step for step in steps if not step.is_root and not (step.result or step.compensation)
        ]


def _size(step: StepRecord) -> int:
    return len(step.arguments_json) + (len(step.result.data_json) if step.result else 0)
