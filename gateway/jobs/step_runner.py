"""Makes a durable job's steps and compensations, and stores their outcomes."""

import asyncio
from dataclasses import replace
from itertools import count

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import MIB
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact, Parent
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.call_builder import CallBuilder
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import Compensation, StepRecord
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks

_MOST_STEPS, _MOST_BYTES = 1000, 32 * MIB
TOO_MANY_STEPS = Failure(
    Code.TOO_LARGE,
    Stage.PARSE,
    f"A durable skill may make {_MOST_STEPS:,} steps, with {_MOST_BYTES // MIB} MiB of "
    "arguments and results in all. Divide the work among several jobs.",
)

# None for a step that did not run because its job had stopped.
StepOutcome = Result | Waiting | None


class StepRunner:
    """The steps of one leg. A step outlives the run of the function that asked for it."""

    def __init__(
        self,
        journal: Journal,
        calls: JobCalls,
        builder: CallBuilder,
        attempts: AttemptLog,
        tasks: Tasks,
    ) -> None:
        # The latest run's side in each rollout, which its steps keep to.
        self.sides: dict[str, bool] = {}
        self._journal = journal
        self._calls = calls
        self._builder = builder
        self._attempts = attempts
        self._tasks = tasks
        self._numbers = count(max(journal.steps, default=0) + 1)
        stored = (step for step in journal.steps.values() if not step.is_root)
        # By name and by whether it is a compensation. This includes steps that are not stored yet.
        self._known = {(step.name, step.compensation): step for step in stored}
        self._running: dict[int, asyncio.Task[StepOutcome]] = {}

    @property
    def has_steps(self) -> bool:
        return bool(self._known)

    @property
    def under_way(self) -> bool:
        return bool(self._running)

    def asked_steps(self) -> list[StepRecord]:
        """The steps that any run has asked for, without the compensations."""
        return [self._journal.latest(s) for s in self._known.values() if not s.compensation]

    def find(self, name: str) -> StepRecord | None:
        step = self._known.get((name, False))
        return self._journal.latest(step) if step else None

    def has_room_for(self, step: StepRecord) -> bool:
        size = sum(map(_size, self._journal.steps.values())) + _size(step)
        return len(self._known) < _MOST_STEPS and size <= _MOST_BYTES

    def add(self, step: StepRecord) -> StepRecord:
        """Gives a new step its number."""
        step = self._known[step.name, step.compensation] = replace(step, number=next(self._numbers))
        return step

    async def outcome(self, step: StepRecord) -> StepOutcome:
        """Replays the step's result, or else makes the step or waits for it."""
        if step.result is None:
            return await asyncio.shield(self._task_for(step))
        call = self._builder.call(step, self._parent())
        self._calls.publish_replay(self._builder.record(step, call, step.result))
        return step.result

    async def stop(self) -> None:
        """Lets no further step start, and cancels reads and child jobs."""
        self._attempts.stopping = True
        for step in self._unfinished():
            await self._calls.interrupt(step)

    async def settle(self) -> list[Waiting]:
        """Stops the steps and stores how each ended, whether or not the function is running.

        A child job may be suspended during its own undo. The result then says what it waits for.
        """
        await self.stop()
        tasks = [*map(self._task_for, self._unfinished()), *self._running.values()]
        outcomes = [await task for task in tasks]
        if waits := [each for each in outcomes if isinstance(each, Waiting) and each.is_job]:
            return waits
        for step in self._unfinished():
            call, stopped = self._builder.call(step, self._parent()), reports.stopped(step.skill)
            await self._store(step, self._builder.refusal_record(step, call, stopped))
        return []

    async def compensate(self, compensation: Compensation, give_up_at: float) -> Waiting | None:
        """Runs the compensation, unless an earlier leg has stored its result."""
        name, skill, arguments = compensation.name, compensation.skill, compensation.arguments_json
        known = self._known.get((name, True))
        step = known or self.add(StepRecord(0, name, skill, arguments, compensation=True))
        step = self._journal.latest(step)
        outcome = None if step.result else await self._make(step, give_up_at)
        return outcome if isinstance(outcome, Waiting) else None

    def _task_for(self, step: StepRecord) -> asyncio.Task[StepOutcome]:
        """Every run that asks for an unfinished step waits for the same task."""
        if step.number not in self._running:
            give_up_at = self._calls.instance_deadline()
            task = self._running[step.number] = self._tasks.start(self._make(step, give_up_at))
            task.add_done_callback(lambda _: self._running.pop(step.number))
        return self._running[step.number]

    async def _make(self, step: StepRecord, give_up_at: float) -> StepOutcome:
        record = await self._calls.try_until(step, self._parent(), give_up_at)
        if isinstance(record, Waiting):
            # A waiting step is stored too, so that the next run must ask for it again.
            if step.number not in self._journal.steps:
                await self._journal.save(step)
            return record
        error = record.result.error
        harmless = error and (not record.ran or (error.retryable and record.impact is Impact.NONE))
        # The stop itself may have caused this error, so the skill must not see it.
        if harmless and self._attempts.is_stopped(step):
            return None
        await self._store(step, record)
        return record.result

    async def _store(self, step: StepRecord, record: CallRecord) -> None:
        last = max(known.number for known in self._known.values())
        await self._journal.save(
            replace(
                self._journal.latest(step),
                result=record.result,
                impact=record.impact,
                held=record.held,
                ended_after=last,
            )
        )
        await self._calls.conclude(step, record)

    def _parent(self) -> Parent:
        return self._builder.step_parent(self.sides)

    def _unfinished(self) -> list[StepRecord]:
        steps = self._journal.steps.values()
        return [step for step in steps if not (step.is_root or step.result or step.compensation)]


def _size(step: StepRecord) -> int:
    return len(step.arguments_json) + (len(step.result.data_json) if step.result else 0)
