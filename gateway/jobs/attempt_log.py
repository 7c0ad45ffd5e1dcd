"""Stores each attempt of a job before it is sent, which keeps the job's calls to at most once.

A gateway that takes the job over finds the attempt in the journal, and asks the process what became
of it. Only then does `next_attempt` decide whether another attempt may follow, by the same rule as
for any call. The process holds each outcome until the gateway tells it to forget that attempt.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skillway.contracts.errors import Refusal
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.jobs import reports
from skillway.gateway.store.job_documents import Sent, StepRecord
from skillway.gateway.store.job_journal import Journal
from skillway.tasks import Tasks


class AttemptLog:
    """The write-ahead log of one job's attempts. `tasks` must outlive the job's leg."""

    def __init__(self, journal: Journal, follower: Follower, tasks: Tasks) -> None:
        # Only compensations may start once this is set.
        self.stopping = False
        self._journal = journal
        self._follower = follower
        self._tasks = tasks

    def is_stopped(self, step: StepRecord) -> bool:
        return self.stopping and not step.compensation

    async def note_sent(
        self, step: StepRecord, sent: Sent | None, outcomes: Sequence[AttemptOutcome]
    ) -> None:
        """Stores `sent`, and drops the earlier attempts that never started. Raises `Refusal`."""
        self._refuse_if_stopped(step)
        step = self._journal.latest(step)
        ran = {outcome.run_id for outcome in outcomes if outcome.ran}
        attempts = (*(each for each in step.sent if each.run_id in ran), *([sent] if sent else []))
        if sent and step.is_root:
            self._journal.version = sent.version
        await self._journal.save(replace(step, sent=attempts))
        # A process holds its refusal like any other outcome.
        self.forget(each for each in step.sent if each.run_id not in ran)
        self._refuse_if_stopped(step)

    def forget(self, attempts: Iterable[Sent]) -> None:
        """Tells the processes to drop these outcomes, and to cancel reads that still run."""
        for sent in attempts:
            self._tasks.spawn(self._follower.forget(sent))

    def _refuse_if_stopped(self, step: StepRecord) -> None:
        if self.is_stopped(step):
            stopped = reports.stopped(step.skill)
            raise Refusal(stopped.code, stopped.stage, stopped.message)
