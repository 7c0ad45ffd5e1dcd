"""The life of a skill process: listen, register, serve, drain."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from skillway.discovery.connection import Connection
from skillway.discovery.instances import Instance
from skillway.discovery.registration import HEARTBEAT_SECONDS, Registration
from skillway.protos import runtime_pb2_grpc, skill_pb2_grpc
from skillway.skill_services.call_handler import CallHandler
from skillway.skill_services.kept_outcomes import KeptOutcomes
from skillway.skill_services.liveness import SKILL_SERVICE, UPDATE_SECONDS, Liveness
from skillway.skill_services.readiness import Readiness
from skillway.skill_services.runner import Runner
from skillway.skill_services.servicer import SkillServicer
from skillway.skill_services.token_verifier import REFRESH_SECONDS, TokenVerifier
from skillway.skill_services.watchdog import watch_loop
from skillway.tasks import Tasks
from skillway.transport import network
from skillway.transport.tracing import Tracing

log = logging.getLogger(__name__)

_LAST_REPLY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Listening:
    """Where and how a skill process accepts calls."""

    address: network.Address
    advertise: str | None = None
    tls: network.Tls | None = None
    # The name in a gateway's client certificate, checked when `tls` has an authority.
    gateway_name: str = "skillway-gateway"
    # How long calls are still taken after gateways were told of the drain.
    notice_seconds: float = 1


async def serve(
    runners: Sequence[Runner], connection: Connection, listening: Listening, stop: asyncio.Event
) -> None:
    """Serve until `stop` is set, then finish the calls in flight."""
    server, bound = network.grpc_server(listening.address, listening.tls)
    address, process = bound.advertised(listening.advertise), secrets.token_hex(6)
    served = {Instance.of(connection.mesh, r.contract, address, process): r for r in runners}
    registration = Registration(connection, {i: runner.contract for i, runner in served.items()})
    async with Tasks() as tasks:
        verifier, readiness = TokenVerifier(connection), Readiness(served, tasks)
        tracing = Tracing.from_environment(runners[0].contract.name)
        gateway_name = listening.gateway_name if listening.tls and listening.tls.ca else None
        kept = KeptOutcomes()
        status = health.aio.HealthServicer()
        liveness = Liveness(served, status, process)
        handler = CallHandler(served, verifier, readiness, liveness, kept, tracing)
        servicer = SkillServicer([r.contract for r in runners], handler, kept, gateway_name)
        await liveness.start()
        tasks.every(UPDATE_SECONDS, liveness.update)
        tasks.spawn(watch_loop())
        skill_pb2_grpc.add_SkillServiceServicer_to_server(servicer, server)
        runtime_pb2_grpc.add_RuntimeServiceServicer_to_server(servicer, server)
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        reflection.enable_server_reflection(
            (SKILL_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server
        )
        await server.start()
        try:
            await readiness.update()
            tasks.every(HEARTBEAT_SECONDS, readiness.update)
            await registration.start(readiness.ready)
            await verifier.refresh()
            tasks.every(REFRESH_SECONDS, verifier.refresh)
            log.info("Serving %s on %s", _summary(runners), address)
            async with Tasks() as heartbeats:
                heartbeats.every(
                    HEARTBEAT_SECONDS, lambda: registration.heartbeat(_serving(readiness, liveness))
                )
                await stop.wait()
            log.info("Draining")
        finally:
            await liveness.announce_stop()
            await asyncio.gather(registration.stop(), asyncio.sleep(listening.notice_seconds))
            await handler.drain()
            await server.stop(_LAST_REPLY_SECONDS)


def _serving(readiness: Readiness, liveness: Liveness) -> dict[Instance, bool]:
    return readiness.ready | dict.fromkeys(liveness.stuck, False)


def _summary(runners: Sequence[Runner]) -> str:
    if len(runners) > 8:
        return f"{len(runners)} skills"
    return ", ".join(str(runner.contract) for runner in runners)
