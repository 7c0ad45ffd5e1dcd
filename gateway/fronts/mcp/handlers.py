"""What each MCP request means to the gateway."""

from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.agent import find_skills
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.dispatch.confirmation import asker_may_confirm
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.fronts.gate import Gate, Operation
from skillway.gateway.fronts.mcp import confirmation, searching, translation
from skillway.gateway.fronts.mcp.exchange import Context, Exchange, exchange_of
from skillway.gateway.fronts.mcp.notices import Changes
from skillway.gateway.fronts.mcp.tasks import TaskHandlers, require_declared
from skillway.gateway.fronts.progress import with_progress
from skillway.gateway.fronts.requests import in_session
from skillway.gateway.fronts.tools import Tools

Document = dict[str, Any]


_TOOL_CALL = Operation("POST /mcp", is_call=True)


@dataclass(frozen=True, slots=True)
class Handlers:
    """Builds the SDK's server, and answers its requests to list, call and listen."""

    _gate: Gate
    _access: Access
    _catalogue: Catalogue
    _tools: Tools
    _dispatcher: Dispatcher
    _questions: confirmation.Questions
    _changes: Changes
    _tasks: TaskHandlers

    def server(self) -> Server[Any]:
        server: Server[Any] = Server("skillway", version=version("skillway"))
        # The SDK's only middleware would duplicate the call's span, and put error text into it.
        server.middleware.clear()
        server.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        listen = types.SubscriptionsListenRequestParams
        server.add_request_handler("subscriptions/listen", listen, self._listen)
        self._tasks.add_to(server)
        return server

    async def _list(self, context: Context, _: types.PaginatedRequestParams) -> Document:
        exchange = exchange_of(context)
        if exchange.searching:
            contracts = [searching.FIND, searching.CALL]
        else:
            contracts = await self._tools.listed(_in_named_session(context), "", None)
        exchange.verbatim["tools"] = list(map(translation.encoded_tool, contracts))
        return {"resultType": "complete", "tools": [], "cacheScope": "private", "ttlMs": 0}

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Document:
        exchange = exchange_of(context)
        if isinstance(traceparent := (context.meta or {}).get("traceparent"), str):
            exchange.requester = replace(exchange.requester, traceparent=traceparent)
        try:
            exchange.requester = _in_named_session(context)
            answer = {"resultType": "complete"} | await self._with_progress(context, params)
        except Refusal as refusal:
            who, header = exchange.requester.identity, exchange.http.headers.get
            result = self._gate.turn_away(_TOOL_CALL, who, header, "", refusal.failure).result
            return {"resultType": "complete"} | translation.tool_result(result, None)
        if "structuredContent" in answer:
            exchange.verbatim["structuredContent"] = answer.pop("structuredContent")
        return answer

    async def _with_progress(
        self, context: Context, params: types.CallToolRequestParams
    ) -> Document:
        exchange = exchange_of(context)
        exchange.progress_token = (context.meta or {}).get("progress_token")
        if exchange.progress_token is None:
            return await self._answer(context, params)
        async with with_progress(exchange.requester, exchange.report) as exchange.requester:
            return await self._answer(context, params)

    async def _answer(self, context: Context, params: types.CallToolRequestParams) -> Document:
        exchange, arguments = exchange_of(context), params.arguments or {}
        requester = exchange.requester
        if not exchange.searching:
            skill, arguments_json = params.name, json_text.dumps(arguments)
        elif params.name == searching.FIND.name:
            return await self._find(exchange, arguments)
        else:
            skill, arguments_json = searching.inner_call(params.name, arguments)

        if params.request_state is not None:
            outcome = await self._questions.resume(requester, skill, params)
            if isinstance(outcome, Result):
                return await self._ask_or_tell(context, outcome, params.request_state)
            return confirmation.input_required(outcome)

        key = exchange.http.headers.get("idempotency-key") or None
        call = Call(requester, skill, arguments_json, Origin.MODEL, idempotency_key=key)
        if self._tasks.suits(context, skill):
            task = await self._tasks.start(call)
            return self._tool_result(task) if isinstance(task, Result) else task
        return await self._ask_or_tell(context, await self._dispatcher.dispatch(call))

    async def _ask_or_tell(
        self, context: Context, result: Result, asked: str | None = None
    ) -> Document:
        """After one answer, a durable skill may come to another step that is held."""
        exchange = exchange_of(context)
        requester = exchange.requester
        while (
            (approval_id := asker_may_confirm(result.error))
            and approval_id != asked
            and context.session.check_client_capability(confirmation.FORMS)
        ):
            held = await self._questions.held_call(requester, asked := approval_id)
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return confirmation.input_required(held)
            result = await self._questions.ask_and_wait(exchange, held) or result
        await requester.allowance.turn(len(result.data_json))
        return self._tool_result(result)

    async def _find(self, exchange: Exchange, written: Document) -> Document:
        requester, limits = exchange.requester, self._access.limits
        now = datetime.now(requester.time_zone)
        asked = find_skills.read_query(searching.FIND, json_text.dumps(written), limits, now)
        found = searching.found(await self._tools.listed(requester, asked.text, asked.limit))
        return translation.text_content(json_text.dumps(found)) | {"structuredContent": found}

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> Document:
        exchange = exchange_of(context)
        # Task notifications are never sent, and the acknowledgement below leaves them out.
        if "taskIds" in (context.params or {}).get("notifications", ()):
            require_declared(context)
        stamp = {"_meta": {SUBSCRIPTION_ID_META_KEY: context.request_id}}
        wanted = {"toolsListChanged": True} if params.notifications.tools_list_changed else {}
        with self._changes.listening(exchange.requester) as listener:
            acknowledged = stamp | {"notifications": wanted}
            await exchange.notify("notifications/subscriptions/acknowledged", acknowledged)
            async for changed in self._changes.follow(listener, exchange.http.headers.get):
                if changed and wanted and not exchange.searching:
                    await exchange.notify("notifications/tools/list_changed", stamp)
                else:
                    await exchange.keep_alive()
        return {"resultType": "complete", **stamp}

    def _tool_result(self, result: Result) -> Document:
        contract = self._catalogue.contract(result.skill, result.version or "")
        return translation.tool_result(result, contract)


def _in_named_session(context: Context) -> Requester:
    session = (context.meta or {}).get("skillway/session")
    if not isinstance(session, str | None):
        raise Refusal(
            Code.INVALID_ARGUMENTS, Stage.PARSE, '_meta["skillway/session"] must be a string.'
        )
    return in_session(exchange_of(context).requester, session)
