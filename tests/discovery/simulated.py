"""A skill process's dealings with Consul, without the rest of the process."""

import asyncio
from contextlib import asynccontextmanager

from skillway import Contract
from skillway.discovery.connection import Connection
from skillway.discovery.consul_settings import ConsulSettings
from skillway.discovery.instances import Instance
from skillway.discovery.mesh import Mesh
from skillway.discovery.registration import HEARTBEAT_SECONDS, Registration
from skillway.skill_services.token_verifier import REFRESH_SECONDS, TokenVerifier
from skillway.tasks import Tasks
from skillway.transport.network import Address
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually


@asynccontextmanager
async def simulated_process(consul_address, name, skills, mesh="skillway"):
    settings = ConsulSettings.from_environment({"CONSUL_HTTP_ADDR": str(consul_address)})
    address = Address("127.0.0.1", reserved_port())
    contracts = [Contract(f"{name}_{n}", "1.0.0", "One of many.", {}) for n in range(skills)]
    served = {Instance.of(Mesh(mesh), c, address, name): c for c in contracts}
    async with Connection(settings, Mesh(mesh)) as connection:
        registration = Registration(connection, served)
        try:
            await registration.start({})
            async with Tasks() as tasks:
                tasks.every(REFRESH_SECONDS, TokenVerifier(connection).refresh)
                tasks.every(HEARTBEAT_SECONDS, lambda: registration.heartbeat({}))
                yield registration
        finally:
            await registration.stop()


async def until(condition, timeout=60):
    """Like `eventually`, while the event loop goes on."""
    return await asyncio.to_thread(eventually, condition, timeout)
