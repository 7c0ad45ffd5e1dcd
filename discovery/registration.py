"""Keeps one process's instances registered in Consul, whatever happens to Consul.

A service and its heartbeats belong to the one agent that registered it, yet one address may lead to
several agents, as that of Consul's Helm chart does. So all requests about services go over a single
connection, one at a time, and none is abandoned halfway, which would close that connection. If it
breaks and the next leads to another agent, the instances are registered there, and the first agent
reaps its entries. A proxy that spreads the requests of one connection is refused at start.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Mapping
from itertools import cycle, islice

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillwayError
from skillway.discovery.connection import Connection, ConsulDenied, ConsulError
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.gateway_keys import fetch_keys
from skillway.discovery.instances import NOT_READY, Instance
from skillway.tasks import Outage, Tasks
from skillway.transport.network import Address

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1
_HEARTBEATS_A_SECOND = 40
_START_TIMEOUT_SECONDS = 5
_LAST_HEARTBEAT_SECONDS = 2
# Enough requests for a proxy to show that it spreads them over agents.
_PROBES = 16


class Registration:
    """Publishes a process's contracts, registers its instances, and sends their heartbeats."""

    def __init__(self, connection: Connection, contracts: Mapping[Instance, Contract]) -> None:
        self._connection = connection
        self._agent = connection.agent_api.agent
        self._contracts = dict(contracts)
        self._ready = dict.fromkeys(contracts, True)
        self._turns = cycle(contracts)
        self._lost = False
        self._token = connection.settings.current_token()
        self._heartbeats = Tasks()
        self._outage = Outage("Calls are still served.", "Registered in Consul again.")
        # Instances take turns, so that a process with a thousand skills does not flood its agent.
        round_seconds = max(3, math.ceil(len(contracts) / _HEARTBEATS_A_SECOND))
        self._per_heartbeat = math.ceil(len(contracts) / round_seconds)
        self._ttl = f"{3 * round_seconds + 1}s"

    async def start(self, ready: Mapping[Instance, bool]) -> None:
        self._ready.update(ready)
        give_up = time.monotonic() + _START_TIMEOUT_SECONDS
        while True:
            try:
                # Fail early if the token cannot read the gateways' keys, as every call would be
                # refused.
                await fetch_keys(self._connection)
                stored = await ContractStore(self._connection).publish([*self._contracts.values()])
                # Keep the stored copies, whose registration times are needed if Consul loses them.
                self._contracts = dict(zip(self._contracts, stored, strict=True))
                for position, instance in enumerate(self._contracts):
                    await self._register(instance)
                    if position == 0:
                        await self._require_one_agent(instance)
                return
            except ConsulError as error:
                if isinstance(error, ConsulDenied) or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(0.5)

    async def heartbeat(self, ready: Mapping[Instance, bool]) -> None:
        """Call every `HEARTBEAT_SECONDS`. After a failure, it registers all instances again."""
        await self._heartbeats.to_its_end(self._heartbeat(ready))

    async def stop(self) -> None:
        async with self._heartbeats:
            await self._heartbeats.wait(_LAST_HEARTBEAT_SECONDS)
        try:
            for instance in self._contracts:
                await self._deregister(instance)
        except ConsulError as error:
            log.debug("Not deregistered; Consul will reap the entries. %s", error)

    async def _heartbeat(self, ready: Mapping[Instance, bool]) -> None:
        changed = [instance for instance in ready if ready[instance] != self._ready[instance]]
        self._ready.update(ready)
        token = self._connection.settings.current_token()
        try:
            # A new token needs a new registration, as the agent keeps using the one it was given.
            if self._lost or token != self._token:
                for instance in self._contracts:
                    await self._register_again(instance)
                self._token = token
            else:
                for instance in {*changed, *islice(self._turns, self._per_heartbeat)}:
                    await self._report(instance)
        except ConsulError as error:
            self._lost = True
            self._outage.report(error)
        else:
            self._lost = False
            self._outage.clear()

    async def _require_one_agent(self, registered: Instance) -> None:
        for _ in range(_PROBES):
            request = self._agent.service_definition(registered.id)
            if not await self._connection.ask(f"read the service {registered.id}", request):
                break
        else:
            return
        # Only the agent that has the entry can remove it.
        for _ in range(_PROBES):
            with contextlib.suppress(ConsulError):
                await self._deregister(registered)
        raise SkillwayError(
            f"Requests to {self._connection.settings.location} are spread over several Consul "
            "agents, but a skill's health check lives in one. Set CONSUL_HTTP_ADDR to this host's "
            "own agent (in Consul's Helm chart, client.enabled=true), or balance by connection."
        )

    async def _deregister(self, instance: Instance) -> None:
        request = self._agent.service.deregister(instance.id)
        await self._connection.ask(f"deregister {instance.id}", request)

    async def _register_again(self, instance: Instance) -> None:
        try:
            await ContractStore(self._connection).publish([self._contracts[instance]])
        except ContractError as error:
            log.error("%s", error)
        # Register despite a clash, or every heartbeat would fail. Gateways ignore the instance.
        await self._register(instance)

    async def _register(self, instance: Instance) -> None:
        mesh, ready = self._connection.mesh, self._ready[instance]
        address, labels = Address.parse(instance.address), instance.labels(mesh)
        service = mesh.service(instance.skill)
        request = self._agent.service.register(
            service,
            service_id=instance.id,
            address=address.host,
            port=address.port,
            tags=[f"{name}={value}" for name, value in labels.items()],
            meta=labels,
            check={
                "TTL": self._ttl,
                "Status": "passing" if ready else NOT_READY,
                "DeregisterCriticalServiceAfter": "1m",
            },
        )
        await self._connection.ask(f"register the service {service}", request)

    async def _report(self, instance: Instance) -> None:
        check, name = self._agent.check, f"service:{instance.id}"
        ready = self._ready[instance]
        request = check.ttl_pass(name) if ready else check.ttl_warn(name, "The skill is not ready.")
        if not await self._connection.ask(f"take a heartbeat of {instance.id}", request):
            raise ConsulError(f"Consul has forgotten {instance.id}.")
