"""Reaching an MCP server: by its URL, or by starting its command."""

import logging
import shlex
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillway.contracts.errors import SkillwayError
from skillway.contracts.limits import MESSAGE_BYTES, Limits
from skillway.skill_services.adapters.environment import child_environment, upstream_headers

Transport = AbstractAsyncContextManager[Any]


@dataclass(frozen=True)
class Target:
    # For messages. It leaves out a URL's query and a command's arguments, which may hold secrets.
    label: str
    # Takes what to call when the server is seen to have gone.
    connect: Callable[[Callable[[], None]], Transport]


def parse_target(text: str) -> Target:
    try:
        if text.lower().startswith(("http://", "https://")):
            url = urlsplit(text)
            label = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
            return Target(label, partial(_over_http, text, upstream_headers()))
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
    return Target(Path(program).name, partial(_over_stdio, command))


@asynccontextmanager
async def _over_http(
    url: str, headers: dict[str, str], _on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    # It would log every request's whole URL, which may hold a key.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
    # A call's own deadline ends it, so reading has none.
    timeout = httpx2.Timeout(None, connect=5)
    limits = httpx2.Limits(max_connections=Limits().calls_in_flight)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, limits=limits) as http,
        streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_stdio(
    command: StdioServerParameters, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """The SDK tells nobody when the process exits, so its output is watched on the way through."""
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def relay(output: Any) -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in output:
                await sender.send(message)
            on_end()

    async with stdio_client(command) as (output, requests), anyio.create_task_group() as tasks:
        tasks.start_soon(relay, output)
        with receiver:
            yield receiver, requests
        tasks.cancel_scope.cancel()
