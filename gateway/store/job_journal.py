"""The record of a running job, which only one gateway can write.

A gateway that takes a job up raises the job's epoch, and each later write names that epoch as a
fencing token. A gateway that was wrongly taken for dead can therefore record nothing more. Since
every attempt is recorded before it is sent, that gateway also sends nothing more.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from sqlalchemy import Connection, case, func, select

from skillway.contracts import documents
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.job import JobState, Progress
from skillway.gateway.store import idempotency
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.job_documents import Checkpoint, JobRequest, JobStatus, StepRecord
from skillway.gateway.store.jobs import Leg, ended_values, wake
from skillway.gateway.store.outbox import Notification, enqueue
from skillway.gateway.store.tables import job_steps, jobs

T = TypeVar("T")

_RETRY_SECONDS = 0.5


class Superseded(Refusal):
    """A write named an old epoch, so this gateway must stop working on the job."""

    def __init__(self) -> None:
        super().__init__(Code.CONFLICT, Stage.EXECUTE, "Another gateway has taken the job over.")


class Journal:
    """One job's stored state. Writes wait while the store is down, and raise only `Superseded`."""

    def __init__(self, database: Database, row: Any, steps: list[StepRecord]) -> None:
        self.request: JobRequest = documents.decode("job", row.request, JobRequest)
        self.checkpoint: Checkpoint = documents.decode("checkpoint", row.checkpoint, Checkpoint)
        self.version: str = row.version
        self.cancelled: bool = row.cancelled
        # Whether an earlier leg, or another gateway, had begun the job.
        self.resumed: bool = row.epoch > 1
        self.steps = {step.number: step for step in steps}
        self._database = database
        self._own = jobs.c.id == row.id, jobs.c.epoch == row.epoch
        self._started_at: float = database.now() - self.checkpoint.seconds_spent
        self._writing = asyncio.Lock()
        self._writes: int = row.writes

    @classmethod
    async def open(cls, database: Database, leg: Leg, gateway: str) -> "Journal | None":
        """Claims the job for this gateway, and raises its epoch. None if the leg is over."""
        own = jobs.c.id == leg.job_id, jobs.c.leg == leg.number, jobs.c.gateway.is_not(None)
        values = {"gateway": gateway, "epoch": jobs.c.epoch + 1, "wake_at": None}
        claim = jobs.update().where(*own).values(values).returning(*jobs.c)
        query = select(job_steps.c.document).where(job_steps.c.job == leg.job_id)

        def take(sql: Connection) -> Journal | None:
            if (row := sql.execute(claim).first()) is None:
                return None
            found = sql.scalars(query.order_by(job_steps.c.number))
            journal = cls(database, row, [documents.decode("step", d, StepRecord) for d in found])
            starts = journal.checkpoint.fruitless_starts + 1
            journal.checkpoint = replace(journal.checkpoint, fruitless_starts=starts)
            sql.execute(jobs.update().where(*journal._own).values(journal._saved()))
            return journal

        return await retry_while_down(lambda: database.write(take))

    @property
    def deadline(self) -> float:
        return self._started_at + self.request.timeout

    def latest(self, step: StepRecord) -> StepRecord:
        """The step as it was last stored, or as it is given if it has never been stored."""
        return self.steps.get(step.number, step)

    async def save(self, step: StepRecord | None = None) -> None:
        """Stores the checkpoint as it is now, and the step."""
        self.checkpoint = replace(self.checkpoint, fruitless_starts=0)

        def store_step(sql: Connection) -> None:
            if step:
                row = {"job": self.request.id, "number": step.number}
                document = documents.encode("step", step)
                sql.execute(self._database.upsert(job_steps), row | {"document": document})

        await self._write(self._saved, store_step)
        if step:
            self.steps[step.number] = step

    async def suspend(self, status: JobStatus, until: float, *, wants_token: bool) -> None:
        """Makes the job due at `until`, or at once if it was woken during this leg."""
        self.checkpoint, woken = replace(self.checkpoint, fruitless_starts=0), jobs.c.wake_at == 0
        values = {
            "gateway": None,
            "wake_at": func.coalesce(jobs.c.wake_at, until),
            "state": case((woken, JobState.RUNNING.value), else_=JobState.WAITING.value),
            "status": case((~woken | jobs.c.wake_at.is_(None), documents.encode("status", status))),
            "wants_token_since": self._database.now() if wants_token else None,
        }
        await self._write(lambda: self._saved() | values, self._wake_parent)

    async def finish(
        self,
        status: JobStatus,
        progress: Progress | None,
        gives_key_back: Effect | None,
        notification: Notification | None,
    ) -> None:
        """Ends the job. `gives_key_back` frees its idempotency key, with that effect on record."""
        request, error, now = self.request, status.result.error, self._database.now()
        cancelled = self.cancelled and error is not None
        values = ended_values(JobState.CANCELLED if cancelled else JobState.DONE, status, now)
        values |= {"version": self.version, "wants_token_since": None}
        if progress:
            values["progress"] = documents.encode("progress", progress)

        def finish(sql: Connection) -> None:
            sql.execute(job_steps.delete().where(job_steps.c.job == request.id))
            if request.key_scope:
                kept = gives_key_back or documents.encode("result", status.result)
                idempotency.take_back(sql, request.key_scope, request.id, kept, now)
            self._wake_parent(sql)
            if notification:
                enqueue(sql, self._database, notification)

        await self._write(lambda: values, finish)

    def _wake_parent(self, sql: Connection) -> None:
        if self.request.parent and self.request.parent_is_job:
            wake(sql, self.request.parent, self._database.now())

    def _saved(self) -> dict[str, Any]:
        now = self._database.now()
        checkpoint = replace(self.checkpoint, seconds_spent=now - self._started_at)
        document = documents.encode("checkpoint", checkpoint)
        return {"checkpoint": document, "version": self.version, "changed_at": now}

    async def _write(
        self, values: Callable[[], dict[str, Any]], more: Callable[[Connection], None]
    ) -> None:
        """Writes are numbered, so that a write which timed out cannot overwrite a later write."""
        async with self._writing:
            self._writes += 1
            update = jobs.update().where(*self._own, jobs.c.writes <= self._writes)
            update = update.values(values() | {"writes": self._writes})

            def write(sql: Connection) -> bool:
                if owned := sql.execute(update).rowcount == 1:
                    more(sql)
                return owned

            if not await retry_while_down(lambda: self._database.write(write)):
                raise Superseded


async def retry_while_down(work: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await work()
        except StoreDown:
            await asyncio.sleep(_RETRY_SECONDS)
