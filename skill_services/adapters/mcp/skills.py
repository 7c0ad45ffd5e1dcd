"""An MCP server's tools as skills. Each call goes to its user's session, or the shared one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random
from typing import Any

import mcp_types as types

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.clock import SYSTEM_CLOCK, Clock
from skillway.contracts.errors import SkillError, SkillwayError
from skillway.skill_services.adapters.effects import NO_OVERRIDES, EffectOverrides
from skillway.skill_services.adapters.mcp.contracts import ToolOptions, plain
from skillway.skill_services.adapters.mcp.pacing import POLL_SECONDS, Pacing
from skillway.skill_services.adapters.mcp.pool import HTTP_SESSIONS, PROCESSES, SessionPool
from skillway.skill_services.adapters.mcp.requests import not_started
from skillway.skill_services.adapters.mcp.target import parse_target
from skillway.skill_services.adapters.mcp.tools import Tools
from skillway.skill_services.adapters.mcp.upstream import Upstream
from skillway.skill_services.adapters.names import check_naming


@asynccontextmanager
async def mcp_skills(
    target: str,
    version: str,
    *,
    prefix: str = "",
    timeout: float = 30,
    shared: bool = False,
    max_sessions: int | None = None,
    effects: EffectOverrides = NO_OVERRIDES,
    poll_seconds: float = POLL_SECONDS,
    clock: Clock = SYSTEM_CLOCK,
) -> AsyncIterator[list[Skill]]:
    """The tools of the MCP server at this URL, or started by this command.

    With `shared`, calls that have no user's token all use one session.
    """
    check_naming(prefix, version)
    server = parse_target(target)
    tools = Tools(ToolOptions(version, prefix, timeout, effects))
    upstream = Upstream(server, tools.update, timeout, Pacing(Random(), poll_seconds))
    size = max_sessions or (HTTP_SESSIONS if server.over_http else PROCESSES)
    pool = SessionPool(upstream, tools.matches, size, clock)
    async with upstream.running(), pool.running():
        if not tools.contracts:
            raise SkillwayError(f"The MCP server {server.label} has no tool that can be served.")
        effects.check_matched([*(c.name for c in tools.contracts.values()), *tools.contracts])
        yield [_skill(name, tools, upstream, pool, shared) for name in tools.contracts]


def _skill(tool: str, tools: Tools, upstream: Upstream, pool: SessionPool, shared: bool) -> Skill:
    async def call(arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        if context.access_token and not upstream.target.over_http:
            raise SkillError(
                "The tool was not run. It must act as the user, and an MCP server on stdio cannot "
                "be sent a user's token. Serve it by URL, or take it out of `upstreams`."
            )
        if tool not in tools.unchanged:
            raise not_started("Its MCP server no longer offers it as this version describes it.")
        if shared and not context.access_token:
            return _data_of(await upstream.call(tool, arguments, context))
        if not upstream.connected:
            raise not_started("Its MCP server is down.")
        return _data_of(await pool.call(tool, arguments, context))

    async def ready() -> bool:
        return upstream.connected and tool in tools.unchanged

    return Skill(tools.contracts[tool], call, ready=ready)


def _data_of(result: types.CallToolResult) -> dict[str, Any]:
    data: dict[str, Any] = {"content": [plain(block) for block in result.content]}
    if result.structured_content is not None:
        data["structuredContent"] = result.structured_content
    if not result.is_error:
        return data
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    only_text = len(texts) == len(result.content) and result.structured_content is None
    raise SkillError("\n".join(texts) or "The tool failed.", None if only_text else data)
