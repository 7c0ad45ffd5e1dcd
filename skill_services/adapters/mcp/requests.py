"""The requests that are made of an MCP server, and what each of their errors means."""

from typing import Any

import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from skillway.contracts.errors import Code, Refusal, SkillError, Stage
from skillway.skill_services.adapters.mcp.bearer import TokenRefused

# Long enough for `npx` or `uvx` to download a server.
START_SECONDS = 60
_MOST_PAGES = 1000


async def list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools goes on past {_MOST_PAGES} pages")


async def call_tool(client: Client, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
    """Raises `SkillError` for the server's answers, and `MCPError` for its faults."""
    try:
        result = await client.session.call_tool(tool, arguments, allow_input_required=True)
    except MCPError as error:
        if refused := refused_token(error):
            raise answer_to(refused) from None
        if error.code == types.INVALID_PARAMS:
            raise SkillError(error.message) from None
        raise
    if not isinstance(result, types.CallToolResult):
        raise SkillError("The tool asked its client a question, which the mesh cannot pass on.")
    return result


def fault_of(error: MCPError) -> Exception:
    """What a call ends in. Anything but a lost connection or session is a crash."""
    if not isinstance(error, ConnectionClosedError | SessionNotFoundError):
        return error
    if _never_sent(error):
        return not_started("Its MCP server is down.")
    message = "The MCP server was lost during the call, which may or may not have run."
    return Refusal(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)


def refused_token(error: BaseException) -> TokenRefused | None:
    cause = _first(error).__cause__
    # A GET tries to resume the stream of a call that the server has already taken.
    return cause if isinstance(cause, TokenRefused) and cause.request.method == "POST" else None


def answer_to(refused: TokenRefused) -> SkillError:
    reason = "does not accept this user's token" if refused.status == 401 else "forbids this user"
    message = f"The tool was not run. Its MCP server {reason} ({refused.status})."
    return SkillError(message, {"status": refused.status})


def not_started(reason: str) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE, Stage.EXECUTE, f"The tool was not run. {reason}", retryable=True
    )


def no_room(reason: str) -> Refusal:
    message = f"The tool was not run. {reason} Try again shortly."
    return Refusal(Code.OVERLOADED, Stage.EXECUTE, message, retryable=True)


def explain(error: BaseException) -> str:
    """The end of a sentence that starts with the server's name."""
    error = _first(error)
    if isinstance(error, TimeoutError):
        return "does not answer"
    if isinstance(error, ConnectionClosedError):
        return f"cannot be reached ({error})" if error.__cause__ else "has exited or hung up"
    return f"failed: {' '.join(str(error).split())[:300] or type(error).__name__}"


def _never_sent(error: MCPError) -> bool:
    cause = error.__cause__
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return cause.request.method == "POST"
    return isinstance(error, SessionNotFoundError)


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
