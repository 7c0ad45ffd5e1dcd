"""The life of a gateway: bind, assemble, serve, drain."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from skillway.contracts.errors import SkillwayError
from skillway.gateway.access.access import Access
from skillway.gateway.app.chat import wire_chat
from skillway.gateway.app.console import wire_console
from skillway.gateway.app.core import Assembly, assemble
from skillway.gateway.app.mcp import wire_mcp
from skillway.gateway.app.rollouts import wire_rollouts
from skillway.gateway.app.settings import Settings
from skillway.gateway.fronts.core import Core
from skillway.gateway.fronts.grpc.server import GrpcFront
from skillway.gateway.fronts.grpc.service import GatewayService
from skillway.gateway.fronts.http.app import serve_http
from skillway.gateway.fronts.http.approvals import approval_endpoints
from skillway.gateway.fronts.http.audit import audit_endpoints
from skillway.gateway.fronts.http.calls import call_endpoints
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.http.health import health_endpoints
from skillway.gateway.fronts.http.routes import route_endpoints
from skillway.transport import network

log = logging.getLogger(__name__)

_GRACE_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Gateway:
    core: Core
    url: str
    endpoints: list[Endpoint]


async def run_gateway(settings: Settings, stop: asyncio.Event) -> None:
    async with open_gateway(settings):
        await stop.wait()


@asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[Gateway]:
    access = Access(settings.config)
    _refuse_exposure(settings, access)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(network.listening_socket(settings.http))
        http = network.Address(settings.http.host, listener.getsockname()[1])
        url = f"{'https' if settings.tls else 'http'}://{http}"
        server, grpc = network.grpc_server(settings.grpc, settings.tls)
        scheme = network.TLS_SCHEME if settings.tls else ""
        own_address = f"{scheme}{grpc.advertised(settings.advertise)}"

        assembly = await assemble(settings, access, own_address, stack)
        core, chat = assembly.core, await wire_chat(assembly)
        endpoints = [
            *health_endpoints(core, assembly.metrics),
            *call_endpoints(core, chat.search),
            *route_endpoints(core),
            *approval_endpoints(core),
            *audit_endpoints(core),
            *chat.endpoints,
            *await wire_rollouts(assembly),
            *await wire_mcp(assembly, chat.search),
            *await wire_console(assembly),
        ]
        front = GrpcFront(server, GatewayService(core, chat.search, chat.rpc))
        await front.start()
        # Left in reverse. gRPC stops last, since calls in flight may still make nested ones.
        stack.push_async_callback(core.dispatcher.drain)
        stack.push_async_callback(front.stop, _GRACE_SECONDS)
        stack.push_async_callback(core.dispatcher.drain)
        tls = settings.tls.server_context() if settings.tls else None
        await stack.enter_async_context(serve_http(core, endpoints, listener, tls, _GRACE_SECONDS))
        log.info("Gateway on %s, gRPC on %s", url, grpc)
        becoming_ready = assembly.tasks.spawn(_become_ready(assembly, front))
        try:
            yield Gateway(core, url, endpoints)
        finally:
            becoming_ready.cancel()
            core.lifecycle.draining = True
            await front.set_ready(False)
            await asyncio.sleep(settings.drain_notice)
            core.lifecycle.closing.set()


def _refuse_exposure(settings: Settings, access: Access) -> None:
    for address in (settings.http, settings.grpc):
        if access.open and not network.is_loopback(address.host):
            raise SkillwayError(
                f"Listening on {address} would let anyone call every skill. Give --config a file "
                "with callers, or listen on 127.0.0.1."
            )


async def _become_ready(assembly: Assembly, front: GrpcFront) -> None:
    core, synchronizer = assembly.core, assembly.synchronizer
    await synchronizer.tried.wait()
    # Without Consul, a snapshot from the store will do.
    while not (synchronizer.has_read or core.catalogue.routes):  # noqa: ASYNC110 (two conditions)
        await asyncio.sleep(0.05)
    await core.balancer.settle(None, 2)
    # What is loaded by now lives for good; collections need not walk it again.
    gc.freeze()
    core.lifecycle.has_snapshot = True
    await front.set_ready(True)
    log.info("Ready for calls")
