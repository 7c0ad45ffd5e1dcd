"""MCP's tasks extension. A task is a job."""

import contextlib
import time
from dataclasses import dataclass, replace
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field

from skillway.contracts.errors import Code, Refusal
from skillway.contracts.job import Job, JobState
from skillway.contracts.limits import JOB_KEPT_SECONDS
from skillway.contracts.result import Result
from skillway.contracts.times import iso_time
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.fronts.mcp import confirmation, translation
from skillway.gateway.fronts.mcp.exchange import Context, Exchange, exchange_of
from skillway.gateway.jobs.service import Jobs
from skillway.gateway.store.held_call import HeldCall

EXTENSION = "io.modelcontextprotocol/tasks"
METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
# A skill that may take longer than a contract's default becomes a task.
_LONG_SECONDS = 30
_POLL_MS = {JobState.RUNNING: 1000, JobState.WAITING: 5000}
_MISSING_CAPABILITY = -32021

Document = dict[str, Any]


class _TaskParams(types.RequestParams):
    task_id: str


class _UpdateParams(_TaskParams):
    input_responses: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class TaskHandlers:
    """Starts slow tools as jobs, and serves the requests that poll, answer and cancel them."""

    _jobs: Jobs
    _approvals: Approvals
    _catalogue: Catalogue

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[EXTENSION] = {}
        server.add_request_handler("tasks/get", _TaskParams, self._get)
        server.add_request_handler("tasks/update", _UpdateParams, self._update)
        server.add_request_handler("tasks/cancel", _TaskParams, self._cancel)

    def suits(self, context: Context, skill: str) -> bool:
        view = self._catalogue.snapshot.get(skill)
        slow = view is not None and (view.stable.durable or view.stable.timeout > _LONG_SECONDS)
        return slow and _is_declared(context)

    async def start(self, call: Call) -> Document | Result:
        job = await self._jobs.start(call)
        return job if isinstance(job, Result) else _task(job) | {"resultType": "task"}

    async def _get(self, context: Context, params: _TaskParams) -> Document:
        exchange = _exchange(context)
        job = await self._job(exchange.requester, params.task_id)
        task = _task(job) | {"resultType": "complete"}
        if job.state is JobState.DONE and job.result:
            contract = self._catalogue.contract(job.skill, job.version)
            result = translation.tool_result(job.result, contract)
            exchange.verbatim["result"] = {"resultType": "complete"} | result
        elif context.session.check_client_capability(confirmation.FORMS) and (
            held := await self._own_question(exchange.requester, job)
        ):
            task |= {
                "status": "input_required",
                "inputRequests": {held.id: confirmation.question(held)},
            }
        return task

    async def _update(self, context: Context, params: _UpdateParams) -> Document:
        requester = _exchange(context).requester
        held = await self._own_question(requester, await self._job(requester, params.task_id))
        answer = params.input_responses.get(held.id) if held else None
        action = answer.get("action") if isinstance(answer, dict) else None
        if held and action in ("accept", "decline", "cancel"):
            # The result is for a later poll, so this does not wait for it.
            hurried = replace(requester, deadline=time.time())
            await self._approvals.confirm(hurried, held.id, action == "accept")
        return {"resultType": "complete"}

    async def _cancel(self, context: Context, params: _TaskParams) -> Document:
        requester = _exchange(context).requester
        await self._jobs.cancel(
            requester, (await self._job(requester, params.task_id)).id, wait=False
        )
        return {"resultType": "complete"}

    async def _job(self, requester: Requester, job_id: str) -> Job:
        """MCP has no request to resume a job, so each poll gives the job its user's token."""
        try:
            job = await self._jobs.get(requester, job_id)
        except Refusal as refusal:
            if refusal.failure.code is Code.NOT_FOUND:
                raise MCPError(types.INVALID_PARAMS, refusal.failure.message) from None
            raise
        if job.state is JobState.WAITING and not job.approval_id and requester.identity.token:
            return await self._jobs.resume(requester, job_id)
        return job

    async def _own_question(self, requester: Requester, job: Job) -> HeldCall | None:
        """The held call that the job waits for, if the job's own user may approve it."""
        with contextlib.suppress(Refusal):
            if job.approval_id:
                return await self._approvals.find(requester.identity, job.approval_id)
        return None


def _task(job: Job) -> Document:
    status = {JobState.DONE: "completed", JobState.CANCELLED: "cancelled"}.get(job.state, "working")
    said = job.message or (str(job.progress) if job.progress else "")
    if job.result:
        said = job.result.error.message if job.result.error else ""
    kept = job.changed_at - job.created_at + JOB_KEPT_SECONDS
    return {
        "taskId": job.id,
        "status": status,
        "createdAt": iso_time(job.created_at),
        "lastUpdatedAt": iso_time(job.changed_at),
        "ttlMs": int(kept * 1000) if job.ended else None,
        "pollIntervalMs": _POLL_MS.get(job.state, _POLL_MS[JobState.RUNNING]),
    } | ({"statusMessage": said} if said else {})


def _is_declared(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    declared = EXTENSION in ((capabilities and capabilities.extensions) or ())
    return declared and context.protocol_version in MODERN_PROTOCOL_VERSIONS


def require_declared(context: Context) -> None:
    if not _is_declared(context):
        needed: Document = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
        raise MCPError(_MISSING_CAPABILITY, f"Declare the extension {EXTENSION}.", needed)


def _exchange(context: Context) -> Exchange:
    require_declared(context)
    return exchange_of(context)
