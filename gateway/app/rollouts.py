"""Builds rollouts."""

import asyncio
import contextlib
import secrets

from skillway.discovery.connection import ConsulError
from skillway.discovery.count_store import CountStore
from skillway.discovery.lock import Lock
from skillway.gateway.app.core import Assembly
from skillway.gateway.control.review import Review
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.fronts.http.rollouts import review_endpoints, rollout_endpoints
from skillway.gateway.rollout.commands import Commands
from skillway.gateway.rollout.controller import TICK_SECONDS, Controller
from skillway.gateway.rollout.gauges import Gauges
from skillway.gateway.rollout.shadow import Shadow
from skillway.gateway.rollout.stats import StatsCollector
from skillway.tasks import Tasks

_HAND_OVER_SECONDS = 2


async def wire_rollouts(assembly: Assembly) -> list[Endpoint]:
    core, gateway_id = assembly.core, secrets.token_hex(8)
    lock = Lock(assembly.consul, "rollouts", gateway_id)

    async def hand_over() -> None:
        with contextlib.suppress(ConsulError, TimeoutError):
            async with asyncio.timeout(_HAND_OVER_SECONDS):
                await stats.publish()
                await lock.release()

    async def tick() -> None:
        if core.lifecycle.has_snapshot:
            await controller.tick()

    tasks = Tasks()
    shadow = Shadow(assembly.attempts, core.tracing, tasks)
    stats = StatsCollector(
        core.catalogue, core.balancer, CountStore(assembly.consul, gateway_id), shadow
    )
    controller = Controller(stats, lock, core.editor, core.catalogue, core.balancer)
    core.dispatcher.observe(stats.observe)
    core.router.on_pinned = stats.observe_pins
    assembly.metrics.registry.register(Gauges(core.catalogue, controller))
    assembly.stack.push_async_callback(hand_over)
    assembly.stack.push_async_callback(tasks.close)
    tasks.every(TICK_SECONDS, tick)
    return [
        *rollout_endpoints(Commands(core.operations, core.editor, stats, core.balancer)),
        *review_endpoints(Review(core.operations, core.catalogue)),
    ]
