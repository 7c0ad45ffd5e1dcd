"""The gateway's gRPC clients for Python."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self, TypedDict, Unpack

import grpc
from pydantic_core import to_json

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import SkillwayError
from skillway.contracts.gc_pause import collector_paused
from skillway.contracts.job import Job
from skillway.contracts.openai_forms import openai_tool, tool_message
from skillway.contracts.result import CallError, Result
from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from skillway.transport import network, wire
from skillway.transport.tracing import current_traceparent

DEFAULT_ADDRESS = "127.0.0.1:50051"


class RequestOptions(TypedDict, total=False):
    """The options that every request accepts. `timeout` is in seconds."""

    user: str | None
    session: str | None
    time_zone: str | None
    timeout: float | None


class Approval(NamedTuple):
    """What has become of a held call."""

    # "waiting", "approved", "declined", "expired" or "void".
    state: str
    message: str
    # Given only to the asker, once the call has run.
    result: Result | None


class _BaseClient:
    """The address, credentials and request options that both clients share."""

    def __init__(self, address: str, api_key: str | None, tls: network.Tls | None) -> None:
        if address.startswith(("http://", "https://")):
            raise SkillwayError(f"Give the gateway's gRPC address, such as {DEFAULT_ADDRESS}.")
        self._tls = tls or (network.Tls() if address.startswith(network.TLS_SCHEME) else None)
        self._address = address.removeprefix(network.TLS_SCHEME)
        self._api_key = api_key or os.getenv("SKILLWAY_API_KEY")

    def _rpc_options(self, options: RequestOptions) -> dict[str, Any]:
        if unknown := options.keys() - RequestOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        headers = {
            "authorization": self._api_key and f"Bearer {self._api_key}",
            "x-time-zone": options.get("time_zone"),
            "traceparent": current_traceparent(),
        }
        metadata: list[tuple[str, str | bytes]] = [(k, v) for k, v in headers.items() if v]
        # Plain metadata is ASCII only.
        for name, value in (
            ("x-user-id", options.get("user")),
            ("x-session-id", options.get("session")),
        ):
            if value:
                metadata.append(
                    (name, value) if value.isascii() else (f"{name}-bin", value.encode())
                )
        return {"metadata": metadata, "timeout": options.get("timeout")}


class Client(_BaseClient):
    """A blocking client of the gateway's gRPC API.

    `invoke` and `approve` return a `Result` even on failure. Other methods raise `CallError`.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        api_key: str | None = None,
        tls: network.Tls | None = None,
    ) -> None:
        super().__init__(address, api_key, tls)
        self._channel = network.blocking_channel(self._address, self._tls)
        self._stub = GatewayServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def invoke(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        version: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Result:
        request = _invoke_request(name, arguments, version, idempotency_key)
        try:
            return wire.result_from_proto(self._stub.Invoke(request, **self._rpc_options(options)))
        except grpc.RpcError as error:
            return wire.result_from_error(error, name)

    def start_job(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        version: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Job:
        """Starts a call as a job, and returns once the gateway has stored it."""
        request = pb.StartJobRequest(
            call=_invoke_request(name, arguments, version, idempotency_key)
        )
        return _job(self._call("StartJob", request, options))

    def job(self, job_id: str, wait: float = 0, **options: Unpack[RequestOptions]) -> Job:
        """Gets a job. Waits up to `wait` seconds (at most 300) for it to end or begin waiting."""
        return _job(self._call("GetJob", pb.GetJobRequest(id=job_id, wait=wait), options))

    def jobs(
        self, state: str = "", before: str = "", **options: Unpack[RequestOptions]
    ) -> list[Job]:
        """The newest 100 jobs, without results. `before` is the last id of the previous page."""
        reply = self._call("ListJobs", pb.ListJobsRequest(state=state, before=before), options)
        return list(map(wire.job_from_proto, reply.jobs))

    def cancel_job(self, job_id: str, **options: Unpack[RequestOptions]) -> Job:
        return _job(self._call("CancelJob", pb.CancelJobRequest(id=job_id), options))

    def resume_job(self, job_id: str, **options: Unpack[RequestOptions]) -> Job:
        """Resumes a job that is waiting for its user's token, with this client's token."""
        return _job(self._call("ResumeJob", pb.ResumeJobRequest(id=job_id), options))

    def approve(
        self, approval_id: str, approve: bool = True, **options: Unpack[RequestOptions]
    ) -> Result:
        request = pb.ApproveRequest(approval_id=approval_id, approve=approve)
        try:
            return wire.result_from_proto(
                self._stub.Approve(request, **self._rpc_options(options)).result
            )
        except grpc.RpcError as error:
            return wire.result_from_error(error, "")

    def approval(self, approval_id: str, **options: Unpack[RequestOptions]) -> Approval:
        request = pb.GetApprovalRequest(approval_id=approval_id)
        return _approval(self._call("GetApproval", request, options))

    def tools(
        self, query: str = "", limit: int = 0, **options: Unpack[RequestOptions]
    ) -> list[dict[str, Any]]:
        """The skills as tools, in OpenAI's form."""
        return _tools(
            self._call("ListTools", pb.ListToolsRequest(query=query, limit=limit), options)
        )

    def run_tool_calls(
        self,
        tool_calls: Iterable[Any],
        *,
        idempotency_key: str = "",
        **options: Unpack[RequestOptions],
    ) -> list[dict[str, str]]:
        """Takes a model's tool calls in OpenAI's form, and returns the answering messages."""
        request = _tool_calls_request(tool_calls, idempotency_key)
        return _messages(self._call("RunToolCalls", request, options))

    def feedback(
        self, trace_id: str, score: float, **options: Unpack[RequestOptions]
    ) -> pb.SendFeedbackResponse:
        """Scores a trace's calls from 0 (worst) to 1. Pass the same `user` as those calls did."""
        request = pb.SendFeedbackRequest(trace_id=trace_id, score=score)
        reply: pb.SendFeedbackResponse = self._call("SendFeedback", request, options)
        return reply

    def skills(self, **options: Unpack[RequestOptions]) -> list[pb.SkillListing]:
        return list(self._call("ListSkills", pb.ListSkillsRequest(), options).skills)

    def contract(self, name: str, version: str = "", **options: Unpack[RequestOptions]) -> Contract:
        request = pb.GetContractRequest(skill=name, version=version)
        return wire.contract_from_proto(self._call("GetContract", request, options).contract)

    def _call(self, method: str, request: Any, options: RequestOptions) -> Any:
        try:
            return getattr(self._stub, method)(request, **self._rpc_options(options))
        except grpc.RpcError as error:
            raise _call_error(error, method) from None


class AsyncClient(_BaseClient):
    """`Client`, for asyncio. Make it inside the event loop that will use it."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        api_key: str | None = None,
        tls: network.Tls | None = None,
    ) -> None:
        super().__init__(address, api_key, tls)
        self._channel = network.channel(self._address, self._tls)
        self._stub = GatewayServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def invoke(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        version: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Result:
        request = _invoke_request(name, arguments, version, idempotency_key)
        try:
            return wire.result_from_proto(
                await self._stub.Invoke(request, **self._rpc_options(options))
            )
        except grpc.RpcError as error:
            return wire.result_from_error(error, name)

    async def start_job(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        version: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Job:
        request = pb.StartJobRequest(
            call=_invoke_request(name, arguments, version, idempotency_key)
        )
        return _job(await self._call("StartJob", request, options))

    async def job(self, job_id: str, wait: float = 0, **options: Unpack[RequestOptions]) -> Job:
        return _job(await self._call("GetJob", pb.GetJobRequest(id=job_id, wait=wait), options))

    async def jobs(
        self, state: str = "", before: str = "", **options: Unpack[RequestOptions]
    ) -> list[Job]:
        reply = await self._call(
            "ListJobs", pb.ListJobsRequest(state=state, before=before), options
        )
        return list(map(wire.job_from_proto, reply.jobs))

    async def cancel_job(self, job_id: str, **options: Unpack[RequestOptions]) -> Job:
        return _job(await self._call("CancelJob", pb.CancelJobRequest(id=job_id), options))

    async def resume_job(self, job_id: str, **options: Unpack[RequestOptions]) -> Job:
        return _job(await self._call("ResumeJob", pb.ResumeJobRequest(id=job_id), options))

    async def approve(
        self, approval_id: str, approve: bool = True, **options: Unpack[RequestOptions]
    ) -> Result:
        request = pb.ApproveRequest(approval_id=approval_id, approve=approve)
        try:
            reply = await self._stub.Approve(request, **self._rpc_options(options))
        except grpc.RpcError as error:
            return wire.result_from_error(error, "")
        return wire.result_from_proto(reply.result)

    async def approval(self, approval_id: str, **options: Unpack[RequestOptions]) -> Approval:
        request = pb.GetApprovalRequest(approval_id=approval_id)
        return _approval(await self._call("GetApproval", request, options))

    async def tools(
        self, query: str = "", limit: int = 0, **options: Unpack[RequestOptions]
    ) -> list[dict[str, Any]]:
        request = pb.ListToolsRequest(query=query, limit=limit)
        return _tools(await self._call("ListTools", request, options))

    async def run_tool_calls(
        self,
        tool_calls: Iterable[Any],
        *,
        idempotency_key: str = "",
        **options: Unpack[RequestOptions],
    ) -> list[dict[str, str]]:
        request = _tool_calls_request(tool_calls, idempotency_key)
        return _messages(await self._call("RunToolCalls", request, options))

    async def feedback(
        self, trace_id: str, score: float, **options: Unpack[RequestOptions]
    ) -> pb.SendFeedbackResponse:
        request = pb.SendFeedbackRequest(trace_id=trace_id, score=score)
        reply: pb.SendFeedbackResponse = await self._call("SendFeedback", request, options)
        return reply

    async def skills(self, **options: Unpack[RequestOptions]) -> list[pb.SkillListing]:
        return list((await self._call("ListSkills", pb.ListSkillsRequest(), options)).skills)

    async def contract(
        self, name: str, version: str = "", **options: Unpack[RequestOptions]
    ) -> Contract:
        request = pb.GetContractRequest(skill=name, version=version)
        return wire.contract_from_proto(
            (await self._call("GetContract", request, options)).contract
        )

    async def _call(self, method: str, request: Any, options: RequestOptions) -> Any:
        try:
            return await getattr(self._stub, method)(request, **self._rpc_options(options))
        except grpc.RpcError as error:
            raise _call_error(error, method) from None


def _invoke_request(
    name: str, arguments: Mapping[str, Any] | None, version: str | None, key: str | None
) -> pb.InvokeRequest:
    text = to_json(dict(arguments or {})).decode()
    return pb.InvokeRequest(skill=name, arguments_json=text, version=version, idempotency_key=key)


def _tool_calls_request(tool_calls: Iterable[Any], key: str) -> pb.RunToolCallsRequest:
    calls = []
    # A round trip through JSON turns the OpenAI library's objects into dicts.
    for call in json_text.loads(to_json(list(tool_calls))):
        name, arguments = call["function"]["name"], call["function"].get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json_text.dumps(arguments)
        calls.append(pb.ToolCall(id=call.get("id"), name=name, arguments_json=text))
    return pb.RunToolCallsRequest(tool_calls=calls, idempotency_key=key)


def _job(reply: Any) -> Job:
    return wire.job_from_proto(reply.job)


def _approval(reply: pb.GetApprovalResponse) -> Approval:
    result = wire.result_from_proto(reply.result) if reply.HasField("result") else None
    return Approval(reply.state, reply.message, result)


def _tools(reply: pb.ListToolsResponse) -> list[dict[str, Any]]:
    with collector_paused():
        return [
            openai_tool(tool.name, tool.description, json_text.loads(tool.parameters_json))
            for tool in reply.tools
        ]


def _messages(reply: pb.RunToolCallsResponse) -> list[dict[str, str]]:
    return [tool_message(message.tool_call_id, message.content) for message in reply.messages]


def _call_error(error: grpc.RpcError, method: str) -> CallError:
    failure = wire.result_from_error(error, "").error
    assert failure is not None
    return CallError(method, failure)
