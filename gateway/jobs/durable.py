"""One leg of a durable job: it runs the skill until that ends or waits, and undoes a failure.

The skill's function is run again whenever it is lost. It is also run again before an undo, with new
steps refused, because only the function knows which compensation belongs to its last step.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from skillway.contracts.errors import Code, Failure
from skillway.contracts.replay import cannot_finish, departed
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.calls import JobCalls, pauses
from skillway.gateway.jobs.durable_steps import DurableSteps
from skillway.gateway.jobs.function_run import FunctionRun
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import RunOutcome
from skillway.gateway.store.job_journal import Journal, Superseded
from skillway.tasks import Tasks

# Of runs in a row that are lost while no step is under way. The skill may be what kills them.
_MOST_LOSSES = 5
# A job that has stopped waits for an instance on which to run once more: for the rest of its
# timeout, within these bounds.
_LAST_RUN_SECONDS, _LONGEST_LAST_RUN_SECONDS = 20, 60
_LEAST_UNDO_SECONDS = 60
_INTERRUPTED = (Ending.LOST, Ending.TIMED_OUT)


class DurableLeg:
    """Starts and halts the runs of the function. `steps` answers what they ask for."""

    def __init__(self, parts: CallParts, journal: Journal, calls: JobCalls, tasks: Tasks) -> None:
        self.steps = DurableSteps(parts, journal, calls, tasks)
        self._clock = parts.clock
        self._catalogue = parts.catalogue
        self._journal = journal
        self._skill = journal.request.skill
        self._calls = calls
        self._tasks = tasks
        # Why the job must not go on, and since when.
        self._stop: Failure | None = None
        self._stopped_at = math.inf
        self._attempts = self._earlier_attempts()

    def cancel(self) -> None:
        self._halt(reports.cancelled(self._skill))

    async def run(self, hopeless: Failure | None) -> CallRecord | Waiting:
        """With `hopeless`, it goes straight to the undo."""
        journal = self._journal
        failure = journal.checkpoint.failure or hopeless
        if failure is None:
            ending = await self._until_it_ends()
            if isinstance(ending, list):
                return reports.of_waits(journal.request, ending)
            if isinstance(ending, Result):
                waits = await self.steps.settle()
                return (
                    reports.of_waits(journal.request, waits)
                    if waits
                    else self._record(ending, None)
                )
            failure = ending
        if journal.checkpoint.failure is None:
            journal.checkpoint = replace(journal.checkpoint, failure=failure)
            await journal.save()
        if waits := await self.steps.settle() or await self._undo():
            return reports.of_waits(journal.request, waits)
        contract = self._catalogue.contract(self._skill, journal.version)
        steps = (journal.steps[number] for number in sorted(journal.steps) if number)
        unsure = journal.checkpoint.may_lack_compensation
        failure, impact = reports.with_steps(
            failure, journal.request.id, contract, steps, may_lack_compensation=unsure
        )
        result = Result(self._skill, journal.request.trace_id, "null", failure, journal.version)
        return self._record(result, impact if self.steps.any else None)

    async def _until_it_ends(self) -> Result | Failure | list[Waiting]:
        waits, losses = pauses(), 0
        while True:
            if self._stop and not self.steps.any:
                return self._stop
            run, recorded = self.steps.begin_run(), len(self._journal.steps)
            outcome = await self._supervise(run)
            self._note_open_wait(run)
            if run.departure or not isinstance(outcome, CallRecord):
                await self.steps.end_run(run, trusted=run.failed)
                if run.suspended and self._stop:
                    # A cancellation came just after the halt, so the undo still needs a last run.
                    continue
                return self._after_halt(run, outcome)
            ran = [attempt for attempt in outcome.attempts if attempt.ran]
            error = outcome.result.error
            if not (error and (ran[-1].ending in _INTERRUPTED if ran else error.retryable)):
                return await self._after_end(run, outcome)
            if ran:
                fruitful = self.steps.under_way or len(self._journal.steps) > recorded
                losses = 0 if fruitful else losses + 1
            await asyncio.sleep(next(waits))
            if failure := self._reason_to_give_up(error, losses, bool(ran)):
                return failure

    async def _supervise(self, run: FunctionRun) -> CallRecord | Waiting | None:
        """None if the run was halted."""
        calls, deadline = self._calls, self._journal.deadline
        if self._clock.time() >= deadline:
            self._halt(reports.timed_out(self._skill))
        calls.latest.pop(0, None)
        calls.stopping = self._stop is not None
        # A last run before an undo needs a moment, whatever time the job has left.
        until = max(deadline, self._clock.time() + (_LAST_RUN_SECONDS if self._stop else 1))
        attempt = self._tasks.start(calls.try_once(calls.root, None, until))
        attempt.add_done_callback(self.steps.notify)
        try:
            while not attempt.done():
                if self.steps.superseded:
                    raise Superseded
                if self._clock.time() >= deadline and not run.failed:
                    self._halt(reports.timed_out(self._skill))
                halt_at = run.halt_at(deadline, stopping=self._stop is not None)
                if self._clock.time() < halt_at:
                    await self.steps.change(min(halt_at, math.inf if calls.stopping else deadline))
                elif run.is_stalled:
                    self._depart(run)
                else:
                    run.suspended = not calls.stopping
                    break
        finally:
            run.over = True
            self.steps.notify()
            attempt.cancel()
            await asyncio.wait([attempt])
        if record := calls.latest.get(0):
            self._note_attempts(_counted(record.attempts, self._stop, run))
        return None if attempt.cancelled() else attempt.result()

    def _depart(self, run: FunctionRun) -> None:
        """Stops the job, but lets the run's other branches register their compensations."""
        instead = run.blocked[0] if run.blocked else None
        run.departure = departed(self._skill, self.steps.missing_steps(run)[0].skill, instead)
        if run.held_outcomes:
            run.heard_at = self._clock.time()
        self._halt(run.departure)
        self.steps.notify()

    def _note_open_wait(self, run: FunctionRun) -> None:
        """Notes whether the run ended before it had registered all of its compensations."""
        checkpoint = self._journal.checkpoint
        # A run that has not repeated every step cannot clear the doubt that an earlier run left.
        earlier = checkpoint.may_lack_compensation and bool(run.missing)
        unsure = run.compensation_wait.is_open or earlier
        self._journal.checkpoint = replace(checkpoint, may_lack_compensation=unsure)

    def _after_halt(
        self, run: FunctionRun, outcome: CallRecord | Waiting | None
    ) -> Failure | list[Waiting]:
        if failure := run.departure or self._stop:
            return failure
        if run.failed:
            return cannot_finish(self._skill, "it failed, and did not end.")
        return [outcome] if isinstance(outcome, Waiting) else run.waits

    async def _after_end(self, run: FunctionRun, record: CallRecord) -> Result | Failure:
        error = record.result.error
        if error is None:
            left_out = [
                step
                for step in self.steps.missing_steps(run)
                if step.impact != Impact.NONE or step.result is None
            ]
            if not left_out:
                return record.result
            await self.steps.end_run(run, trusted=False)
            return departed(self._skill, left_out[0].skill, None)
        if not record.ran and self.steps.any:
            return self._stop or cannot_finish(self._skill, error.message)
        # A run that asked for something new before it failed may have departed.
        await self.steps.end_run(run, trusted=not run.had_blocked)
        return self._stop or error

    def _reason_to_give_up(self, error: Failure, losses: int, ran: bool) -> Failure | None:
        now = self._clock.time()
        if losses >= _MOST_LOSSES:
            cause = f"{losses} runs of it in a row were lost, and it may be what stops them."
            return cannot_finish(self._skill, cause)
        if self._stop:
            left = max(self._journal.deadline - self._stopped_at, _LAST_RUN_SECONDS)
            late = now > self._stopped_at + min(left, _LONGEST_LAST_RUN_SECONDS)
            return self._stop if late else None
        if now < self._journal.deadline or ran:
            return None
        cause = "no instance that could run it came back within its timeout."
        return cannot_finish(self._skill, cause) if self.steps.any else error

    async def _undo(self) -> list[Waiting]:
        """The latest first. Each gets its own time, so one that fails leaves the others theirs."""
        waits = []
        for compensation in reversed(self._journal.checkpoint.compensations):
            seconds = max(self._journal.request.timeout, _LEAST_UNDO_SECONDS)
            if wait := await self.steps.compensate(compensation, self._clock.time() + seconds):
                waits.append(wait)
        return waits

    def _halt(self, reason: Failure) -> None:
        if self._stop is None:
            self._stop, self._stopped_at = reason, self._clock.time()
            self._calls.stopping = True
            self._tasks.start(self.steps.stop())
            self.steps.notify()

    def _note_attempts(self, attempts: Sequence[AttemptOutcome]) -> None:
        self._attempts += attempts
        checkpoint = self._journal.checkpoint
        first = next((each for each in attempts if each.ending is not Ending.CANCELLED), None)
        if first and checkpoint.first_run is None:
            where = first.contract.version, first.instance, first.started_at, first.seconds
            first_run = RunOutcome(*where, first.ending.name, first.blame.name)
            self._journal.checkpoint = replace(checkpoint, first_run=first_run)

    def _earlier_attempts(self) -> list[AttemptOutcome]:
        """The job's first run, if that ended in an earlier leg."""
        run = self._journal.checkpoint.first_run
        if not (run and (contract := self._catalogue.contract(self._skill, run.version))):
            return []
        where = contract, run.instance, run.started_at, run.seconds
        return [AttemptOutcome(*where, Ending[run.ending], Blame[run.blame], ran=True)]

    def _record(self, result: Result, impact: Impact | None) -> CallRecord:
        record = self._calls.root_record(result, impact)
        return structs.replace(record, attempts=tuple(self._attempts))


def _counted(
    attempts: Sequence[AttemptOutcome], stop: Failure | None, run: FunctionRun
) -> list[AttemptOutcome]:
    """A run that was halted for its timeout or its departure is its version's fault."""
    timed_out = stop is not None and stop.code is Code.TIMEOUT
    return [
        structs.replace(attempt, ending=Ending.TIMED_OUT, blame=Blame.VERSION)
        if run.departure or (timed_out and attempt.ending is Ending.CANCELLED)
        else attempt
        for attempt in attempts
        if attempt.ran
    ]
