"""Listing skills and calling them."""

import contextlib
from functools import partial
from typing import Annotated, TypedDict

import msgspec
from aiohttp import web
from msgspec import Meta

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, once_per_contract
from skillway.contracts.openai_forms import openai_tool, tool_message
from skillway.contracts.result import Result, ResultDocument
from skillway.gateway.access.access import Access
from skillway.gateway.arguments import shown_schema
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.control.operations import Operations
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.contracts import ContractJson
from skillway.gateway.fronts.http.endpoint import (
    Endpoint,
    json_endpoint,
    raw_endpoint,
    result_reply,
)
from skillway.gateway.fronts.http.large_replies import send_parts
from skillway.gateway.fronts.http.openapi import foreign
from skillway.gateway.fronts.http.openapi.spec import (
    CALL_HEADERS,
    CALL_REFUSALS,
    SESSION_HEADER,
    Label,
    RawObject,
    Reply,
    Tag,
    documented_as,
)
from skillway.gateway.fronts.http.reading import (
    SMALL_BODY_BYTES,
    bad_request,
    decode_json,
    read_body,
    read_json,
    read_query,
)
from skillway.gateway.fronts.listing import Listings, SkillListing
from skillway.gateway.fronts.progress import with_progress
from skillway.gateway.fronts.spool import DiskBudget, Part, Spool
from skillway.gateway.fronts.tools import ToolCall, Tools

_LINES_HEADERS = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}


INVOKE_EXAMPLE = {"arguments": {"city": "Beijing"}}
_BATCH_EXAMPLE = {
    "tool_calls": [
        {"id": "call_1", "function": {"name": "get_weather", "arguments": '{"city": "Beijing"}'}}
    ]
}
_RESULT = Reply(
    "The result. With `progress`, once the skill has reported some, it is lines of JSON: "
    '`{"progress": Progress}` for each report, and last the Result, which may be an error.',
    ResultDocument,
    ["application/x-ndjson"],
)


class InvokeRequest(msgspec.Struct, forbid_unknown_fields=True):
    """A call of the skill that the path names."""

    # The default comes from a factory, since msgspec cannot write raw JSON into a schema.
    arguments: RawObject = msgspec.field(default_factory=partial(msgspec.Raw, b"{}"))
    session: Label | None = None
    version: Annotated[
        str | None,
        Meta(description="A build (`1.0.0+4f2a9c1`), a version with its builds, or a major (`1`)."),
    ] = None


class _InvokeQuery(msgspec.Struct):
    progress: Annotated[bool, Meta(description="Send progress ahead of the result.")] = False


class _ToolCallsRequest(msgspec.Struct):
    tool_calls: Annotated[list[msgspec.Raw], documented_as(list[foreign.ToolCall])]
    session: Label | None = None


class _ToolResults(TypedDict):
    """One message and one result for each tool call, in order."""

    messages: list[foreign.ToolMessage]
    results: list[ResultDocument]


class _ToolsQuery(msgspec.Struct):
    session: Label | None = None
    query: Annotated[str, Meta(description="The best matches come first.")] = ""
    limit: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class _Skills(msgspec.Struct):
    skills: Annotated[msgspec.Raw, documented_as(list[SkillListing])]


class _Tools(msgspec.Struct):
    tools: Annotated[list[msgspec.Raw], documented_as(list[foreign.Tool])]


def _as_json(skills: list[SkillListing]) -> msgspec.Raw:
    return msgspec.Raw(json_text.encode(skills))


@once_per_contract
def _as_tool(contract: Contract) -> msgspec.Raw:
    tool = openai_tool(contract.name, contract.description, shown_schema(contract))
    return msgspec.Raw(json_text.encode(tool))


