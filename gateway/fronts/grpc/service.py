"""The methods of GatewayService, which translate between protobuf and the gateway's values."""

import math
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, once_per_contract
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.limits import MESSAGE_BYTES, MIB
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.arguments import shown_schema
from skillway.gateway.calls.call import Requester
from skillway.gateway.capacity.allowance import FREE_BYTES
from skillway.gateway.control.operations import Operations
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Operation, Rule
from skillway.gateway.fronts.grpc.jobs import JobMethods
from skillway.gateway.fronts.grpc.methods import Method
from skillway.gateway.fronts.grpc.rpc import Failed, call_of
from skillway.gateway.fronts.listing import Listings, SkillListing
from skillway.gateway.fronts.spool import DiskBudget, Part, Spool
from skillway.gateway.fronts.tools import ToolCall, Tools
from skillway.gateway.rollout.feedback import Feedback
from skillway.gateway.routing.router import Router
from skillway.protos import gateway_pb2 as pb
from skillway.transport import wire

# Serves the Chat method, and may raise `Refusal`.
ChatRpc = Callable[[pb.ChatRequest, Requester], AsyncIterator[pb.ChatResponse]]


_BATCH_REPLY_BYTES = MESSAGE_BYTES - 2 * MIB


@dataclass(frozen=True, slots=True)
class GatewayService:
    _access: Access
    _listings: Listings
    _router: Router
    _operations: Operations
    _tools: Tools
    _dispatcher: Dispatcher
    _approvals: Approvals
    _feedback: Feedback
    _jobs: JobMethods
    _chat: ChatRpc
    _disk: DiskBudget

    def methods(self) -> list[Method]:
        invoke = Operation("Invoke", Rule.CALLER_OR_SKILL, is_call=True)
        return [
            Method(Operation("ListSkills"), pb.ListSkillsRequest, self._list_skills),
            Method(Operation("GetContract"), pb.GetContractRequest, self._get_contract),
            Method(Operation("ListTools"), pb.ListToolsRequest, self._list_tools),
            Method(invoke, pb.InvokeRequest, self._invoke),
            Method(
                Operation("RunToolCalls", is_call=True), pb.RunToolCallsRequest, self._run_batch
            ),
            Method(Operation("Approve"), pb.ApproveRequest, self._approve),
            Method(Operation("GetApproval"), pb.GetApprovalRequest, self._get_approval),
            Method(Operation("SendFeedback"), pb.SendFeedbackRequest, self._send_feedback),
            Method(Operation("Chat"), pb.ChatRequest, self._answer, streams=True),
            *self._jobs.methods(),
        ]

    async def _list_skills(
        self, _: pb.ListSkillsRequest, requester: Requester
    ) -> pb.ListSkillsResponse:
        return await self._listings.visible(requester, _catalogue)

    async def _get_contract(
        self, request: pb.GetContractRequest, requester: Requester
    ) -> pb.GetContractResponse:
        contract = self._router.find(requester.identity, request.skill).stable
        if request.version:
            contract = await self._operations.contract(request.skill, request.version)
        return pb.GetContractResponse(contract=wire.contract_to_proto(contract))

    async def _list_tools(
        self, request: pb.ListToolsRequest, requester: Requester
    ) -> pb.ListToolsResponse:
        requester = requests.in_session(requester, request.session)
        contracts = await self._tools.listed(requester, request.query, request.limit or None)
        # Protobuf parses concatenated messages as one, and merges their repeated fields.
        return pb.ListToolsResponse.FromString(b"".join(map(_as_tool, contracts)))

    async def _invoke(self, request: pb.InvokeRequest, requester: Requester) -> pb.InvokeResponse:
        result = await self._dispatcher.dispatch(call_of(request, requester))
        if result.error:
            raise Failed(result, result.error)
        return wire.result_to_proto(result)

    async def _run_batch(self, request: pb.RunToolCallsRequest, requester: Requester) -> bytes:
        self._check_size(request)
        self._tools.check_count(len(request.tool_calls))
        asked = [ToolCall(c.id, c.name, c.arguments_json) for c in request.tool_calls]
        requester, left = requests.in_session(requester, request.session), _BATCH_REPLY_BYTES

        def encoded(call: ToolCall, result: Result) -> Part:
            nonlocal left
            part = _batch_part(call, result)
            if len(part) > max(left, FREE_BYTES // 4):
                part = _batch_part(call, _left_out(result))
            left -= len(part)
            return spool.keep(part)

        with Spool(self._disk, requester.allowance) as spool:
            parts = await self._tools.run(requester, asked, request.idempotency_key, encoded)
            await requester.allowance.take_or_overdraw(2 * (_BATCH_REPLY_BYTES - left))
            # Protobuf parses concatenated messages as one, and merges their repeated fields.
            return await spool.joined(parts)

    async def _approve(
        self, request: pb.ApproveRequest, requester: Requester
    ) -> pb.ApproveResponse:
        answered = await self._approvals.answer(requester, request.approval_id, request.approve)
        result = wire.result_to_proto(answered.record.result)
        return pb.ApproveResponse(result=result, state=answered.state)

    async def _get_approval(
        self, request: pb.GetApprovalRequest, requester: Requester
    ) -> pb.GetApprovalResponse:
        status = await self._approvals.status(requester, request.approval_id)
        result = wire.result_to_proto(status.result) if status.result else None
        return pb.GetApprovalResponse(state=status.state, message=status.message, result=result)

    async def _send_feedback(
        self, request: pb.SendFeedbackRequest, requester: Requester
    ) -> pb.SendFeedbackResponse:
        score = request.score if request.HasField("score") else math.nan
        receipt = await self._feedback.give(requester.identity, request.trace_id, score)
        return pb.SendFeedbackResponse(calls=receipt.calls, counted=receipt.counted)

    def _answer(
        self, request: pb.ChatRequest, requester: Requester
    ) -> AsyncIterator[pb.ChatResponse]:
        self._check_size(request)
        return self._chat(request, requests.in_session(requester, request.session))

    def _check_size(self, request: pb.RunToolCallsRequest | pb.ChatRequest) -> None:
        if request.ByteSize() > self._access.limits.request_bytes:
            message = "The request is larger than its limit (limits.request_bytes). Send less."
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)


