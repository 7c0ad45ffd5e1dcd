"""MCP's Streamable HTTP on aiohttp, in front of the SDK's request runner.

The SDK's own transport keeps a 2025 client's session in one process. Here no request needs an
earlier one, in either protocol, so any gateway can take any of them.
"""

import asyncio
import secrets
from dataclasses import replace
from typing import Any

import mcp_types as types
from aiohttp import web
from mcp.server import NotificationOptions, Server
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillway.contracts import json_text
from skillway.contracts.errors import Refusal
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.arguments import shown_schema
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.http.reading import SMALL_BODY_BYTES, read_body, read_query
from skillway.gateway.fronts.mcp import confirmation, tasks
from skillway.gateway.fronts.mcp.endpoints import McpQuery
from skillway.gateway.fronts.mcp.exchange import Exchange
from skillway.gateway.fronts.mcp.notices import Changes
from skillway.gateway.fronts.requests import make_room_to_parse

_SESSION_HEADER = "Mcp-Session-Id"
# A 2025 client declares elicitation only in `initialize`, so its session id carries this suffix.
_CAN_ASK = "-form"
_REQUEST_CANCELLED = -32800


class Transport:
    """Serves /mcp: reads each JSON-RPC message, and runs it under the client's protocol version."""

    def __init__(
        self,
        server: Server[Any],
        access: Access,
        catalogue: Catalogue,
        questions: confirmation.Questions,
        changes: Changes,
    ) -> None:
        self._access = access
        self._catalogue = catalogue
        self._questions = questions
        self._server = server
        self._changes = changes
        self._greeting = server.create_initialization_options(
            NotificationOptions(tools_changed=True)
        )
        self._cancellable: dict[tuple[Any, ...], asyncio.Timeout] = {}

    async def handle(self, request: web.Request, requester: Requester) -> web.StreamResponse:
        # MCP names no conversation, so by default all requests of a caller's user share a session.
        requester = replace(
            requester, session=requester.session or "mcp", implicit_session=not requester.session
        )
        searching = bool(request.query_string) and read_query(request, McpQuery).search
        exchange = Exchange(request, requester, searching)
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        version = types.DEFAULT_NEGOTIATED_VERSION if version is None else version
        handshakes = version in HANDSHAKE_PROTOCOL_VERSIONS
        if request.method == "GET":
            return await self._notices(exchange, handshakes)
        try:
            message = await self._read(exchange)
            if "id" not in message or "method" not in message:
                await self._take(exchange, message)
                return web.Response(status=202)
            if handshakes and not _names_its_version(message):
                return await self._serve_2025(exchange, message, version)
            connection = self._connection_2026(exchange, message)
        except MCPError as error:
            return await exchange.reply(_failure(error), 400)
        outcome = await self._run(exchange, connection, message)
        unknown = outcome.get("error", {}).get("code") == types.METHOD_NOT_FOUND
        return await exchange.reply(outcome, 404 if unknown else 200)

    async def _read(self, exchange: Exchange) -> dict[str, Any]:
        # Arguments somewhat over their limit still get an error that the model can read.
        most = 2 * self._access.limits.arguments_bytes + SMALL_BODY_BYTES
        body = await read_body(exchange.http, exchange.requester, most, "arguments_bytes")
        await make_room_to_parse(body, exchange.requester.allowance)
        try:
            message = json_text.loads_exactly(body)
        except (ValueError, ArithmeticError, RecursionError):
            raise MCPError(
                types.PARSE_ERROR, "The body is not JSON, or nests too deeply."
            ) from None
        if isinstance(message, dict) and type(message.get("id")) in (str, int):
            exchange.request_id = message["id"]
        if not (
            isinstance(message, dict)
            and message.get("jsonrpc") == "2.0"
            and ("id" in message) == (exchange.request_id is not None)
            and isinstance(message.get("method", ""), str)
            and isinstance(message.get("params") or {}, dict)
            and message.keys() & {"method", "result", "error"}
        ):
            raise MCPError(types.INVALID_REQUEST, "The body must be one JSON-RPC message.")
        return message

    async def _take(self, exchange: Exchange, message: dict[str, Any]) -> None:
        """Handles a notification, or a 2025 client's answer to a question."""
        if "method" not in message:
            approval_id, answer = str(exchange.request_id), message.get("result")
            await self._questions.pass_on(exchange.requester, approval_id, answer)
        elif message["method"] == "notifications/cancelled":
            key = _request_key(exchange, (message.get("params") or {}).get("requestId"))
            if key and (running := self._cancellable.pop(key, None)):
                running.reschedule(0)

    async def _serve_2025(
        self, exchange: Exchange, message: dict[str, Any], version: str
    ) -> web.StreamResponse:
        can_ask = exchange.http.headers.get(_SESSION_HEADER, "").endswith(_CAN_ASK)
        connection = Connection.from_envelope(version, None, {"elicitation": {}} if can_ask else {})
        key = _request_key(exchange, exchange.request_id)
        try:
            async with asyncio.timeout(None) as cancellation:
                if key:
                    self._cancellable[key] = cancellation
                outcome = await self._run(exchange, connection, message)
        except TimeoutError:
            outcome = _failure(MCPError(_REQUEST_CANCELLED, "The request was cancelled."))
        finally:
            self._cancellable.pop(key, None)
        reply = await exchange.reply(outcome)
        if message["method"] == "initialize" and "result" in outcome:
            suffix = _CAN_ASK if connection.check_capability(confirmation.FORMS) else ""
            reply.headers[_SESSION_HEADER] = secrets.token_hex(16) + suffix
        return reply

    def _connection_2026(self, exchange: Exchange, message: dict[str, Any]) -> Connection:
        headers = exchange.http.headers
        if repeated := inbound.find_duplicated_routing_header(headers.items()):
            raise MCPError(types.HEADER_MISMATCH, f"The header {repeated} is repeated.")
        name_param = "taskId" if message["method"] in tasks.METHODS else None
        route = inbound.classify_inbound_request(message, headers=headers, name_param=name_param)
        if isinstance(route, inbound.InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
        if message["method"] == "tools/call" and not exchange.searching:
            self._check_mirrored_arguments(exchange, message["params"])
        return Connection.from_envelope(route.protocol_version, None, route.client_capabilities)

    def _check_mirrored_arguments(self, exchange: Exchange, params: dict[str, Any]) -> None:
        """A schema may ask for arguments to be copied into headers, for proxies to route by."""
        name, arguments = str(params.get("name")), params.get("arguments") or {}
        view = self._catalogue.snapshot.get(name)
        if not (view and name in exchange.requester.identity.grants.skills):
            return
        # The client follows whichever version it was shown.
        rejections = [
            inbound.validate_mcp_param_headers(shown_schema(c), arguments, exchange.http.headers)
            for c in view.contracts.values()
        ]
        if all(rejections) and (first := rejections[0]):
            raise MCPError(first.code, first.message)

    async def _run(
        self, exchange: Exchange, connection: Connection, message: dict[str, Any]
    ) -> dict[str, Any]:
        runner = ServerRunner(self._server, connection, None, init_options=self._greeting)
        try:
            return {
                "result": await runner.on_request(
                    exchange, message["method"], message.get("params")
                )
            }
        except Refusal as refusal:
            failure = refusal.failure
            return _failure(MCPError(types.INTERNAL_ERROR, failure.message, failure.to_dict()))
        except Exception as error:
            return _failure(error)

    async def _notices(self, exchange: Exchange, handshakes: bool) -> web.StreamResponse:
        """The stream on which a 2025 client hears of changes."""
        headers = exchange.http.headers
        if not handshakes or "text/event-stream" not in headers.get("Accept", ""):
            problem = MCPError(types.INVALID_REQUEST, "This is an MCP endpoint. Send it a POST.")
            reply = await exchange.reply(_failure(problem), 405)
            reply.headers["Allow"] = "POST"
            return reply
        with self._changes.listening(exchange.requester) as listener:
            stream = await exchange.keep_alive()
            async for changed in self._changes.follow(listener, headers.get):
                if changed and not exchange.searching:
                    await exchange.notify("notifications/tools/list_changed", None)
                else:
                    await exchange.keep_alive()
        return stream


def _names_its_version(message: dict[str, Any]) -> bool:
    meta = (message.get("params") or {}).get("_meta")
    return isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta


def _request_key(exchange: Exchange, request_id: object) -> tuple[Any, ...]:
    """Empty without a session id, since two clients of one user may use the same request id."""
    identity, session = exchange.requester.identity, exchange.http.headers.get(_SESSION_HEADER)
    return (identity.caller, identity.user, session, repr(request_id)) if session else ()


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": modern_error_data(error).model_dump(mode="json", exclude_none=True)}
