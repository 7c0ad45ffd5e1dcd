"""Rebuilds a job's calls, and their records, from what is stored of the job. No I/O."""

import hashlib
import math
from dataclasses import dataclass, replace

from msgspec import convert, structs

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.errors import Failure
from skillway.contracts.job import ProgressSink
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Parent, Purpose
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import Allowance
from skillway.gateway.jobs.tokens import EXPIRED, JobTokens
from skillway.gateway.store.job_documents import StepRecord
from skillway.gateway.store.job_journal import Journal


@dataclass(frozen=True, slots=True)
class CallBuilder:
    """Builds the calls of one job. A `parent` of None means the job's own call."""

    _journal: Journal
    _access: Access
    _catalogue: Catalogue
    _tokens: JobTokens
    _on_progress: ProgressSink
    _clock: Clock

    def call_id(self, step: StepRecord) -> str:
        job_id = self._journal.request.id
        name = hashlib.sha256(f"{step.compensation} {step.name}".encode()).hexdigest()[:16]
        return job_id if step.is_root else f"{job_id}.{name}"

    def call(
        self,
        step: StepRecord,
        parent: Parent | None,
        allowance: Allowance | None = None,
        deadline: float | None = None,
    ) -> Call:
        """The call has the roles and claims that the job was accepted with."""
        request = self._journal.request
        claims = json_text.loads(request.claims_json)
        identity = self._access.recall(request.caller, request.user, request.roles, claims)
        identity = replace(
            identity,
            grants=identity.grants.in_workflow if parent or request.nested else identity.grants,
            parent=parent,
            token=self._tokens.get(request.id) or (EXPIRED if identity.verified else None),
        )
        requester = Requester(
            identity,
            request.session,
            traceparent=request.traceparent,
            deadline=deadline,
            allowance=allowance or Allowance(),
            on_progress=None if parent else self._on_progress,
        )
        undoes = step.compensation or request.compensation
        purpose = Purpose.COMPENSATION if undoes else Purpose.CALLER
        if parent:
            key = self.call_id(step)
            return Call(
                requester, step.skill, step.arguments_json, idempotency_key=key, own_purpose=purpose
            )
        return Call(
            requester,
            request.skill,
            request.arguments_json,
            Origin(request.origin),
            request.asked_version,
            request.idempotency_key,
            own_purpose=purpose,
        )

    def step_parent(self, sides: dict[str, bool]) -> Parent:
        """Built from the job and not from a run, since steps also run while the function is not."""
        request = self._journal.request
        versions = (*request.chain, (request.skill, self._journal.version))
        chain = tuple(filter(None, (self._catalogue.contract(*version) for version in versions)))
        return Parent(
            request.id,
            chain,
            request.session,
            math.inf,
            request.unconfirmed_chat,
            Purpose.COMPENSATION if request.compensation else Purpose.CALLER,
            {},
            request.id,
            sides,
        )

    def record(self, step: StepRecord, call: Call, result: Result) -> CallRecord:
        """The record of a call that did not go through the pipeline in this leg."""
        trace_id = self._journal.request.trace_id
        return CallRecord(self.call_id(step), trace_id, call, result, self._clock.time(), 0)

    def refusal_record(self, step: StepRecord, call: Call, failure: Failure) -> CallRecord:
        result = Result(call.skill, self._journal.request.trace_id, error=failure)
        return self.record(step, call, result)

    def job_record(self, last: CallRecord) -> CallRecord:
        """Widens the record of a job's last leg to the whole job."""
        request, plan = self._journal.request, last.plan
        # A rollout counts the job for the version that it drew, even if it has moved since.
        if drawn := self._catalogue.contract(request.skill, request.version):
            draw = convert(request.draw, Draw)
            plan = structs.replace(plan or Plan.only(drawn), contract=drawn, draw=draw)
        elif not plan and (ran := self._catalogue.contract(request.skill, self._journal.version)):
            plan = Plan.only(ran)
        return structs.replace(
            last,
            plan=plan,
            arguments_json=request.arguments_json,
            started_at=request.created_at,
            seconds=self._clock.time() - request.created_at,
            abandoned=False,
        )
