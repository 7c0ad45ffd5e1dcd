"""One caller's and user's own session with an MCP server. On stdio, that is a process."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError

from skillway.authoring.context import Context
from skillway.contracts.subschemas import objects_in
from skillway.skill_services.adapters.mcp import requests
from skillway.skill_services.adapters.mcp.bearer import Bearer
from skillway.skill_services.adapters.mcp.listing import Entry, list_tools
from skillway.skill_services.adapters.mcp.upstream import Upstream

log = logging.getLogger(__name__)

# Whether a listing has every served tool as its contract describes it.
Matches = Callable[[list[Entry]], bool]


class Reopen(Exception):
    """The call was not run, and a new session may take it."""


class Session:
    """A session that `run` holds open until it is closed or lost. It is never reopened."""

    def __init__(self, upstream: Upstream, matches: Matches, token: str | None) -> None:
        # Once this is false, the session gets no new calls, but those in flight may finish.
        self.usable = True
        self._upstream = upstream
        self._matches = matches
        self._bearer = Bearer(token) if token else None
        self._client: Client | None = None
        self._failed_to_open: Exception | None = None
        self._settled = asyncio.Event()
        self._check_now = asyncio.Event()
        # The SDK stops its child process reliably only when it is cancelled through anyio.
        self._scope = anyio.CancelScope()

    async def run(self) -> None:
        with self._scope, self._bearer.mask.on_logs() if self._bearer else nullcontext():
            try:
                await self._connection()
            except Exception as error:
                if not self._settled.is_set():
                    self._failed_to_open = error
                if not (requests.refused_token(error) or requests.is_rate_limit(error)):
                    label, problem = self._upstream.target.label, requests.explain(error)
                    log.warning("In one user's session, the MCP server %s %s.", label, problem)
                    self._upstream.check()
        self.usable = False
        self._settled.set()

    def close(self) -> None:
        self.usable = False
        self._scope.cancel()

    async def call(
        self, tool: str, arguments: dict[str, Any], context: Context, open_seconds: float
    ) -> types.CallToolResult:
        token = context.access_token
        with self._bearer.sending(token) if self._bearer and token else nullcontext():
            client = await self._opened(token, open_seconds)
            try:
                return await requests.call_tool(client, tool, arguments, context)
            except MCPError as error:
                if requests.is_session_lost(error):
                    self.usable = False
                    raise Reopen from None
                self._upstream.check()
                raise requests.fault_of(error) from None
            except asyncio.CancelledError:
                self._check_now.set()
                raise

    async def _opened(self, token: str | None, seconds: float) -> Client:
        if not self._settled.is_set():
            with anyio.move_on_after(seconds):
                await self._settled.wait()
        if not self._settled.is_set():
            raise requests.no_room("This user's session with its MCP server is still starting.")
        if self._failed_to_open is None:
            if self._client is None or not self.usable:
                raise Reopen
            return self._client
        if refused := requests.refused_token(self._failed_to_open):
            raise requests.answer_to(refused) if refused.was_for(token) else Reopen
        if requests.is_rate_limit(self._failed_to_open):
            raise requests.rate_limited(self._failed_to_open)
        raise requests.not_started("Its MCP server did not open a session for this user.")

    async def _connection(self) -> None:
        target, handshake = self._upstream.target, self._upstream.negotiated
        client = Client(
            target.connect(handshake, self._gone, self._bearer),
            mode=handshake.mode,
            cache=None,
            validate_tool_results=False,
        )
        with anyio.fail_after(requests.START_SECONDS) as starting:
            async with client:
                await self._learn_tools(client)
                starting.deadline = math.inf
                self._client = client
                self._settled.set()
                try:
                    # Streamable HTTP holds nothing open, and `Upstream` watches its server.
                    if handshake.sse or not target.over_http:
                        await self._watch(client)
                    # The pool closes the session, once no call is under way in it.
                    await anyio.sleep_forever()
                finally:
                    self.usable = False

    async def _learn_tools(self, client: Client) -> None:
        if self._upstream.target.over_http:
            # The SDK copies marked arguments into headers only for tools that this client listed.
            if any("x-mcp-header" in part for part in objects_in(self._upstream.tools)):
                await list_tools(client)
        elif not self._matches(await list_tools(client)):
            self._upstream.restart()
            raise ValueError("its command now starts a release with other tools")

    async def _watch(self, client: Client) -> None:
        """Checks that a process or stream still answers, after it has left a call unanswered."""
        while True:
            await self._check_now.wait()
            self._check_now.clear()
            if not self.usable:
                return
            try:
                # An error is an answer too.
                with anyio.fail_after(self._upstream.hung_seconds), suppress(MCPError, ValueError):
                    await list_tools(client)
            except TimeoutError:
                label = self._upstream.target.label
                log.warning("In one user's session, the MCP server %s does not answer.", label)
                self.usable = False
                return

    def _gone(self) -> None:
        if self.usable and self._client:
            label = self._upstream.target.label
            log.warning("One user's session with the MCP server %s has ended.", label)
        self.usable = False
        self._check_now.set()
