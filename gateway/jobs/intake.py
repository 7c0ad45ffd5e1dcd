"""Stores an accepted call as a job, and lets its caller wait for the job."""

import asyncio
from collections import Counter
from dataclasses import replace

import msgspec

from skillway.contracts import json_text
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.job import Job, JobState
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity
from skillway.gateway.access.nesting import Impact, Purpose
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.capacity.allowance import COPIES
from skillway.gateway.dispatch.leases import Lease, still_running
from skillway.gateway.jobs.engine import Engine
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import JobWatch
from skillway.gateway.store.job_documents import JobRequest, JobStatus
from skillway.gateway.store.jobs import JobRecords, Leg
from skillway.tasks import Tasks


class JobIntake:
    """The call path's `JobPort`."""

    def __init__(
        self,
        gateway: str,
        records: JobRecords,
        engine: Engine,
        watch: JobWatch,
        tokens: JobTokens,
        access: Access,
        tasks: Tasks,
    ) -> None:
        # Set when a job may be due, so that the scheduler looks at once.
        self.nudged = asyncio.Event()
        # How many plain invokes are waiting for their jobs.
        self.waiting = 0
        self._gateway: str | None = gateway
        self._records = records
        self._engine = engine
        self._watch = watch
        self._tokens = tokens
        self._access = access
        self._tasks = tasks
        self._arriving: Counter[tuple[str, str | None]] = Counter()

    def close(self) -> None:
        """Leaves new jobs for other gateways to run."""
        self._gateway = None

    def nudge(self) -> None:
        self.nudged.set()

    async def under_key(self, scope: str, fingerprint: str) -> str | None:
        return await self._records.under_key(scope, fingerprint)

    async def submit(
        self, accepted: AcceptedCall, lease: Lease | None, earlier: Result | None = None
    ) -> None:
        request, identity = _request(accepted, lease), accepted.call.requester.identity
        if earlier:
            await self._records.add(request, None, JobStatus(earlier, Impact.NONE))
            return
        # Limits apply to each verified user, since many users may share one client.
        whose = identity.caller, identity.user if identity.verified else None
        self._arriving[whose] += 1
        try:
            await self._require_room(identity, whose)
            if gateway := self._gateway:
                await self._engine.ready()
            if identity.token:
                self._tokens.keep(request.id, identity.token)
            added = await self._records.add(request, gateway, None)
        finally:
            self._arriving -= Counter([whose])
        if added and gateway:
            self._tasks.spawn(self._engine.start(Leg(request.id, 1)))
        elif lease and not added:
            raise still_running()

    async def outcome(self, job_id: str, requester: Requester) -> JobStatus | None:
        self.waiting += 1
        try:
            stored = await self._watch.until(
                job_id, rests, requester.deadline, requester.on_progress
            )
        finally:
            self.waiting -= 1
        if not (stored and (status := stored.status)):
            return None
        result = status.result
        requester.allowance.count(COPIES * len(result.data_json))
        # A workflow gets no advice, since it may pass the message on as it fails.
        if stored.job.ended or not result.error or requester.identity.parent:
            return status
        advice = (
            f"It then goes on by itself, as the job {job_id}. Do not call {result.skill} again."
        )
        error = replace(result.error, message=f"{result.error.message} {advice}")
        return replace(status, result=replace(result, error=error))

    async def _require_room(self, identity: Identity, whose: tuple[str, str | None]) -> None:
        limits, ahead = self._access.limits, self._arriving[whose] - 1
        counts = await self._records.count(*whose)
        for count, most, what, setting in (
            (sum(counts.values()), limits.jobs, "unfinished", "jobs"),
            (counts.get(JobState.RUNNING, 0), limits.running_jobs, "running", "running_jobs"),
        ):
            # Steps are exempt, or workflows that fill the limit could never finish.
            if count + ahead >= most and not identity.parent:
                message = (
                    f"{whose[1] or whose[0]} has {most:,} {what} jobs (limits.{setting}). "
                    "Wait for some to end, or cancel them."
                )
                raise Refusal(Code.OVERLOADED, Stage.ROUTE, message, retryable=True)


def rests(job: Job) -> bool:
    """Whether the job has ended or is suspended."""
    return job.state is not JobState.RUNNING


def _request(accepted: AcceptedCall, lease: Lease | None) -> JobRequest:
    call, contract = accepted.call, accepted.plan.contract
    identity = call.requester.identity
    chain = identity.parent.chain if identity.parent else ()
    return JobRequest(
        id=accepted.id,
        created_at=accepted.started_at,
        caller=identity.caller,
        user=identity.user,
        roles=identity.roles,
        claims_json=json_text.dumps(identity.claims.all),
        session=call.requester.session,
        origin=call.origin,
        skill=contract.name,
        version=contract.version,
        asked_version=call.asked_version,
        draw=msgspec.to_builtins(accepted.plan.draw),
        arguments_json=accepted.arguments_json,
        traceparent=accepted.span.traceparent,
        durable=contract.durable,
        timeout=contract.timeout,
        idempotency_key=call.idempotency_key,
        key_scope=lease.scope if lease else None,
        started=lease.earlier if lease else Effect.READ,
        approved=call.approved.without_secrets() if call.approved else None,
        unconfirmed_chat=call.unconfirmed_chat,
        compensation=call.purpose is Purpose.COMPENSATION,
        nested=bool(chain or (call.approved and call.approved.nested)),
        chain=tuple((each.name, each.version) for each in chain),
        parent=identity.parent.call_id if identity.parent else None,
        parent_is_job=call.job is not None,
    )
