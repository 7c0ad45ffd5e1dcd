"""The life of a gateway: bind, build, serve, drain."""

import asyncio
import gc
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from random import Random

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.errors import SkillwayError
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection
from skillway.discovery.lock import Lock
from skillway.discovery.presence import Presence
from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.access.access import RELOAD_SECONDS, Access
from skillway.gateway.app.call_path import build_call_path
from skillway.gateway.app.control import build_control
from skillway.gateway.app.fronts import build_fronts
from skillway.gateway.app.jobs import JobsBuilder
from skillway.gateway.app.metrics import readings
from skillway.gateway.app.notify import open_notifier
from skillway.gateway.app.settings import Settings
from skillway.gateway.capacity.allocator import share_freed_memory
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.dispatch.sender import Sender
from skillway.gateway.fronts.grpc.methods import Methods
from skillway.gateway.fronts.grpc.receiving import Receiver
from skillway.gateway.fronts.grpc.server import GrpcFront, most_message_bytes, server_options
from skillway.gateway.fronts.grpc.workflows import WorkflowService
from skillway.gateway.fronts.http.app import serve_http
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.jobs.dbos_engine import DbosEngine
from skillway.gateway.rollout.controller import TICK_SECONDS
from skillway.gateway.rollout.gauges import RolloutGauges
from skillway.gateway.routing.gauges import SkillGauges
from skillway.gateway.store.signing_key import load_signer
from skillway.gateway.store.store import open_store
from skillway.gateway.telemetry.loop_lag import LoopLag
from skillway.gateway.telemetry.metrics import Metrics
from skillway.gateway.upstream.balancer import Balancer
from skillway.gateway.upstream.grpc_channel import GrpcChannel
from skillway.tasks import Tasks
from skillway.transport import network, tokens
from skillway.transport.tracing import Tracing

log = logging.getLogger(__name__)

_GRACE_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Gateway:
    """A running gateway, as a program that embeds one sees it."""

    url: str
    endpoints: list[Endpoint]
    catalogue: Catalogue
    balancer: Balancer
    editor: RouteEditor
    # Fails when the gateway must give way to one with another store.
    presence_check: asyncio.Task[None]


async def run_gateway(settings: Settings, stop: asyncio.Event) -> None:
    share_freed_memory()
    # At Python's default of 700, the calls in flight are walked again and again while they live.
    gc.set_threshold(10_000)
    async with open_gateway(settings) as gateway:
        gateway.presence_check.add_done_callback(lambda _: stop.set())
        await stop.wait()
        if gateway.presence_check.done():
            gateway.presence_check.result()


@asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[Gateway]:
    access, lifecycle = Access(settings.config), Lifecycle()
    _refuse_exposure(settings, access)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(network.listening_socket(settings.http))
        http = network.Address(settings.http.host, listener.getsockname()[1])
        url = f"{'https' if settings.tls else 'http'}://{http}"
        most_bytes = most_message_bytes(access.limits)
        server, grpc = network.grpc_server(settings.grpc, settings.tls, *server_options(most_bytes))
        scheme = network.TLS_SCHEME if settings.tls else ""
        own_address = f"{scheme}{grpc.advertised(settings.advertise)}"

        store = await stack.enter_async_context(open_store(settings.store, settings.audit_days))
        signer = await load_signer(store.database, settings.mesh.name)
        consul = await stack.enter_async_context(Connection(settings.consul, settings.mesh))
        own_id, clock, random = secrets.token_hex(8), SYSTEM_CLOCK, Random()
        presence = Presence(
            consul, own_id, tokens.key_id(signer.public_key), store.heartbeats, clock
        )
        stack.push_async_callback(presence.leave)
        await presence.join()
        tasks = await stack.enter_async_context(Tasks())
        presence_check = asyncio.create_task(presence.stay())
        stack.callback(presence_check.cancel)
        tracing = Tracing.from_environment("skillway-gateway")

        catalogue = Catalogue(clock, versions_may_change=settings.versions_may_change)
        connect = partial(GrpcChannel, settings.skill_tls)
        balancer = Balancer(catalogue, connect, tasks, clock, random)
        keeper = SnapshotKeeper(catalogue, balancer.drains, store.snapshot)
        await keeper.restore()
        stack.push_async_callback(keeper.save)
        sender = Sender(signer, access, own_address, tracing, clock)
        public_url = settings.public_url or url
        notifier = await stack.enter_async_context(open_notifier(access, store, public_url, clock))
        engine = DbosEngine(store.database.url, tokens.key_id(signer.public_key), own_id)
        stack.push_async_callback(engine.close)
        builder = JobsBuilder(own_id, engine, access, store, tasks, clock)
        path = build_call_path(
            own_id,
            access,
            catalogue,
            balancer,
            sender,
            builder.intake,
            store,
            consul,
            tracing,
            tasks,
            clock,
            random,
            notifier.approvals.observe,
        )
        jobs, scheduler = builder.build(path, catalogue)
        lock = Lock(consul, "rollouts", own_id)
        control = build_control(
            catalogue,
            balancer,
            path,
            consul,
            lock,
            keeper,
            store,
            access,
            settings.stand_in_seconds,
            tasks,
            clock,
            random,
        )
        synchronizer = Synchronizer(consul, catalogue, signer.public_key, path.auditor.route)
        synchronizer.start(tasks)
        tasks.every(RELOAD_SECONDS, access.reload)
        stack.push_async_callback(control.recorder.save)
        stack.push_async_callback(control.controller.hand_over)
        deciding = await stack.enter_async_context(Tasks())

        lag = LoopLag()
        tasks.spawn(lag.watch())
        metrics = Metrics(
            path.counts, SkillGauges(catalogue, path.router, balancer).collect, balancer
        )
        for reading in readings(access, synchronizer, store, path, scheduler, lag):
            metrics.registry.register(reading)
        metrics.registry.register(RolloutGauges(catalogue, control.controller))
        metrics.registry.register(notifier.delivery)
        fronts = await build_fronts(
            settings,
            access,
            lifecycle,
            catalogue,
            balancer,
            path,
            control,
            jobs,
            store,
            synchronizer.outage,
            metrics,
            tracing,
            stack,
        )
        grpc_front = GrpcFront(
            server,
            Methods(fronts.gate, Receiver(path.capacity, most_bytes)),
            fronts.service,
            WorkflowService(scheduler),
        )
        await grpc_front.start()
        # Left in reverse. gRPC stops last, since calls in flight may still make nested ones.
        stack.push_async_callback(path.dispatcher.drain)
        stack.push_async_callback(grpc_front.stop, _GRACE_SECONDS)
        stack.push_async_callback(path.dispatcher.drain)
        stack.push_async_callback(fronts.answers.wait, _GRACE_SECONDS)
        tls = settings.tls.server_context() if settings.tls else None
        await stack.enter_async_context(
            serve_http(
                fronts.gate,
                access,
                fronts.disk,
                fronts.endpoints,
                fronts.protected,
                listener,
                tls,
                _GRACE_SECONDS,
            )
        )
        log.info("Gateway on %s, gRPC on %s", url, grpc)

        async def become_ready() -> None:
            await _first_snapshot(synchronizer, catalogue, balancer)
            lifecycle.has_snapshot = True
            deciding.every(TICK_SECONDS, control.controller.tick)
            deciding.every(1, control.automatic.check)
            scheduler.start()
            await grpc_front.set_ready(True)
            log.info("Ready for calls")

        becoming_ready = tasks.spawn(become_ready())
        try:
            yield Gateway(
                url, fronts.endpoints, catalogue, balancer, control.editor, presence_check
            )
        finally:
            becoming_ready.cancel()
            lifecycle.draining = True
            await grpc_front.set_ready(False)
            await asyncio.sleep(settings.drain_notice)
            lifecycle.closing.set()
            await scheduler.hand_over()


def _refuse_exposure(settings: Settings, access: Access) -> None:
    for address in (settings.http, settings.grpc):
        if access.open and not network.is_loopback(address.host):
            raise SkillwayError(
                f"Listening on {address} would let anyone call every skill. Give --config a file "
                "with callers, or listen on 127.0.0.1."
            )


async def _first_snapshot(
    synchronizer: Synchronizer, catalogue: Catalogue, balancer: Balancer
) -> None:
    await synchronizer.tried.wait()
    # Without Consul, a snapshot from the store will do.
    while not (synchronizer.has_read or catalogue.routes):  # noqa: ASYNC110 (two conditions)
        await asyncio.sleep(0.05)
    await balancer.settle(None, 2)
    # What is loaded by now lives for good; collections need not walk it again.
    gc.freeze()
