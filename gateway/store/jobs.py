"""Jobs as their owners and the gateways find them. `job_journal` writes a running one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from skillway.contracts import documents
from skillway.contracts.job import Job, JobState, Progress
from skillway.contracts.limits import JOB_KEPT_SECONDS
from skillway.gateway.store import idempotency
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.job_documents import Checkpoint, JobRequest, JobStatus
from skillway.gateway.store.tables import approvals, idempotency_keys, jobs

UNFINISHED = jobs.c.state.in_((JobState.RUNNING.value, JobState.WAITING.value))
_LARGE = ("request", "checkpoint", "status")
_SHOWN = [column for column in jobs.c if column.name not in _LARGE]
_ROWS_AT_A_TIME = 200

Owner = tuple[str, str | None]


@dataclass(frozen=True, slots=True)
class StoredJob:
    job: Job
    # None for a workflow's step, which its caller may not be allowed to call or to stop.
    owner: Owner | None
    status: JobStatus | None


@dataclass(frozen=True, slots=True)
class Leg:
    """The stretch of a job from its start or waking until it waits or ends."""

    job_id: str
    number: int


class MaybeStored(StoreDown):
    """The store failed as it committed."""


class JobRecords:
    """Its methods raise `StoreDown`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, request: JobRequest, gateway: str | None, ended: JobStatus | None) -> bool:
        """Its first leg is the gateway's. False if it exists, or its key has passed to another.

        After `MaybeStored` the job may exist. After any other `StoreDown` it never will.
        """
        row = _new_row(request, gateway)
        if ended:
            row |= ended_values(JobState.DONE, ended, request.created_at)
        insert = self._database.insert(jobs).on_conflict_do_nothing().returning(jobs.c.id)
        committing = given_up = False

        def add(sql: Connection) -> bool:
            nonlocal committing
            if request.key_scope and not idempotency.lend(sql, request.key_scope, request.id):
                return False
            added = bool(sql.execute(insert, row).all())
            committing = True
            if given_up:
                raise TimeoutError
            return added

        try:
            return await self._database.write(add)
        except StoreDown:
            given_up = True
            if committing:
                raise MaybeStored(tried=True) from None
            raise

    async def get(self, job_id: str) -> StoredJob | None:
        query = select(*_SHOWN, jobs.c.status).where(jobs.c.id == job_id)
        row = await self._database.read(lambda sql: sql.execute(query).first())
        return _stored(row, row.status) if row else None

    async def under_key(self, scope: str, fingerprint: str) -> str | None:
        """The job that holds this idempotency key, or whose result the key holds."""
        keys, since = idempotency_keys.c, self._database.now() - idempotency.KEPT_SECONDS
        query = select(jobs.c.id).where(
            keys.scope == scope,
            keys.fingerprint == fingerprint,
            keys.created_at >= since,
            keys.owner == jobs.c.id,
        )
        found: str | None = await self._database.read(lambda sql: sql.scalar(query))
        return found

    async def of_owner(
        self, owner: Owner, state: JobState | None, before: str | None, limit: int
    ) -> list[Job]:
        """The newest first. Results are left out, since each may be large."""
        waits = case((jobs.c.state == JobState.WAITING.value, jobs.c.status)).label("status")
        query = select(*_SHOWN, waits).where(*_owned(*owner), jobs.c.parent.is_(None))
        query = query.where(jobs.c.state == state.value) if state else query
        query = query.where(jobs.c.id < before) if before else query
        query = query.order_by(jobs.c.id.desc()).limit(limit)
        rows = await self._database.scan(lambda sql: sql.execute(query).all())
        return [_stored(row, row.status).job for row in rows]

    async def count(self, caller: str, user: str | None) -> dict[str, int]:
        """By state, the unfinished ones of that user, or with None of all the caller's."""
        whose = _owned(caller, user) if user else (jobs.c.caller == caller,)
        query = select(jobs.c.state, func.count()).where(*whose, UNFINISHED).group_by(jobs.c.state)
        return await self._database.read(lambda sql: dict(sql.execute(query).all()))

    async def unfinished(self, skill: str, version: str | None) -> int:
        """How many run on it, or wait for the approval of a step on it."""
        own = select(jobs.c.id).where(jobs.c.ended_at.is_(None), jobs.c.skill == skill)
        own = own.where(jobs.c.version == version) if version else own
        steps = select(approvals.c.document).where(approvals.c.skill == skill, approvals.c.job > "")

        def count(sql: Connection) -> int:
            held = (documents.decode("held_call", each, HeldCall) for each in sql.scalars(steps))
            waiting = {call.job_id for call in held if version in (None, call.version)}
            return len(waiting.union(sql.scalars(own)))

        return await self._database.scan(count)

    async def changed_at(self, job_ids: Collection[str]) -> dict[str, float]:
        query = select(jobs.c.id, jobs.c.changed_at).where(jobs.c.id.in_(job_ids))
        return await self._database.read(lambda sql: dict(sql.execute(query).all()))

    async def wake(self, job_id: str, *, cancel: bool = False) -> None:
        now = self._database.now()
        await self._database.write(lambda sql: wake(sql, job_id, now, cancel=cancel))

    async def due(self, gateway: str) -> tuple[list[str], list[str]]:
        """Jobs that need a gateway, and those of this one whose owners have cancelled them."""
        woken = select(jobs.c.id).where(jobs.c.wake_at <= self._database.now())
        free = woken.where(jobs.c.gateway.is_(None)).order_by(jobs.c.wake_at).limit(_ROWS_AT_A_TIME)
        own = woken.where(jobs.c.gateway == gateway, jobs.c.cancelled)
        return await self._database.read(
            lambda sql: (list(sql.scalars(free)), list(sql.scalars(own)))
        )

    async def wanting_token(self, since: float) -> list[str]:
        query = select(jobs.c.id).where(jobs.c.wants_token_since >= since)
        return await self._database.read(lambda sql: list(sql.scalars(query)))

    async def start_legs(self, job_ids: Sequence[str], gateway: str) -> list[Leg]:
        """Of those that no gateway has. Only one gateway can get each."""
        free = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.gateway.is_(None), UNFINISHED)
        update = (
            jobs.update()
            .where(jobs.c.id.in_(free.with_for_update(skip_locked=True)))
            .values(_running(self._database.now()) | {"gateway": gateway, "leg": jobs.c.leg + 1})
            .returning(jobs.c.id, jobs.c.leg)
        )
        return await self._database.write(lambda sql: [Leg(*row) for row in sql.execute(update)])

    async def legs_under_way(self, unchanged_since: float) -> dict[Leg, str]:
        """Each with its gateway."""
        query = select(jobs.c.id, jobs.c.leg, jobs.c.gateway).where(
            jobs.c.gateway > "", jobs.c.changed_at < unchanged_since
        )
        rows = await self._database.read(lambda sql: sql.execute(query).all())
        return {Leg(row.id, row.leg): row.gateway for row in rows}

    async def release(self, *which: Leg | str) -> None:
        """Frees these legs, or all legs of the gateway with this id, for any gateway to take."""
        values = {"gateway": None, "wake_at": 0, "epoch": jobs.c.epoch + 1}

        def release(sql: Connection) -> None:
            for each in which:
                chosen = (
                    (jobs.c.id == each.job_id) & (jobs.c.leg == each.number)
                    if isinstance(each, Leg)
                    else jobs.c.gateway == each
                )
                sql.execute(jobs.update().where(chosen, jobs.c.gateway > "").values(values))

        await self._database.write(release)

    async def save_progress(self, gateway: str, latest: dict[str, Progress]) -> None:
        def save(sql: Connection) -> None:
            for job_id, progress in sorted(latest.items()):
                update = jobs.update().where(jobs.c.id == job_id, jobs.c.gateway == gateway)
                document = documents.encode("progress", progress)
                sql.execute(update.values(progress=document, changed_at=self._database.now()))

        await self._database.write(save)

    async def prune(self) -> None:
        others = jobs.alias()
        needed = select(others.c.id).where(
            others.c.id == jobs.c.parent, others.c.ended_at.is_(None)
        )
        old = jobs.c.ended_at < self._database.now() - JOB_KEPT_SECONDS
        await self._database.prune(jobs, old & ~needed.exists())


