"""GatewayService."""

from collections.abc import AsyncIterator, Callable

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.core import Core, ToolSearch
from skillway.gateway.fronts.grpc.rpc import Rpc, RpcContext, abort
from skillway.gateway.fronts.listing import SkillListing, listing_of
from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceServicer
from skillway.transport import wire

# It may raise `Refusal`.
ChatRpc = Callable[[pb.ChatRequest, Requester], AsyncIterator[pb.ChatResponse]]


class GatewayService(GatewayServiceServicer):
    def __init__(self, core: Core, search: ToolSearch, chat: ChatRpc) -> None:
        self._core = core
        self._search = search
        self._chat = chat

    async def ListSkills(
        self, request: pb.ListSkillsRequest, context: RpcContext
    ) -> pb.ListSkillsResponse:
        core = self._core
        async with Rpc(core, context, "ListSkills") as requester:
            views = core.router.visible(requester.identity)
        return pb.ListSkillsResponse(
            skills=[_listing(listing_of(v, core.balancer, core.router)) for v in views]
        )

    async def GetContract(
        self, request: pb.GetContractRequest, context: RpcContext
    ) -> pb.GetContractResponse:
        core = self._core
        async with Rpc(core, context, "GetContract", request.skill) as requester:
            contract = core.router.find(requester.identity, request.skill).stable
            if request.version:
                contract = await core.operations.contract(request.skill, request.version)
        return pb.GetContractResponse(contract=wire.contract_to_proto(contract))

    async def ListTools(
        self, request: pb.ListToolsRequest, context: RpcContext
    ) -> pb.ListToolsResponse:
        async with Rpc(self._core, context, "ListTools") as requester:
            requester = requests.in_session(requester, request.session)
            contracts = await requests.list_tools(
                self._core, self._search, requester, request.query, request.limit or None
            )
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
        async with Rpc(self._core, context, "Invoke", request.skill) as requester:
            call = Call(
                requests.in_session(requester, request.session),
                request.skill,
                request.arguments_json or "{}",
                version=request.version or None,
                idempotency_key=request.idempotency_key or None,
            )
            result = await self._core.dispatcher.dispatch(call)
        if result.error:
            await abort(context, result, result.error)
        return wire.result_to_proto(result)

    async def RunToolCalls(
        self, request: pb.RunToolCallsRequest, context: RpcContext
    ) -> pb.RunToolCallsResponse:
        async with Rpc(self._core, context, "RunToolCalls") as requester:
            self._check_size(request)
            self._core.dispatcher.check_count(len(request.tool_calls))
            asked = [requests.ToolCall(c.id, c.name, c.arguments_json) for c in request.tool_calls]
            requester = requests.in_session(requester, request.session)
            key = request.idempotency_key
            results = await requests.run_tool_calls(self._core, requester, asked, key)
        messages = (
            pb.ToolMessage(tool_call_id=call.id, content=result.to_tool_content())
            for call, result in zip(asked, results, strict=True)
        )
        return pb.RunToolCallsResponse(
            messages=messages, results=map(wire.result_to_proto, results)
        )

    async def Approve(self, request: pb.ApproveRequest, context: RpcContext) -> pb.ApproveResponse:
        async with Rpc(self._core, context, "Approve") as requester:
            result = await self._core.approvals.answer(
                requester, request.approval_id, request.approve
            )
        return pb.ApproveResponse(result=wire.result_to_proto(result))

    async def Chat(
        self, request: pb.ChatRequest, context: RpcContext
    ) -> AsyncIterator[pb.ChatResponse]:
        async with Rpc(self._core, context, "Chat") as requester:
            self._check_size(request)
            async for event in self._chat(request, requests.in_session(requester, request.session)):
                yield event

    def _check_size(self, request: pb.RunToolCallsRequest | pb.ChatRequest) -> None:
        if request.ByteSize() > self._core.access.limits.request_bytes:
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
