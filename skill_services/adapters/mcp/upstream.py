"""Keeps the operator's connection to an MCP server alive, and its list of tools fresh."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.mcp.requests import (
    START_SECONDS,
    call_tool,
    explain,
    fault_of,
    list_tools,
    not_started,
)
from skillway.skill_services.adapters.mcp.target import Target

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 10


class Upstream:
    """`on_tools` gets each listing, and always before a new connection takes a call."""

    def __init__(
        self, target: Target, on_tools: Callable[[list[types.Tool]], None], call_seconds: float
    ) -> None:
        self.target = target
        self.tools: list[types.Tool] = []
        # How a further session should greet the server.
        self.negotiated_mode = "auto"
        self._on_tools = on_tools
        # A server that runs one call at a time is not hung until it has outlasted that call.
        self.hung_seconds = call_seconds + _CHECK_SECONDS
        self._client: Client | None = None
        self._mode = "auto"
        self._check_now = asyncio.Event()
        self._outdated = False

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
                await self._stay_connected(started)

        task = asyncio.create_task(supervise())
        try:
            await asyncio.shield(started)
            yield
        finally:
            scope.cancel()
            await task

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is None:
            raise not_started("Its MCP server is down.")
        try:
            return await call_tool(self._client, tool, arguments)
        except MCPError as error:
            self.check()
            raise fault_of(error) from None

    def check(self) -> None:
        """Lists the tools now, which also shows whether the server is up."""
        self._check_now.set()

    def restart(self) -> None:
        """Starts the command again, to learn the tools of the release that it now runs."""
        self._outdated = self.connected
        self.check()

    async def _stay_connected(self, started: asyncio.Future[None]) -> None:
        pause = 0.1
        while True:
            began = time.monotonic()
            try:
                await self._connection(started)
            except Exception as error:
                problem = f"The MCP server {self.target.label} {explain(error)}"
                if not started.done() and self._mode == "auto":
                    # Servers on early SDKs die of `server/discover`, where they should refuse it.
                    self._mode = "legacy"
                    continue
                if not started.done():
                    advice = "Check that it works by itself, and any credentials that it needs."
                    started.set_exception(SkillwayError(f"{problem}. {advice}"))
                    return
                lasted = time.monotonic() - began > _LONGEST_PAUSE_SECONDS
                pause = 0.1 if lasted else min(pause * 2, _LONGEST_PAUSE_SECONDS)
                log.warning("%s. Trying again in %.1f s.", problem, pause)
            await asyncio.sleep(pause)

    async def _connection(self, started: asyncio.Future[None]) -> None:
        self._outdated = False
        client = Client(
            self.target.connect(self._gone, None),
            mode=self._mode,
            message_handler=self._on_message,
            cache=None,
            # The gateway checks results against the contract.
            validate_tool_results=False,
        )
        with anyio.fail_after(START_SECONDS) as starting:
            async with client, anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client)
                self.negotiated_mode = "auto" if client.session.discover_result else "legacy"
                self._listed(await list_tools(client))
                starting.deadline = float("inf")
                if started.done():
                    log.info("The MCP server %s is back.", self.target.label)
                else:
                    started.set_result(None)
                try:
                    await self._keep_checking(client)
                finally:
                    self._client = None

    async def _keep_checking(self, client: Client) -> None:
        while True:
            self._client = client
            with anyio.move_on_after(_CHECK_SECONDS):
                await self._check_now.wait()
            self._check_now.clear()
            if self._outdated:
                raise ValueError("its process is of an earlier release")
            with anyio.fail_after(self.hung_seconds):
                try:
                    tools = await list_tools(client)
                except MCPError:
                    # Reconnecting cuts off the calls in flight, so one hiccup is forgiven.
                    tools = await list_tools(client)
            self._listed(tools)

    def _listed(self, tools: list[types.Tool]) -> None:
        self.tools = tools
        self._on_tools(tools)

    async def _listen(self, client: Client) -> None:
        """Since 2026-07-28, notices come only when asked for. Checking works without them."""
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as notices:
                async for _ in notices:
                    self._check_now.set()
        self._check_now.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._check_now.set()

    def _gone(self) -> None:
        self._client = None
        self._check_now.set()
