"""Keeps the operator's connection to an MCP server alive, and its list of tools fresh.

Listing the tools doubles as the health check. A listing that is rate-limited only slows the next
ones. After two other failures in a row, the connection takes no new calls, and is closed once its
calls in flight are over. So a failed listing never cuts off a call.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError

from skillway.authoring.context import Context
from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.mcp import requests
from skillway.skill_services.adapters.mcp.http import NotSse
from skillway.skill_services.adapters.mcp.listing import Entry, list_tools
from skillway.skill_services.adapters.mcp.pacing import POLL_SECONDS, Pacing
from skillway.skill_services.adapters.mcp.target import LEGACY, Target

log = logging.getLogger(__name__)


class Upstream:
    """The operator's own connection to an MCP server, which reconnects when it fails.

    `on_tools` gets each listing. A new connection takes no call before its first listing.
    """

    def __init__(
        self,
        target: Target,
        on_tools: Callable[[list[Entry]], None],
        call_seconds: float,
        pacing: Pacing,
    ) -> None:
        self.target = target
        self.tools: list[Entry] = []
        # The handshake that worked, for further sessions to use.
        self.negotiated = self._handshake = target.handshakes[0]
        # A server may run one call at a time, so it counts as hung only after a call's timeout.
        self.hung_seconds = call_seconds + POLL_SECONDS
        self._on_tools = on_tools
        self._pacing = pacing
        self._client: Client | None = None
        self._calls = 0
        self._idle = asyncio.Event()
        self._check_now = asyncio.Event()
        # The event is set when the connection must be replaced, and the reason says why.
        self._ended, self._reason = asyncio.Event(), ""
        # The end of the server's Retry-After, on the event loop's clock.
        self._quiet_until = 0.0

    @property
    def connected(self) -> bool:
        return self._client is not None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # The SDK stops its child process reliably only when it is cancelled through anyio.
        scope = anyio.CancelScope()

        async def supervise() -> None:
            with scope:
                try:
                    error = await self._first_connection(started)
                except SkillwayError as problem:
                    started.set_exception(problem)
                else:
                    await self._reconnect(error, started)

        task = asyncio.create_task(supervise())
        try:
            await asyncio.shield(started)
            yield
        finally:
            scope.cancel()
            await task

    async def call(
        self, tool: str, arguments: dict[str, Any], context: Context
    ) -> types.CallToolResult:
        if self._client is None:
            raise requests.not_started("Its MCP server is down.")
        self._calls += 1
        self._idle.clear()
        try:
            return await requests.call_tool(self._client, tool, arguments, context)
        except MCPError as error:
            self.check()
            raise requests.fault_of(error) from None
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()

    def check(self) -> None:
        """Asks for a listing as soon as pacing allows, which also shows if the server is up."""
        self._check_now.set()

    def restart(self) -> None:
        """Starts the command again, to learn the tools of the release that it now runs."""
        if self.connected:
            self._end("its process is of an earlier release")

    async def _first_connection(self, started: asyncio.Future[None]) -> Exception:
        """Tries each handshake, serves on the first that works, and returns what ended that."""
        handshakes = list(self.target.handshakes)
        give_up = anyio.current_time() + requests.START_SECONDS
        errors: dict[bool, Exception] = {}
        while handshakes:
            self._handshake = handshakes[0]
            error = await self._connection(started)
            if started.done():
                return error
            if requests.is_rate_limit(error) or requests.pause_asked(error):
                if not await self._waited_out(error, give_up):
                    raise SkillwayError(f"{self._problem(error)}. Start again later.")
            elif not isinstance(error, NotSse):
                errors[handshakes.pop(0).sse] = error
            else:
                del handshakes[0]
        # Prefer the SSE error: on an SSE server, the other says only that the transport is wrong.
        problem = self._problem(errors.get(True) or errors[False])
        raise SkillwayError(
            f"{problem}. Check that it works by itself, and any credentials that it needs."
        )

    async def _reconnect(self, error: Exception, started: asyncio.Future[None]) -> None:
        while True:
            pause = max(self._pause_after(error), self._quiet_until - anyio.current_time())
            log.warning("%s. Trying again in %.1f s.", self._problem(error), pause)
            await asyncio.sleep(pause)
            error = await self._connection(started)

    async def _connection(self, started: asyncio.Future[None]) -> Exception:
        """Connects and serves until the connection fails, and returns the error."""
        self._ended.clear()
        client = Client(
            self.target.connect(self._handshake, lambda: self._end("it has exited or hung up")),
            mode=self._handshake.mode,
            message_handler=self._on_message,
            cache=None,
            # The gateway checks results against the contract.
            validate_tool_results=False,
        )
        try:
            with anyio.fail_after(requests.START_SECONDS) as starting:
                async with client, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._listen, client)
                    known = self._handshake.sse or client.session.discover_result
                    self.negotiated = self._handshake if known else LEGACY
                    self._listed(await self._first_listing(client, starting.deadline))
                    starting.deadline = math.inf
                    if started.done():
                        log.info("The MCP server %s is back.", self.target.label)
                    else:
                        started.set_result(None)
                    raise await self._serve(client)
        except Exception as error:
            return error
        finally:
            self._client = None
        return TimeoutError()

    async def _first_listing(self, client: Client, give_up: float) -> list[Entry]:
        """Waits out a rate limit in the same session, as a new handshake would hit it again."""
        while True:
            try:
                return await list_tools(client)
            except MCPError as error:
                if self._ended.is_set() or not requests.is_rate_limit(error):
                    raise
                if not await self._waited_out(error, give_up):
                    raise

    async def _serve(self, client: Client) -> Exception:
        """Takes calls until the connection fails, and then lets those under way end."""
        self._client = client
        error = await self._keep_checking(client)
        self._client = None
        if self._calls:
            await self._idle.wait()
        return error

    async def _keep_checking(self, client: Client) -> Exception:
        least, most, failed = self._pacing.gap, self._pacing.after_answer(), False
        while True:
            with anyio.move_on_after(least):
                await self._ended.wait()
            with anyio.move_on_after(most - least):
                await self._check_now.wait()
            self._check_now.clear()
            if self._ended.is_set():
                return ValueError(self._reason)
            try:
                with anyio.fail_after(self.hung_seconds):
                    self._listed(await list_tools(client))
            except (MCPError, ValueError, TimeoutError) as error:
                if requests.is_rate_limit(error):
                    failed = False
                elif failed or isinstance(error, TimeoutError) or requests.is_session_lost(error):
                    return error
                else:
                    failed = True
                least = most = self._pause_after(error)
                log.info("%s. Listing its tools again in %.1f s.", self._problem(error), most)
            else:
                self._pacing.forget_faults()
                least, most, failed = self._pacing.gap, self._pacing.after_answer(), False

    def _pause_after(self, error: Exception) -> float:
        asked = requests.pause_asked(error)
        self._quiet_until = max(self._quiet_until, anyio.current_time() + asked)
        if requests.is_rate_limit(error) and (self.connected or not asked):
            return self._pacing.after_rate_limit(asked)
        return self._pacing.after_fault(asked)

    async def _waited_out(self, error: Exception, give_up: float) -> bool:
        pause = self._pause_after(error)
        if anyio.current_time() + pause > give_up:
            return False
        log.warning("%s. Trying again in %.1f s.", self._problem(error), pause)
        await asyncio.sleep(pause)
        return True

    def _problem(self, error: Exception) -> str:
        return f"The MCP server {self.target.label} {requests.explain(error)}"

    def _listed(self, tools: list[Entry]) -> None:
        self.tools = tools
        self._on_tools(tools)

    async def _listen(self, client: Client) -> None:
        """Subscribes to tool changes, as protocol 2026-07-28 requires. Polling is the fallback."""
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as notices:
                try:
                    async for _ in notices:
                        self.check()
                finally:
                    self.check()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.check()

    def _end(self, reason: str) -> None:
        self._client, self._reason = None, reason
        self._ended.set()
        self._check_now.set()
