"""One leg of a durable job: it runs the skill's function, and undoes the steps after a failure.

The function is run again whenever a run is lost. Only the function knows which compensation belongs
to a step, so an undo always follows a last run in which new steps are refused. That run is halted
once no branch is about to register a compensation, or when the time for that is up.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.errors import Code, Failure
from skillway.contracts.replay import cannot_finish, departed
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.calls import JobCalls, backoff
from skillway.gateway.jobs.durable_steps import DurableSteps
from skillway.gateway.jobs.function_run import FunctionRun
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.jobs.step_runner import StepRunner
from skillway.gateway.store.job_documents import RunOutcome
from skillway.gateway.store.job_journal import Journal, Superseded
from skillway.tasks import Tasks

# If this many runs in a row are lost without progress, the skill may be killing its processes.
_MOST_LOSSES = 5
# A stopped job waits the rest of its timeout, within these bounds, for an instance for a last run.
_LAST_RUN_SECONDS, _LONGEST_LAST_RUN_SECONDS = 20, 60
_LEAST_UNDO_SECONDS = 60
_INTERRUPTED = (Ending.LOST, Ending.TIMED_OUT)


class DurableLeg:
    """Starts and halts the runs of the function. `steps` answers what they ask for."""

    def __init__(
        self,
        journal: Journal,
        calls: JobCalls,
        attempts: AttemptLog,
        runner: StepRunner,
        steps: DurableSteps,
        catalogue: Catalogue,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self.steps = steps
        self._journal = journal
        self._skill = journal.request.skill
        self._calls = calls
        self._attempts = attempts
        self._runner = runner
        self._catalogue = catalogue
        self._tasks = tasks
        self._clock = clock
        # Why the job must not go on, and since when.
        self._stop: Failure | None = None
        self._stopped_at = math.inf
        # How the runs of the function ended.
        self._outcomes = self._earlier_outcomes()

    def cancel(self) -> None:
        self._halt(reports.cancelled(self._skill))

    async def run(self, fatal: Failure | None) -> CallRecord | Waiting:
        """With `fatal`, the job skips the function and is undone at once."""
        journal = self._journal
        failure = journal.checkpoint.failure or fatal
        if failure is None:
            ending = await self._until_it_ends()
            if isinstance(ending, list):
                return reports.of_waits(journal.request, ending)
            if isinstance(ending, Result):
                waits = await self._runner.settle()
                return (
                    reports.of_waits(journal.request, waits)
                    if waits
                    else self._record(ending, None)
                )
            failure = ending
        if journal.checkpoint.failure is None:
            journal.checkpoint = replace(journal.checkpoint, failure=failure)
            await journal.save()
        if waits := await self._runner.settle() or await self._undo():
            return reports.of_waits(journal.request, waits)
        contract = self._catalogue.contract(self._skill, journal.version)
        steps = (journal.steps[number] for number in sorted(journal.steps) if number)
        unsure = journal.checkpoint.may_lack_compensation
        failure, impact = reports.with_steps(
            failure, journal.request.id, contract, steps, may_lack_compensation=unsure
        )
        result = Result(self._skill, journal.request.trace_id, "null", failure, journal.version)
        return self._record(result, impact if self._runner.has_steps else None)

    async def _until_it_ends(self) -> Result | Failure | list[Waiting]:
        """Runs the function until the job succeeds, fails or has to wait."""
        pauses, losses = backoff(), 0
        while True:
            if self._stop and not self._runner.has_steps:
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
                progressed = self._runner.under_way or len(self._journal.steps) > recorded
                losses = 0 if progressed else losses + 1
            await asyncio.sleep(next(pauses))
            if failure := self._reason_to_give_up(error, losses, bool(ran)):
                return failure

    async def _supervise(self, run: FunctionRun) -> CallRecord | Waiting | None:
        """Makes one run, and halts it when `FunctionRun.halt_at` says so. None if it was halted."""
        calls, deadline = self._calls, self._journal.deadline
        if self._clock.time() >= deadline:
            self._halt(reports.timed_out(self._skill))
        calls.latest.pop(0, None)
        self._attempts.stopping = self._stop is not None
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
                    await self.steps.wait_for_change(
                        min(halt_at, math.inf if self._attempts.stopping else deadline)
                    )
                elif run.is_stalled:
                    self._depart(run)
                else:
                    run.suspended = not self._attempts.stopping
                    break
        finally:
            run.over = True
            self.steps.notify()
            attempt.cancel()
            await asyncio.wait([attempt])
        if record := calls.latest.get(0):
            self._note_outcomes(_with_blame(record.attempts, self._stop, run))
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
        if not record.ran and self._runner.has_steps:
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
        return cannot_finish(self._skill, cause) if self._runner.has_steps else error

    async def _undo(self) -> list[Waiting]:
        """Runs the compensations, the latest first. Each has a time limit of its own."""
        waits = []
        for compensation in reversed(self._journal.checkpoint.compensations):
            seconds = max(self._journal.request.timeout, _LEAST_UNDO_SECONDS)
            if wait := await self._runner.compensate(compensation, self._clock.time() + seconds):
                waits.append(wait)
        return waits

    def _halt(self, reason: Failure) -> None:
        if self._stop is None:
            self._stop, self._stopped_at = reason, self._clock.time()
            self._attempts.stopping = True
            self._tasks.start(self._runner.stop())
            self.steps.notify()

    def _note_outcomes(self, attempts: Sequence[AttemptOutcome]) -> None:
        self._outcomes += attempts
        checkpoint = self._journal.checkpoint
        first = next((each for each in attempts if each.ending is not Ending.CANCELLED), None)
        if first and checkpoint.first_run is None:
            where = first.contract.version, first.instance, first.started_at, first.seconds
            first_run = RunOutcome(*where, first.ending.name, first.blame.name)
            self._journal.checkpoint = replace(checkpoint, first_run=first_run)

    def _earlier_outcomes(self) -> list[AttemptOutcome]:
        """The job's first run, if that ended in an earlier leg."""
        run = self._journal.checkpoint.first_run
        if not (run and (contract := self._catalogue.contract(self._skill, run.version))):
            return []
        where = contract, run.instance, run.started_at, run.seconds
        return [AttemptOutcome(*where, Ending[run.ending], Blame[run.blame], ran=True)]

    def _record(self, result: Result, impact: Impact | None) -> CallRecord:
        record = self._calls.root_record(result, impact)
        return structs.replace(record, attempts=tuple(self._outcomes))


def _with_blame(
    attempts: Sequence[AttemptOutcome], stop: Failure | None, run: FunctionRun
) -> list[AttemptOutcome]:
    """The attempts that ran. A departure, or a halt for the job's timeout, blames the version."""
    timed_out = stop is not None and stop.code is Code.TIMEOUT
    return [
        structs.replace(attempt, ending=Ending.TIMED_OUT, blame=Blame.VERSION)
        if run.departure or (timed_out and attempt.ending is Ending.CANCELLED)
        else attempt
        for attempt in attempts
        if attempt.ran
    ]