def _batch_part(call: ToolCall, result: Result) -> bytes:
    message = pb.ToolMessage(tool_call_id=call.id, content=result.to_tool_content())
    reply = pb.RunToolCallsResponse(messages=[message], results=[wire.result_to_proto(result)])
    return reply.SerializeToString()


def _left_out(result: Result) -> Result:
    message = (
        f"{result.skill} ran, but this request's results are over the {_BATCH_REPLY_BYTES // 2:,} "
        "bytes that one gRPC reply can hold. Send fewer calls at once, or use /v1/tool_calls."
    )
    return replace(result, data_json="null", error=Failure(Code.TOO_LARGE, Stage.OUTPUT, message))


@once_per_contract
def _as_tool(contract: Contract) -> bytes:
    tool = pb.Tool(
        name=contract.name,
        description=contract.description,
        parameters_json=json_text.dumps(shown_schema(contract)),
        version=contract.version,
    )
    return pb.ListToolsResponse(tools=[tool]).SerializeToString()


def _catalogue(skills: list[SkillListing]) -> pb.ListSkillsResponse:
    return pb.ListSkillsResponse(skills=map(_listing, skills))


def _listing(skill: SkillListing) -> pb.SkillListing:
    versions = (
        pb.VersionListing(
            version=version.version,
            weight=version.weight,
            disabled=version.disabled,
            instances=(
                pb.InstanceListing(id=i.id, address=i.address, healthy=i.healthy)
                for i in version.instances
            ),
        )
        for version in skill.versions
    )
    return pb.SkillListing(name=skill.name, description=skill.description, versions=versions)
