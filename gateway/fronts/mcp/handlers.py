"""What each MCP request means to the gateway."""

from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillway.contracts import json_text
from skillway.contracts.errors import Refusal
from skillway.contracts.result import Result
from skillway.gateway.arguments import clean_arguments
from skillway.gateway.calls.call import Call, Origin
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.core import Core, ToolSearch
from skillway.gateway.fronts.mcp import confirmation, searching, translation
from skillway.gateway.fronts.mcp.exchange import Exchange
from skillway.gateway.fronts.mcp.notices import Changes

Context = ServerRequestContext[Any, Exchange]
Document = dict[str, Any]


class Handlers:
    def __init__(self, core: Core, search: ToolSearch, changes: Changes) -> None:
        self._core = core
        self._search = search
        self._changes = changes

    def server(self) -> Server[Any]:
        server: Server[Any] = Server("skillway", version=version("skillway"))
        # Its one layer would repeat the call path's span, with the text of errors in it.
        server.middleware.clear()
        server.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        listen = types.SubscriptionsListenRequestParams
        server.add_request_handler("subscriptions/listen", listen, self._listen)
        return server

    async def _list(self, context: Context, _: types.PaginatedRequestParams) -> Document:
        exchange = _exchange(context)
        if exchange.searching:
            contracts = [searching.FIND, searching.CALL]
        else:
            requester = exchange.requester
            contracts = await requests.list_tools(self._core, self._search, requester, "", None)
        tools = [translation.tool_of(contract) for contract in contracts]
        return {"resultType": "complete", "tools": tools, "cacheScope": "private", "ttlMs": 0}

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Document:
        exchange = _exchange(context)
        if isinstance(traceparent := (context.meta or {}).get("traceparent"), str):
            exchange.requester = replace(exchange.requester, traceparent=traceparent)
        try:
            return {"resultType": "complete"} | await self._answer(context, params)
        except Refusal as refusal:
            who, header = exchange.requester.identity, exchange.http.headers.get
            result = requests.turned_away(self._core, who, header, "POST /mcp", "", refusal.failure)
            return {"resultType": "complete"} | translation.tool_result(result, None)

    async def _answer(self, context: Context, params: types.CallToolRequestParams) -> Document:
        core, exchange, arguments = self._core, _exchange(context), params.arguments or {}
        requester = exchange.requester
        if not exchange.searching:
            skill, arguments_json = params.name, json_text.dumps(arguments)
        elif params.name == searching.FIND.name:
            return await self._find(exchange, arguments)
        else:
            skill, arguments_json = searching.inner_call(params.name, arguments)

        if params.request_state is not None:
            outcome = await confirmation.resume(core, requester, skill, params)
            if isinstance(outcome, Result):
                return self._tool_result(outcome)
            return confirmation.input_required(outcome)

        key = exchange.http.headers.get("idempotency-key") or None
        call = Call(requester, skill, arguments_json, Origin.MODEL, idempotency_key=key)
        result = await core.dispatcher.dispatch(call)
        approval_id = result.error and result.error.approval_id
        if approval_id and context.session.check_client_capability(confirmation.FORMS):
            held = await core.approvals.find(requester.identity, approval_id)
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return confirmation.input_required(held)
            result = await confirmation.ask_and_wait(core, exchange, held) or result
        return self._tool_result(result)

    async def _find(self, exchange: Exchange, written: Document) -> Document:
        core, requester, find = self._core, exchange.requester, searching.FIND
        now = datetime.now(requester.time_zone)
        asked, _ = clean_arguments(json_text.dumps(written), find, core.access.limits, now)
        find.check_input(asked)
        query, limit = asked["query"], int(asked.get("limit", 5))
        found = searching.found(
            await requests.list_tools(core, self._search, requester, query, limit)
        )
        return translation.text_content(json_text.dumps(found)) | {"structuredContent": found}

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> Document:
        exchange = _exchange(context)
        stamp = {"_meta": {SUBSCRIPTION_ID_META_KEY: context.request_id}}
        wanted = {"toolsListChanged": True} if params.notifications.tools_list_changed else {}
        with self._changes.listening(exchange.requester.identity) as listener:
            acknowledged = stamp | {"notifications": wanted}
            await exchange.notify("notifications/subscriptions/acknowledged", acknowledged)
            async for changed in self._changes.follow(listener, exchange.http.headers.get):
                if changed and wanted and not exchange.searching:
                    await exchange.notify("notifications/tools/list_changed", stamp)
                else:
                    await exchange.keep_alive()
        return {"resultType": "complete", **stamp}

    def _tool_result(self, result: Result) -> Document:
        contract = self._core.catalogue.contract(result.skill, result.version or "")
        return translation.tool_result(result, contract)


def _exchange(context: Context) -> Exchange:
    assert context.request is not None
    return context.request