def lineage(job_id: str) -> list[str]:
    """The outermost job first, and this one last. A step's id begins with that of its job."""
    return list(accumulate(job_id.split("."), "{}.{}".format))


def wake(sql: Connection, job_id: str, now: float, *, cancel: bool = False) -> None:
    """A job that is running wakes as soon as it would wait, so that nothing is missed."""
    values = _running(now) | {"wake_at": 0} | ({"cancelled": True} if cancel else {})
    update = jobs.update().where(jobs.c.id == job_id, UNFINISHED).values(values)
    sql.execute(update.where(~jobs.c.cancelled) if cancel else update)


def _running(now: float) -> dict[str, Any]:
    state = JobState.RUNNING.value
    return {"state": state, "status": None, "wants_token_since": None, "changed_at": now}


def _owned(caller: str, user: str | None) -> tuple[ColumnElement[bool], ...]:
    return jobs.c.caller == caller, jobs.c.user == (user or "")


def _new_row(request: JobRequest, gateway: str | None) -> dict[str, Any]:
    return {
        "id": request.id,
        "caller": request.caller,
        "user": request.user or "",
        "skill": request.skill,
        "version": request.version,
        "trace_id": request.trace_id,
        "parent": request.parent,
        "state": JobState.RUNNING.value,
        "created_at": request.created_at,
        "changed_at": request.created_at,
        "gateway": gateway,
        "leg": 1,
        "epoch": 0,
        "writes": 0,
        "wake_at": None if gateway else 0,
        "cancelled": False,
        "checkpoint": documents.encode("checkpoint", Checkpoint()),
        "request": documents.encode("job", request),
    }


def ended_values(state: JobState, status: JobStatus, now: float) -> dict[str, Any]:
    cleared: dict[str, Any] = dict.fromkeys(("gateway", "wake_at", "checkpoint", "request"))
    document = documents.encode("status", status)
    cleared["code"] = status.result.error.code.value if status.result.error else None
    return cleared | {"state": state.value, "status": document, "ended_at": now, "changed_at": now}


def _stored(row: Any, document: bytes | None) -> StoredJob:
    status: JobStatus | None = documents.decode("status", document, JobStatus) if document else None
    waits = status.result.error if status and row.ended_at is None else None
    cancelling = "It is being cancelled." if row.cancelled and row.ended_at is None else ""
    note = f"It ended in {row.code}." if row.code else cancelling
    job = Job(
        row.id,
        row.skill,
        row.version,
        JobState(row.state),
        row.trace_id,
        row.created_at,
        row.changed_at,
        documents.decode("progress", row.progress, Progress) if row.progress else None,
        status.result if status and not waits else None,
        waits.message if waits else note,
        waits.approval_id if waits else None,
    )
    return StoredJob(job, None if row.parent else (row.caller, row.user or None), status)
