"""Listing skills and calling them."""

import contextlib
from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, once_per_contract
from skillway.contracts.openai_forms import openai_tool, tool_message
from skillway.contracts.result import Result
from skillway.gateway.access.access import Access
from skillway.gateway.arguments import shown_schema
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.control.operations import Operations
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import (
    SMALL_BODY_BYTES,
    Endpoint,
    bad_request,
    decode_json,
    json_reply,
    read_body,
    read_json,
    read_query,
    result_reply,
)
from skillway.gateway.fronts.http.large_replies import send_parts
from skillway.gateway.fronts.listing import Listings, SkillListing
from skillway.gateway.fronts.progress import with_progress
from skillway.gateway.fronts.spool import DiskBudget, Part, Spool
from skillway.gateway.fronts.tools import ToolCall, Tools

_LINES_HEADERS = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}


class _Invoke(msgspec.Struct, forbid_unknown_fields=True):
    arguments: msgspec.Raw = msgspec.Raw(b"{}")
    session: str | None = None
    version: str | None = None


class _InvokeQuery(msgspec.Struct):
    progress: bool = False


class _ToolCalls(msgspec.Struct):
    tool_calls: list[msgspec.Raw]
    session: str | None = None


class _ToolsQuery(msgspec.Struct):
    session: str | None = None
    query: str = ""
    limit: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None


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
    async def skills(request: web.Request, requester: Requester) -> web.Response:
        return json_reply({"skills": await listings.visible(requester, _as_json)})

    async def skill(request: web.Request, requester: Requester) -> web.Response:
        return json_reply(listings.find(requester.identity, request.match_info["name"]))

    async def contract(request: web.Request, requester: Requester) -> web.Response:
        name, version = request.match_info["name"], request.match_info["version"]
        return json_reply((await operations.contract(name, version)).to_dict(defaults=True))

    async def list_tools(request: web.Request, requester: Requester) -> web.Response:
        asked = read_query(request, _ToolsQuery)
        requester = requests.in_session(requester, asked.session)
        contracts = await tools.listed(requester, asked.query, asked.limit)
        return json_reply({"tools": list(map(_as_tool, contracts))})

    async def invoke(request: web.Request, requester: Requester) -> web.StreamResponse:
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
        body = decode_json(text, _ToolCalls)
        tools.check_count(len(body.tool_calls))
        return [_tool_call(raw) for raw in body.tool_calls], body.session

    async def tool_calls(request: web.Request, requester: Requester) -> web.StreamResponse:
        asked, session = await read_batch(request, requester)
        requester, key = (
            requests.in_session(requester, session),
            request.headers.get("idempotency-key"),
        )
        with Spool(disk, requester.allowance) as spool:
            encoded = await tools.run(requester, asked, key, partial(_encoded, spool))
            messages, results = (
                [p for pair in encoded for p in (b",", pair[n])][1:] for n in (0, 1)
            )
            parts = [b'{"messages":[', *messages, b'],"results":[', *results, b"]}"]
            return await send_parts(request, spool, parts)

    return [
        # First, since paths are tried in turn. The call path authorizes these two itself.
        Endpoint("POST", "/v1/skills/{name}/invoke", Rule.CALLER, invoke, is_call=True),
        Endpoint("POST", "/v1/tool_calls", Rule.CALLER, tool_calls, is_call=True),
        Endpoint("GET", "/v1/skills", Rule.CALLER, skills),
        Endpoint("GET", "/v1/skills/{name}", Rule.SKILL, skill),
        Endpoint("GET", "/v1/skills/{name}/versions/{version}", Rule.SKILL, contract),
        Endpoint("GET", "/v1/tools", Rule.CALLER, list_tools),
    ]


async def read_call(request: web.Request, requester: Requester, access: Access) -> Call:
    limit = access.limits.arguments_bytes + SMALL_BODY_BYTES
    body = await read_json(request, requester, _Invoke, limit, "arguments_bytes")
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
    """A malformed call gets no name, and so fails alone."""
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
