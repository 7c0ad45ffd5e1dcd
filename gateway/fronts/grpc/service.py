"""GatewayService."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.control.operations import Operations
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Gate, Operation, Rule
from skillway.gateway.fronts.grpc.rpc import RpcContext, abort, admitted
from skillway.gateway.fronts.listing import Listings, SkillListing
from skillway.gateway.fronts.tools import ToolCall, Tools
from skillway.gateway.routing.router import Router
from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceServicer
from skillway.transport import wire

# It may raise `Refusal`.
ChatRpc = Callable[[pb.ChatRequest, Requester], AsyncIterator[pb.ChatResponse]]


_INVOKE = Operation("Invoke", Rule.CALLER_OR_SKILL, is_call=True)
_RUN_TOOL_CALLS = Operation("RunToolCalls", is_call=True)


@dataclass(frozen=True)
class GatewayService(GatewayServiceServicer):
    _gate: Gate
    _access: Access
    _listings: Listings
    _router: Router
    _operations: Operations
    _tools: Tools
    _dispatcher: Dispatcher
    _approvals: Approvals
    _chat: ChatRpc

    async def ListSkills(
        self, request: pb.ListSkillsRequest, context: RpcContext
    ) -> pb.ListSkillsResponse:
        async with admitted(self._gate, Operation("ListSkills"), context) as requester:
            skills = self._listings.visible(requester.identity)
        return pb.ListSkillsResponse(skills=map(_listing, skills))

    async def GetContract(
        self, request: pb.GetContractRequest, context: RpcContext
    ) -> pb.GetContractResponse:
        async with admitted(
            self._gate, Operation("GetContract"), context, request.skill
        ) as requester:
            contract = self._router.find(requester.identity, request.skill).stable
            if request.version:
                contract = await self._operations.contract(request.skill, request.version)
        return pb.GetContractResponse(contract=wire.contract_to_proto(contract))

    async def ListTools(
        self, request: pb.ListToolsRequest, context: RpcContext
    ) -> pb.ListToolsResponse:
        async with admitted(self._gate, Operation("ListTools"), context) as requester:
            requester = requests.in_session(requester, request.session)
            contracts = await self._tools.listed(requester, request.query, request.limit or None)
        tools = (
            pb.Tool(
                name=contract.name,
                description=contract.description,
                parameters_json=json_text.dumps(contract.input_schema),
                version=contract.version,
            )
            for contract in contracts
        )
        return pb.ListToolsResponse(tools=tools)

    async def Invoke(self, request: pb.InvokeRequest, context: RpcContext) -> pb.InvokeResponse:
        async with admitted(self._gate, _INVOKE, context, request.skill) as requester:
            # A skill may call its dependencies at will, so its word on this is taken.
            undoing = request.compensation and requester.identity.parent
            call = Call(
                requests.in_session(requester, request.session),
                request.skill,
                request.arguments_json or "{}",
                version=request.version or None,
                idempotency_key=request.idempotency_key or None,
                own_purpose=Purpose.COMPENSATION if undoing else Purpose.CALLER,
            )
            result = await self._dispatcher.dispatch(call)
        if result.error:
            await abort(context, result, result.error)
        return wire.result_to_proto(result)

    async def RunToolCalls(
        self, request: pb.RunToolCallsRequest, context: RpcContext
    ) -> pb.RunToolCallsResponse:
        async with admitted(self._gate, _RUN_TOOL_CALLS, context) as requester:
            self._check_size(request)
            self._tools.check_count(len(request.tool_calls))
            asked = [ToolCall(c.id, c.name, c.arguments_json) for c in request.tool_calls]
            requester = requests.in_session(requester, request.session)
            key = request.idempotency_key
            results = await self._tools.run(requester, asked, key)
        messages = (
            pb.ToolMessage(tool_call_id=call.id, content=result.to_tool_content())
            for call, result in zip(asked, results, strict=True)
        )
        return pb.RunToolCallsResponse(
            messages=messages, results=map(wire.result_to_proto, results)
        )

    async def Approve(self, request: pb.ApproveRequest, context: RpcContext) -> pb.ApproveResponse:
        async with admitted(self._gate, Operation("Approve"), context) as requester:
            record = await self._approvals.answer(requester, request.approval_id, request.approve)
        return pb.ApproveResponse(result=wire.result_to_proto(record.result))

    async def Chat(
        self, request: pb.ChatRequest, context: RpcContext
    ) -> AsyncIterator[pb.ChatResponse]:
        async with admitted(self._gate, Operation("Chat"), context) as requester:
            self._check_size(request)
            async for event in self._chat(request, requests.in_session(requester, request.session)):
                yield event

    def _check_size(self, request: pb.RunToolCallsRequest | pb.ChatRequest) -> None:
        if request.ByteSize() > self._access.limits.request_bytes:
            message = "The request is larger than its limit (limits.request_bytes). Send less."
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)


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
