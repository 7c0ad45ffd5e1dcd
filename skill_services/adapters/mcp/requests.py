"""Calls a tool of an MCP server, and says what each error of a request means."""

import math
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from skillway.authoring.context import Context
from skillway.contracts.errors import Code, Refusal, SkillError, Stage
from skillway.skill_services.adapters.mcp.bearer import TokenRefused
from skillway.skill_services.adapters.mcp.http import StatusError, uniform_errors

# Long enough for `npx` or `uvx` to download a server.
START_SECONDS = 60


async def call_tool(
    client: Client, tool: str, arguments: dict[str, Any], context: Context
) -> types.CallToolResult:
    """Raises `SkillError` or `Refusal` for the server's answers, and `MCPError` for its faults."""

    async def pass_on(progress: float, total: float | None, message: str | None) -> None:
        context.progress(message or "", progress, total)

    # A server that is asked for progress may answer in a stream, which costs more.
    listener = pass_on if context.on_progress else None
    try:
        with uniform_errors():
            result = await client.session.call_tool(
                tool, arguments, progress_callback=listener, allow_input_required=True
            )
    except MCPError as error:
        if refused := refused_token(error):
            raise answer_to(refused) from None
        if is_rate_limit(error):
            raise rate_limited(error) from None
        if error.code == types.INVALID_PARAMS:
            raise SkillError(error.message) from None
        raise
    if not isinstance(result, types.CallToolResult):
        raise SkillError("The tool asked its client a question, which the mesh cannot pass on.")
    return result


def fault_of(error: MCPError) -> Exception:
    """The error that a call ends in. Anything but a lost connection or session is a crash."""
    cause = _http_cause(error)
    if is_session_lost(error) or _never_connected(cause):
        return not_started("Its MCP server is down.")
    if is_servers_answer(error):
        return cause or error
    message = "The MCP server was lost during the call, which may or may not have run."
    return Refusal(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)


def is_servers_answer(error: MCPError) -> bool:
    """Whether the server rejected this very request, and would do so again."""
    if is_session_lost(error) or is_rate_limit(error):
        return False
    if isinstance(cause := _http_cause(error), StatusError):
        return cause.status < 500
    return cause is None and not isinstance(error, ConnectionClosedError)


def is_session_lost(error: BaseException) -> bool:
    """Whether the server has forgotten the session, and so did not run the request."""
    return isinstance(error, SessionNotFoundError) or _status(error) in (404, 410)


def is_rate_limit(error: BaseException) -> bool:
    return _status(error) == 429


def pause_asked(error: BaseException) -> float:
    cause = _http_cause(error)
    return cause.retry_after if isinstance(cause, StatusError) else 0


def refused_token(error: BaseException) -> TokenRefused | None:
    cause = _http_cause(error)
    return cause if isinstance(cause, TokenRefused) and not _resumes(cause) else None


def answer_to(refused: TokenRefused) -> SkillError:
    reason = "does not accept this user's token" if refused.status == 401 else "forbids this user"
    message = f"The tool was not run. Its MCP server {reason} ({refused.status})."
    return SkillError(message, {"status": refused.status})


def rate_limited(error: BaseException) -> Refusal:
    return no_room("Its MCP server is limiting requests (429).", math.ceil(pause_asked(error)))


def not_started(reason: str) -> Refusal:
    return Refusal(
        Code.UNAVAILABLE, Stage.EXECUTE, f"The tool was not run. {reason}", retryable=True
    )


def no_room(reason: str, seconds: int = 0) -> Refusal:
    when, details = (f"in {seconds} s", {"retry_after": seconds}) if seconds else ("shortly", None)
    message = f"The tool was not run. {reason} Try again {when}."
    return Refusal(Code.OVERLOADED, Stage.EXECUTE, message, retryable=True, details=details)


def explain(error: BaseException) -> str:
    """The end of a sentence that starts with the server's name."""
    error = _first(error)
    if isinstance(error, TimeoutError):
        return "does not answer"
    if status := _status(error):
        return f"answered {status}"
    if cause := _http_cause(error):
        # The error's text may quote a header, so give only its type.
        return f"cannot be reached ({type(cause).__name__})"
    if isinstance(error, ConnectionClosedError):
        return "has exited or hung up"
    return f"failed: {' '.join(str(error).split())[:300] or type(error).__name__}"


def _never_connected(cause: httpx2.RequestError | None) -> bool:
    return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and not _resumes(cause)


def _resumes(cause: httpx2.RequestError) -> bool:
    """Whether the request only resumes the stream of a call that the server already took."""
    return "last-event-id" in cause.request.headers


def _status(error: BaseException) -> int | None:
    cause = _http_cause(error)
    return cause.status if isinstance(cause, StatusError) else None


def _http_cause(error: BaseException) -> httpx2.RequestError | None:
    cause: BaseException | None = _first(error)
    while cause and not isinstance(cause, httpx2.RequestError):
        cause = cause.__cause__
    return cause if isinstance(cause, httpx2.RequestError) else None


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
