"""Each tool's contract is fixed at the start, and the tool is served only while it matches."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import mcp_types as types

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.clock import SYSTEM_CLOCK, Clock
from skillway.contracts import mcp_form
from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillError, SkillwayError
from skillway.skill_services.adapters.effects import NO_OVERRIDES, EffectOverrides
from skillway.skill_services.adapters.mcp.pool import HTTP_SESSIONS, PROCESSES, SessionPool
from skillway.skill_services.adapters.mcp.requests import not_started
from skillway.skill_services.adapters.mcp.target import parse_target
from skillway.skill_services.adapters.mcp.upstream import Upstream
from skillway.skill_services.adapters.names import check_naming, skill_name

log = logging.getLogger(__name__)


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
    clock: Clock = SYSTEM_CLOCK,
) -> AsyncIterator[list[Skill]]:
    """The tools of the MCP server at this URL, or started by this command.

    With `shared`, calls that have no user's token all use one session.
    """
    check_naming(prefix, version)
    server = parse_target(target)
    tools = _Tools(version, prefix, timeout, effects)
    upstream = Upstream(server, tools.update, timeout)
    size = max_sessions or (HTTP_SESSIONS if server.over_http else PROCESSES)
    pool = SessionPool(upstream, tools.matches, size, clock)
    async with upstream.running(), pool.running():
        if not tools.contracts:
            raise SkillwayError(f"The MCP server {server.label} has no tool that can be served.")
        effects.check_matched([*(c.name for c in tools.contracts.values()), *tools.contracts])
        yield [_skill(name, tools, upstream, pool, shared) for name in tools.contracts]


class _Tools:
    def __init__(self, version: str, prefix: str, timeout: float, effects: EffectOverrides) -> None:
        self._effects = effects
        self._version, self._prefix, self._timeout = version, prefix, timeout
        self._latest: list[types.Tool] | None = None
        # Both by the server's own name for the tool.
        self.contracts: dict[str, Contract] = {}
        self.unchanged: set[str] = set()

    def update(self, listed: list[types.Tool]) -> None:
        if listed == self._latest:
            return
        current = self._contracts_of(listed)
        if self._latest is None:
            self.contracts = current
        self._latest = listed
        unchanged = {name for name, fixed in self.contracts.items() if current.get(name) == fixed}
        for name in sorted(self.unchanged - unchanged):
            log.error(
                "%s is no longer served: %s. A version never changes, so serve this release of "
                "the MCP server under a new --version or --build.",
                self.contracts[name],
                _difference(self.contracts[name], current.get(name)),
            )
        if added := sorted(current.keys() - self.contracts.keys()):
            log.warning("The MCP server has new tools, %s. Restart to serve them.", added)
        self.unchanged = unchanged

    def matches(self, listed: list[types.Tool]) -> bool:
        """Whether another process of the server has every tool that is served, unchanged."""
        if listed == self._latest:
            return True
        current = self._contracts_of(listed)
        return all(current.get(name) == self.contracts[name] for name in self.unchanged)

    def _contracts_of(self, listed: list[types.Tool]) -> dict[str, Contract]:
        contracts: dict[str, Contract] = {}
        taken: set[str] = set()
        for tool in listed:
            try:
                contract = self._contract_of(tool)
                if contract.name in taken:
                    raise ContractError(f"another tool is already named {contract.name}.")
            except ContractError as error:
                log.warning("The tool %r cannot be served: %s", tool.name, error)
            else:
                contracts[tool.name] = contract
                taken.add(contract.name)
        return contracts

    def _contract_of(self, tool: types.Tool) -> Contract:
        if tool.execution and tool.execution.task_support == "required":
            raise ContractError("it runs only as an MCP task.")
        annotations = _plain(tool.annotations) if tool.annotations else {}
        title = annotations["title"] = tool.title or annotations.get("title")
        description, input_schema = tool.description or "", tool.input_schema
        if input_schema.keys() <= {"type", "$schema", "title", "description"}:
            # In MCP this takes any arguments. In a contract it would take none.
            input_schema = input_schema | {"additionalProperties": True}
        name, hinted = skill_name(self._prefix, tool.name), mcp_form.effect_of(annotations)
        effect = self._effects.effect_of(name, tool.name) or hinted
        if effect != hinted:
            # The operator does not trust the hints, so clients of /mcp are not given this one.
            annotations.pop("destructiveHint", None)
        return Contract(
            name=name,
            version=self._version,
            description=description if description.strip() else title or tool.name,
            input_schema=input_schema,
            output_schema=mcp_form.result_schema(tool.output_schema),
            effect=effect,
            timeout=self._timeout,
            tags=tuple(mcp_form.tags_of(annotations)),
        )


def _skill(tool: str, tools: _Tools, upstream: Upstream, pool: SessionPool, shared: bool) -> Skill:
    async def call(arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        if context.access_token and not upstream.target.over_http:
            raise SkillError(
                "The tool was not run. It must act as the user, and an MCP server on stdio cannot "
                "be sent a user's token. Serve it by URL, or take it out of `upstreams`."
            )
        if tool not in tools.unchanged:
            raise not_started("Its MCP server no longer offers it as this version describes it.")
        if shared and not context.access_token:
            return _data_of(await upstream.call(tool, arguments))
        if not upstream.connected:
            raise not_started("Its MCP server is down.")
        return _data_of(await pool.call(tool, arguments, context))

    async def ready() -> bool:
        return upstream.connected and tool in tools.unchanged

    return Skill(tools.contracts[tool], call, ready=ready)


def _data_of(result: types.CallToolResult) -> dict[str, Any]:
    data: dict[str, Any] = {"content": [_plain(block) for block in result.content]}
    if result.structured_content is not None:
        data["structuredContent"] = result.structured_content
    if not result.is_error:
        return data
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    only_text = len(texts) == len(result.content) and result.structured_content is None
    raise SkillError("\n".join(texts) or "The tool failed.", None if only_text else data)


def _plain(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _difference(fixed: Contract, current: Contract | None) -> str:
    if current is None:
        return "the server has dropped the tool"
    old, new = fixed.to_dict(defaults=True), current.to_dict(defaults=True)
    return f"the server has changed its {', '.join(key for key in old if old[key] != new[key])}"
