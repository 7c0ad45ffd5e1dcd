"""Starting jobs, and following, resuming and cancelling them."""

from typing import Annotated

import msgspec
from aiohttp import web

from skillway.contracts.job import JobState
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.calls import read_call
from skillway.gateway.fronts.http.endpoint import Endpoint, json_reply, read_query, result_reply
from skillway.gateway.jobs.service import MOST_LISTED, Jobs


class _Wait(msgspec.Struct):
    wait: Annotated[float, msgspec.Meta(ge=0)] = 0


class _Listing(msgspec.Struct):
    state: JobState | None = None
    before: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=MOST_LISTED)] = 100


def job_endpoints(access: Access, jobs: Jobs) -> list[Endpoint]:
    async def start(request: web.Request, requester: Requester) -> web.Response:
        job = await jobs.start(await read_call(request, requester, access))
        if isinstance(job, Result):
            return result_reply(job)
        reply = json_reply(job.to_document(), 202)
        reply.headers["Location"] = f"/v1/jobs/{job.id}"
        return reply

    async def listing(request: web.Request, requester: Requester) -> web.Response:
        asked = read_query(request, _Listing)
        found = await jobs.listed(requester, asked.state, asked.before, asked.limit)
        return json_reply({"jobs": [job.to_document() for job in found]})

    async def get(request: web.Request, requester: Requester) -> web.Response:
        wait = read_query(request, _Wait).wait
        return json_reply((await jobs.get(requester, request.match_info["id"], wait)).to_document())

    async def cancel(request: web.Request, requester: Requester) -> web.Response:
        return json_reply((await jobs.cancel(requester, request.match_info["id"])).to_document())

    async def resume(request: web.Request, requester: Requester) -> web.Response:
        return json_reply((await jobs.resume(requester, request.match_info["id"])).to_document())

    return [
        Endpoint("POST", "/v1/skills/{name}/jobs", Rule.CALLER, start, is_call=True),
        Endpoint("GET", "/v1/jobs", Rule.CALLER, listing),
        Endpoint("GET", "/v1/jobs/{id}", Rule.CALLER, get),
        Endpoint("DELETE", "/v1/jobs/{id}", Rule.CALLER, cancel),
        Endpoint("POST", "/v1/jobs/{id}/resume", Rule.CALLER, resume),
    ]
