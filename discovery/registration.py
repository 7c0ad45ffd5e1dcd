"""Keeps one process's instances registered in Consul, whatever happens to Consul."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from itertools import cycle, islice

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError
from skillway.discovery.connection import Connection, ConsulDenied, ConsulError
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.instances import NOT_READY, Instance
from skillway.tasks import Outage, each
from skillway.transport.network import Address

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1
_HEARTBEATS_A_SECOND = 40
_START_TIMEOUT_SECONDS = 5


class Registration:
    def __init__(self, connection: Connection, contracts: Mapping[Instance, Contract]) -> None:
        self._connection = connection
        self._contracts = contracts
        self._ready = dict.fromkeys(contracts, True)
        self._turns = cycle(contracts)
        self._lost = False
        self._outage = Outage("Calls are still served.", "Registered in Consul again.")
        # Instances take turns, so that a process with a thousand does not flood its agent.
        round_seconds = max(3, math.ceil(len(contracts) / _HEARTBEATS_A_SECOND))
        self._per_heartbeat = math.ceil(len(contracts) / round_seconds)
        self._ttl = f"{3 * round_seconds + 1}s"

    async def start(self, ready: Mapping[Instance, bool]) -> None:
        self._ready.update(ready)
        give_up = time.monotonic() + _START_TIMEOUT_SECONDS
        while True:
            try:
                await ContractStore(self._connection).publish(list(self._contracts.values()))
                await each(self._contracts, self._register)
                return
            except ConsulError as error:
                if isinstance(error, ConsulDenied) or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(0.5)

    async def heartbeat(self, ready: Mapping[Instance, bool]) -> None:
        """Call every `HEARTBEAT_SECONDS`. After any failure, all is registered again."""
        changed = [instance for instance in ready if ready[instance] != self._ready[instance]]
        self._ready.update(ready)
        try:
            if self._lost:
                await each(self._contracts, self._register_again)
            else:
                await each({*changed, *islice(self._turns, self._per_heartbeat)}, self._report)
        except ConsulError as error:
            self._lost = True
            self._outage.report(error)
        else:
            self._lost = False
            self._outage.clear()

    async def stop(self) -> None:
        service = self._connection.api.agent.service
        try:
            await each(
                self._contracts,
                lambda gone: self._connection.ask("deregister", service.deregister(gone.id)),
            )
        except ConsulError as error:
            log.debug("Not deregistered; Consul will reap the entries. %s", error)

    async def _register_again(self, instance: Instance) -> None:
        try:
            await ContractStore(self._connection).publish([self._contracts[instance]])
        except ContractError as error:
            log.error("%s", error)
        # Registered even so, or every heartbeat would fail. Gateways ignore a digest that differs.
        await self._register(instance)

    async def _register(self, instance: Instance) -> None:
        mesh, ready = self._connection.mesh, self._ready[instance]
        address, labels = Address.parse(instance.address), instance.labels(mesh)
        service = mesh.service(instance.skill)
        request = self._connection.api.agent.service.register(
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
        check, name = self._connection.api.agent.check, f"service:{instance.id}"
        ready = self._ready[instance]
        request = check.ttl_pass(name) if ready else check.ttl_warn(name, "The skill is not ready.")
        if not await self._connection.ask(f"take a heartbeat of {instance.id}", request):
            raise ConsulError(f"Consul has forgotten {instance.id}.")
