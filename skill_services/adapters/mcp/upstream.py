"""Keeps one connection to an MCP server alive, and its list of tools fresh."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from skillway.contracts.errors import Code, Refusal, SkillError, SkillwayError, Stage
from skillway.skill_services.adapters.mcp.target import Target

log = logging.getLogger(__name__)

# Long enough for `npx` or `uvx` to download a server.
_START_SECONDS = 60
_CHECK_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 10
_MOST_PAGES = 1000


class Upstream:
    """`on_tools` gets each listing, and always before a new connection takes a call."""

    def __init__(
        self, target: Target, on_tools: Callable[[list[types.Tool]], None], call_seconds: float
    ) -> None:
        self._target = target
        self._on_tools = on_tools
        # A server that runs one call at a time is not hung until it has outlasted that call.
        self._timeout = call_seconds + _CHECK_SECONDS
        self._client: Client | None = None
        self._mode = "auto"
        self._check_now = asyncio.Event()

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
            result = await self._client.session.call_tool(
                tool, arguments, allow_input_required=True
            )
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._check_now.set()
            if _never_sent(error):
                raise not_started("Its MCP server is down.") from None
            message = "The MCP server was lost during the call, which may or may not have run."
            raise Refusal(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message) from None
        except MCPError as error:
            if error.code == types.INVALID_PARAMS:
                raise SkillError(error.message) from None
            self._check_now.set()
            raise
        if not isinstance(result, types.CallToolResult):
            raise SkillError("The tool asked its client a question, which the mesh cannot pass on.")
        return result

    async def _stay_connected(self, started: asyncio.Future[None]) -> None:
        pause = 0.1
        while True:
            began = time.monotonic()
            try:
                await self._connection(started)
            except Exception as error:
                problem = f"The MCP server {self._target.label} {_explain(error)}"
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
        client = Client(
            self._target.connect(self._gone),
            mode=self._mode,
            message_handler=self._on_message,
            cache=None,
            # The gateway checks results against the contract.
            validate_tool_results=False,
        )
        with anyio.fail_after(_START_SECONDS) as starting:
            async with client, anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client)
                self._on_tools(await _list_tools(client))
                starting.deadline = float("inf")
                if started.done():
                    log.info("The MCP server %s is back.", self._target.label)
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
            with anyio.fail_after(self._timeout):
                try:
                    tools = await _list_tools(client)
                except MCPError:
                    # Reconnecting cuts off the calls in flight, so one hiccup is forgiven.
                    tools = await _list_tools(client)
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


def not_started(reason: str) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE, Stage.EXECUTE, f"The tool was not run. {reason}", retryable=True
    )


def _never_sent(error: MCPError) -> bool:
    cause = error.__cause__
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        # A GET tries to resume the stream of a call that the server has already taken.
        return cause.request.method == "POST"
    return isinstance(error, SessionNotFoundError)


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools goes on past {_MOST_PAGES} pages")


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "does not answer"
    if isinstance(error, ConnectionClosedError):
        return f"cannot be reached ({error})" if error.__cause__ else "has exited or hung up"
    return f"failed: {' '.join(str(error).split())[:300] or type(error).__name__}"
