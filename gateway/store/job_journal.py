"""The record of a running job, which only one gateway can write.

A gateway that takes a job up raises its epoch, and each later write names that epoch. So one that
was wrongly taken for dead can record nothing more, and therefore sends nothing more.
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
    def __init__(self) -> None:
        super().__init__(Code.CONFLICT, Stage.EXECUTE, "Another gateway has taken the job over.")


class Journal:
    """Its writes wait for as long as the store is down, and raise only `Superseded`."""

    def __init__(self, database: Database, row: Any, steps: list[StepRecord]) -> None:
        self.request: JobRequest = documents.decode("job", row.request, JobRequest)
        self.checkpoint: Checkpoint = documents.decode("checkpoint", row.checkpoint, Checkpoint)
        self.version: str = row.version
        self.cancelled: bool = row.cancelled
        # Whether an earlier leg, or another gateway, had begun it.
        self.resumed: bool = row.epoch > 1
        self.steps = {step.number: step for step in steps}
        self._database = database
        self._own = jobs.c.id == row.id, jobs.c.epoch == row.epoch
        self._started_at: float = database.now() - self.checkpoint.seconds_spent
        self._writing = asyncio.Lock()
        self._writes: int = row.writes

    @classmethod
    async def open(cls, database: Database, leg: Leg, gateway: str) -> "Journal | None":
        """None if that leg is over."""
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

        return await patiently(lambda: database.write(take))

    @property
    def deadline(self) -> float:
        return self._started_at + self.request.timeout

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
        """It is taken up again at that time, or at once if it was woken while it ran."""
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
        """With `gives_key_back`, a repeat under its key may run, and is told of that effect."""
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
        """Writes are numbered, so that one which timed out cannot land after a later one."""
        async with self._writing:
            self._writes += 1
            update = jobs.update().where(*self._own, jobs.c.writes <= self._writes)
            update = update.values(values() | {"writes": self._writes})

            def write(sql: Connection) -> bool:
                if owned := sql.execute(update).rowcount == 1:
                    more(sql)
                return owned

            if not await patiently(lambda: self._database.write(write)):
                raise Superseded


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Tries again until the store is back."""
    while True:
        try:
            return await work()
        except StoreDown:
            await asyncio.sleep(_RETRY_SECONDS)