def call_endpoints(
    access: Access,
    listings: Listings,
    operations: Operations,
    tools: Tools,
    dispatcher: Dispatcher,
    disk: DiskBudget,
) -> list[Endpoint]:
    @json_endpoint("GET /v1/skills", Rule.CALLER, "listSkills", Tag.SKILLS)
    async def skills(request: web.Request, requester: Requester) -> _Skills:
        """The skills that the caller may call, with versions, weights and instances."""
        return _Skills(await listings.visible(requester, _as_json))

    @json_endpoint("GET /v1/skills/{name}", Rule.SKILL, "getSkill", Tag.SKILLS)
    async def skill(request: web.Request, requester: Requester) -> SkillListing:
        """One skill's versions, weights and instances."""
        return listings.find(requester.identity, request.match_info["name"])

    @json_endpoint(
        "GET /v1/skills/{name}/versions/{version}",
        Rule.SKILL,
        "getContract",
        Tag.SKILLS,
        refusals=[409],
    )
    async def contract(request: web.Request, requester: Requester) -> ContractJson:
        """The contract of any version that was ever registered."""
        name, version = request.match_info["name"], request.match_info["version"]
        return (await operations.contract(name, version)).to_dict(defaults=True)

    @json_endpoint("GET /v1/tools", Rule.CALLER, "listTools", Tag.SKILLS, headers=SESSION_HEADER)
    async def list_tools(request: web.Request, requester: Requester, query: _ToolsQuery) -> _Tools:
        """Skills as tools in OpenAI's form.

        A session is pinned to the versions that it is shown.
        """
        requester = requests.in_session(requester, query.session)
        contracts = await tools.listed(requester, query.query, query.limit)
        return _Tools(list(map(_as_tool, contracts)))

    @raw_endpoint(
        "POST /v1/skills/{name}/invoke",
        Rule.CALLER,
        "invoke",
        Tag.CALLS,
        {200: _RESULT},
        query=_InvokeQuery,
        body=InvokeRequest,
        example=INVOKE_EXAMPLE,
        headers=CALL_HEADERS,
        refusals=CALL_REFUSALS,
        is_call=True,
    )
    async def invoke(request: web.Request, requester: Requester) -> web.StreamResponse:
        """Call a skill. Its arguments are validated strictly."""
        if request.query_string and read_query(request, _InvokeQuery).progress:
            return await invoke_with_progress(request, requester)
        result = await dispatcher.dispatch(await read_call(request, requester, access))
        await requester.allowance.turn(len(result.data_json))
        return result_reply(result)

    async def invoke_with_progress(request: web.Request, by: Requester) -> web.StreamResponse:
        """The reply is the usual one, unless progress comes before the result."""
        lines = web.StreamResponse(headers=_LINES_HEADERS)

        async def send(document: object) -> None:
            with contextlib.suppress(ConnectionError):
                await lines.prepare(request)
                # A skill's own JSON may hold line breaks between its values.
                await lines.write(json_text.encode(document).translate(None, b"\r\n") + b"\n")

        async with with_progress(by, lambda progress: send({"progress": progress})) as requester:
            result = await dispatcher.dispatch(await read_call(request, requester, access))
        await by.allowance.turn(len(result.data_json))
        if not lines.prepared:
            return result_reply(result)
        await send(result.to_document())
        return lines

    async def read_batch(request: web.Request, by: Requester) -> tuple[list[ToolCall], str | None]:
        text = await read_body(request, by, access.limits.request_bytes, "request_bytes")
        await requests.make_room_to_parse(text, by.allowance)
        body = decode_json(text, _ToolCallsRequest)
        tools.check_count(len(body.tool_calls))
        return [_tool_call(raw) for raw in body.tool_calls], body.session

    @raw_endpoint(
        "POST /v1/tool_calls",
        Rule.CALLER,
        "runToolCalls",
        Tag.CALLS,
        {200: Reply("Done.", _ToolResults)},
        body=_ToolCallsRequest,
        example=_BATCH_EXAMPLE,
        headers=CALL_HEADERS,
        is_call=True,
    )
    async def tool_calls(request: web.Request, requester: Requester) -> web.StreamResponse:
        """Clean a model's tool calls, and run them side by side.

        A call that fails does so alone, in its own result.
        """
        asked, session = await read_batch(request, requester)
        requester = requests.in_session(requester, session)
        key = request.headers.get("idempotency-key")
        with Spool(disk, requester.allowance) as spool:
            encoded = await tools.run(requester, asked, key, partial(_encoded, spool))
            messages, results = (
                [p for pair in encoded for p in (b",", pair[n])][1:] for n in (0, 1)
            )
            parts = [b'{"messages":[', *messages, b'],"results":[', *results, b"]}"]
            return await send_parts(request, spool, parts)

    # Paths are tried in order, so the two hot ones come first. The call path authorizes those.
    return [invoke, tool_calls, skills, skill, contract, list_tools]


async def read_call(request: web.Request, requester: Requester, access: Access) -> Call:
    limit = access.limits.arguments_bytes + SMALL_BODY_BYTES
    body = await read_json(request, requester, InvokeRequest, limit, "arguments_bytes")
    return Call(
        requests.in_session(requester, body.session),
        request.match_info["name"],
        _text(body.arguments),
        version=body.version,
        idempotency_key=request.headers.get("idempotency-key") or None,
    )


def _encoded(spool: Spool, call: ToolCall, result: Result) -> tuple[Part, Part]:
    message = spool.keep(json_text.encode(tool_message(call.id, result.to_tool_content())))
    return message, spool.keep(json_text.encode(result.to_document()))


def _text(raw: msgspec.Raw) -> str:
    try:
        return str(raw, "utf-8")
    except UnicodeDecodeError:
        raise bad_request("The request's body must be UTF-8.") from None


def _tool_call(raw: msgspec.Raw) -> ToolCall:
    """A malformed call gets an empty name, so that it fails without failing the batch."""
    try:
        call = json_text.loads_exactly(raw)
        function = call.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
    except (AttributeError, ValueError, RecursionError):
        return ToolCall("", "", "")
    # Some providers send the arguments as an object rather than as its text.
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json_text.dumps(arguments)
    identifier = "" if call.get("id") is None else str(call["id"])
    return ToolCall(identifier, name if isinstance(name, str) else "", arguments)
