"""Starting jobs, and following, resuming and cancelling them."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.contracts.job import JobDocument, JobState
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.calls import INVOKE_EXAMPLE, InvokeRequest, read_call
from skillway.gateway.fronts.http.endpoint import (
    Endpoint,
    json_endpoint,
    json_reply,
    raw_endpoint,
    result_reply,
)
from skillway.gateway.fronts.http.openapi.spec import (
    CALL_HEADERS,
    CALL_REFUSALS,
    JobId,
    Reply,
    Tag,
)
from skillway.gateway.jobs.service import MOST_LISTED, Jobs

_STORED = Reply("The job is stored.", JobDocument, headers={"Location": "The job's path."})


class _Wait(msgspec.Struct):
    wait: Annotated[
        float,
        Meta(ge=0, description="Seconds to wait for it to end or to begin waiting, up to 300."),
    ] = 0


class _Listing(msgspec.Struct):
    state: JobState | None = None
    before: Annotated[JobId, Meta(description="The last id of the previous page.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=MOST_LISTED)] = 100


class _Jobs(msgspec.Struct):
    jobs: list[JobDocument]


def job_endpoints(access: Access, jobs: Jobs) -> list[Endpoint]:
    @raw_endpoint(
        "POST /v1/skills/{name}/jobs",
        Rule.CALLER,
        "startJob",
        Tag.JOBS,
        {202: _STORED},
        body=InvokeRequest,
        example=INVOKE_EXAMPLE,
        headers=CALL_HEADERS,
        refusals=CALL_REFUSALS,
        is_call=True,
    )
    async def start(request: web.Request, requester: Requester) -> web.Response:
        """Call a skill as a job.

        Access, rules and arguments are checked first. A repeat under the same idempotency key gets
        the same job.
        """
        job = await jobs.start(await read_call(request, requester, access))
        if isinstance(job, Result):
            return result_reply(job)
        reply = json_reply(job.to_document(), 202)
        reply.headers["Location"] = f"/v1/jobs/{job.id}"
        return reply

    @json_endpoint("GET /v1/jobs", Rule.CALLER, "listJobs", Tag.JOBS)
    async def listing(request: web.Request, requester: Requester, query: _Listing) -> _Jobs:
        """The caller's jobs, the newest first and without their results."""
        found = await jobs.listed(requester, query.state, query.before, query.limit)
        return _Jobs([job.to_document() for job in found])

    @json_endpoint("GET /v1/jobs/{id}", Rule.CALLER, "getJob", Tag.JOBS, refusals=[429])
    async def get(request: web.Request, requester: Requester, query: _Wait) -> JobDocument:
        """How far a job has come. It is kept for seven days after its end."""
        return (await jobs.get(requester, request.match_info["id"], query.wait)).to_document()

    @json_endpoint("DELETE /v1/jobs/{id}", Rule.CALLER, "cancelJob", Tag.JOBS, refusals=[429])
    async def cancel(request: web.Request, requester: Requester) -> JobDocument:
        """Cancel a job.

        Its result is `cancelled`, or `outcome_unknown` if it may still take effect. It is still
        `running` if its undo takes over 20 seconds. A job that has ended stays as it is.
        """
        return (await jobs.cancel(requester, request.match_info["id"])).to_document()

    @json_endpoint("POST /v1/jobs/{id}/resume", Rule.CALLER, "resumeJob", Tag.JOBS, refusals=[429])
    async def resume(request: web.Request, requester: Requester) -> JobDocument:
        """Give this request's token to a job that waits for its user's token."""
        return (await jobs.resume(requester, request.match_info["id"])).to_document()

    return [start, listing, get, cancel, resume]
