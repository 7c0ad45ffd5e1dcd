"""Reaching an MCP server: by its URL, or by starting its command."""

import logging
import shlex
import shutil
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types as types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from skillway.authoring.token_mask import TokenMask
from skillway.contracts.errors import SkillwayError
from skillway.contracts.limits import MESSAGE_BYTES, Limits
from skillway.skill_services.adapters.environment import (
    SECRET_NAME,
    child_environment,
    upstream_headers,
)
from skillway.skill_services.adapters.mcp.bearer import Bearer

Transport = AbstractAsyncContextManager[Any]


@dataclass(frozen=True)
class Target:
    # For messages. It leaves out a URL's query and a command's arguments, which may hold secrets.
    label: str
    over_http: bool
    # Takes what to call when the server is seen to have gone. A bearer, which needs HTTP, replaces
    # the operator's credentials.
    connect: Callable[[Callable[[], None], Bearer | None], Transport]


def parse_target(text: str) -> Target:
    try:
        if text.lower().startswith(("http://", "https://")):
            url = urlsplit(text)
            label = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
            # Made once, since loading the authorities for each session would block the event loop.
            tls = httpx2.create_ssl_context()
            return Target(label, True, partial(_over_http, text, upstream_headers(), tls))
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
    return Target(Path(program).name, False, partial(_over_stdio, command))


@asynccontextmanager
async def _over_http(
    url: str,
    headers: dict[str, str],
    tls: ssl.SSLContext,
    _on_end: Callable[[], None],
    bearer: Bearer | None,
) -> AsyncIterator[Any]:
    if bearer:
        url, headers = _without_credentials(url), {}
    # It would log every request's whole URL, which may hold a key.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
    # A call's own deadline ends it, so reading has none.
    timeout = httpx2.Timeout(None, connect=5)
    limits = httpx2.Limits(max_connections=Limits().calls_in_flight)
    async with (
        httpx2.AsyncClient(
            headers=headers, auth=bearer, verify=tls, timeout=timeout, limits=limits
        ) as http,
        streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MESSAGE_BYTES
        ) as (replies, requests),
    ):
        if bearer is None:
            yield replies, requests
            return
        # Masked before the SDK reads them, since it copies an error's message into its span.
        async with _relayed(replies, partial(_masked, bearer.mask), lambda: None) as masked:
            yield masked, requests


@asynccontextmanager
async def _over_stdio(
    command: StdioServerParameters, on_end: Callable[[], None], _bearer: Bearer | None
) -> AsyncIterator[Any]:
    """The SDK tells nobody when the process exits, so its output is watched on the way through."""
    async with (
        stdio_client(command) as (output, requests),
        _relayed(output, lambda message: message, on_end) as watched,
    ):
        yield watched, requests


@asynccontextmanager
async def _relayed(
    messages: Any, change: Callable[[Any], Any], on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def relay() -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in messages:
                await sender.send(change(message))
            on_end()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(relay)
        with receiver:
            yield receiver
        tasks.cancel_scope.cancel()


def _masked(mask: TokenMask, received: SessionMessage | Exception) -> SessionMessage | Exception:
    if isinstance(received, SessionMessage):
        message = received.message
        if isinstance(message, types.JSONRPCResponse):
            message.result = mask.document(message.result)
        elif isinstance(message, types.JSONRPCError):
            message.error.message = mask.text(message.error.message)
            message.error.data = mask.document(message.error.data)
    return received


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    pairs = (p for p in parts.query.split("&") if not SECRET_NAME.search(p.partition("=")[0]))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(pairs)).geturl()
