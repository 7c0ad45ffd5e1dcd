"""The methods of GatewayService that are about jobs."""

from dataclasses import dataclass

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.job import JobState
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import Operation
from skillway.gateway.fronts.grpc.methods import Method
from skillway.gateway.fronts.grpc.rpc import Failed, call_of
from skillway.gateway.jobs.service import Jobs
from skillway.protos import gateway_pb2 as pb
from skillway.transport.wire import job_to_proto


@dataclass(frozen=True, slots=True)
class JobMethods:
    _jobs: Jobs

    def methods(self) -> list[Method]:
        return [
            Method(Operation("StartJob", is_call=True), pb.StartJobRequest, self._start),
            Method(Operation("GetJob"), pb.GetJobRequest, self._get),
            Method(Operation("ListJobs"), pb.ListJobsRequest, self._list),
            Method(Operation("CancelJob"), pb.CancelJobRequest, self._cancel),
            Method(Operation("ResumeJob"), pb.ResumeJobRequest, self._resume),
        ]

    async def _start(self, request: pb.StartJobRequest, by: Requester) -> pb.StartJobResponse:
        job = await self._jobs.start(call_of(request.call, by))
        if isinstance(job, Result):
            assert job.error
            raise Failed(job, job.error)
        return pb.StartJobResponse(job=job_to_proto(job))

    async def _get(self, request: pb.GetJobRequest, by: Requester) -> pb.GetJobResponse:
        return pb.GetJobResponse(
            job=job_to_proto(await self._jobs.get(by, request.id, request.wait))
        )

    async def _list(self, request: pb.ListJobsRequest, by: Requester) -> pb.ListJobsResponse:
        if request.state not in ("", *JobState):
            message = f"A job's state is one of {', '.join(JobState)}."
            raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
        state = JobState(request.state) if request.state else None
        found = await self._jobs.listed(by, state, request.before or None, request.limit or 100)
        return pb.ListJobsResponse(jobs=map(job_to_proto, found))

    async def _cancel(self, request: pb.CancelJobRequest, by: Requester) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=job_to_proto(await self._jobs.cancel(by, request.id)))

    async def _resume(self, request: pb.ResumeJobRequest, by: Requester) -> pb.ResumeJobResponse:
        return pb.ResumeJobResponse(job=job_to_proto(await self._jobs.resume(by, request.id)))
