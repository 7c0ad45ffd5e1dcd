"""Reaching an MCP server: by its URL, or by starting its command."""

import shlex
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types as types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage

from skillway.authoring.token_mask import TokenMask
from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.environment import child_environment, upstream_headers
from skillway.skill_services.adapters.mcp.bearer import Bearer
from skillway.skill_services.adapters.mcp.http import HttpServer
from skillway.skill_services.adapters.mcp.listing import protect_page


@dataclass(frozen=True, slots=True)
class Handshake:
    """One way to begin a session: the SDK's mode, and whether to use the older SSE transport."""

    mode: str
    sse: bool = False


CURRENT, LEGACY, SSE = Handshake("auto"), Handshake("legacy"), Handshake("legacy", sse=True)


@dataclass(frozen=True)
class Target:
    """An MCP server's URL or command, and the handshakes to try with it."""

    # For messages. It leaves out a URL's query and a command's arguments, which may hold secrets.
    label: str
    server: HttpServer | StdioServerParameters
    # Tried in turn. Servers on early SDKs crash on `server/discover`, so LEGACY follows CURRENT.
    handshakes: tuple[Handshake, ...]

    @property
    def over_http(self) -> bool:
        return isinstance(self.server, HttpServer)

    @asynccontextmanager
    async def connect(
        self, handshake: Handshake, on_end: Callable[[], None], bearer: Bearer | None = None
    ) -> AsyncIterator[Any]:
        """Opens the transport's streams. A bearer (HTTP only) replaces the operator's credentials.

        `on_end` is called when the server has gone, which the SDK does not report.
        """
        streams: AbstractAsyncContextManager[Any] = (
            self.server.streams(handshake.sse, on_end, bearer)
            if isinstance(self.server, HttpServer)
            else stdio_client(self.server)
        )
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay(replies: Any) -> None:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError), sender:
                async for received in replies:
                    if isinstance(received, SessionMessage):
                        _prepare(received.message, bearer.mask if bearer else None)
                    await sender.send(received)
                on_end()

        with sender, receiver:
            async with streams as (replies, requests), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, replies)
                yield receiver, requests
                tasks.cancel_scope.cancel()


def parse_target(text: str) -> Target:
    try:
        if text.lower().startswith(("http://", "https://")):
            return _at_url(text)
        program, *arguments = shlex.split(text)
    except ValueError:
        raise SkillwayError(
            '--mcp takes a URL, or a command in quotes such as "node server.js".'
        ) from None
    if not shutil.which(program):
        raise SkillwayError(
            f"--mcp: no program {program.partition('=')[0]!r} was found. Give a command that is "
            "on PATH (it is not run by a shell), or a URL that starts with http:// or https://."
        )
    command = StdioServerParameters(command=program, args=arguments, env=child_environment())
    return Target(Path(program).name, command, (CURRENT, LEGACY))


def _at_url(text: str) -> Target:
    url = urlsplit(text)
    # Make the TLS context once, since loading CAs for each session would block the event loop.
    server = HttpServer(text, upstream_headers(), httpx2.create_ssl_context())
    # Some SSE servers answer a POST with their stream too, which would use up the time to start.
    sse_first = url.path.rstrip("/").endswith("/sse")
    handshakes = (SSE, CURRENT, LEGACY) if sse_first else (CURRENT, LEGACY, SSE)
    return Target(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", server, handshakes)


def _prepare(message: types.JSONRPCMessage, mask: TokenMask | None) -> None:
    """Masks tokens and wraps tool listings before the SDK, which copies errors into spans."""
    if isinstance(message, types.JSONRPCResponse):
        if mask:
            message.result = mask.document(message.result)
        protect_page(message.result)
    elif mask and isinstance(message, types.JSONRPCError):
        message.error.message = mask.text(message.error.message)
        message.error.data = mask.document(message.error.data)
