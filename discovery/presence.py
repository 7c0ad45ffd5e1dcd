"""Ensures that all live gateways of a mesh use one store.

Idempotency keys and approvals hold only among gateways that share a store. So each gateway keeps
renewing an entry in Consul that names its store. If two stores are live, the store with the
longest-running gateway wins, and the gateways of the other store refuse to start, or stop.

A copy of a store has the same id as the original. So each gateway also writes a heartbeat to its
store, and then publishes that heartbeat's time in its entry. If a gateway's published heartbeats do
not show up in our store, it is using another one.
"""

import asyncio
import contextlib
import socket
from dataclasses import dataclass, replace
from typing import Protocol

from skillway.clock import Clock
from skillway.contracts import documents
from skillway.contracts.errors import Refusal, SkillwayError
from skillway.discovery.connection import Connection, ConsulDenied, ConsulError
from skillway.tasks import Outage

_RENEW_SECONDS = 2
_JOIN_POLL_SECONDS = 0.25
# A gateway whose entry has not been renewed for this long counts as dead.
_SILENT_SECONDS = 3 * _RENEW_SECONDS
# An entry that has not changed for this long is deleted.
_STALE_SECONDS = 60
_REQUEST_SECONDS = 3


@dataclass(frozen=True, slots=True)
class _Gateway:
    # The id of the store's signing key.
    store: str
    host: str
    started_at: float
    renewed_at: float
    # The time of the latest heartbeat that the gateway wrote to its store.
    stored_at: float


@dataclass(frozen=True, slots=True)
class _Sighting:
    gateway: _Gateway
    # When the entry was last seen to change, by our monotonic clock.
    since: float
    # Whether the entry has been seen to change, which proves that its gateway is alive.
    renewed: bool


class Heartbeats(Protocol):
    """The gateways' heartbeats in the store. The methods raise `Refusal` if the store is down."""

    async def write(self, gateway: str, at: float) -> None: ...

    async def read(self) -> dict[str, float]: ...


class Presence:
    """Announces this gateway in Consul, and detects gateways that use another store."""

    def __init__(
        self, connection: Connection, gateway: str, store: str, heartbeats: Heartbeats, clock: Clock
    ) -> None:
        self._id = gateway
        self._heartbeats = heartbeats
        self._connection = connection
        self._prefix = connection.mesh.prefix("gateways")
        self._key = self._prefix + gateway
        self._clock = clock
        self._own = _Gateway(store, socket.gethostname(), clock.time(), 0, 0)
        self._seen: dict[str, _Sighting] = {}

    async def join(self) -> None:
        """Returns once no gateway of another store is live, or raises `SkillwayError`."""
        # If Consul is down, the gateway starts anyway, and `stay` finds any rival later.
        with contextlib.suppress(ConsulError, TimeoutError):
            while await self._renew():  # noqa: ASYNC110 (it polls Consul)
                await asyncio.sleep(_JOIN_POLL_SECONDS)

    async def stay(self) -> None:
        """Keeps renewing the entry. Raises `SkillwayError` when this gateway must give way."""
        denied = Outage(
            "Until then, a gateway with another store goes unnoticed.",
            "Gateways with another store are noticed again.",
        )
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with contextlib.suppress(ConsulError, TimeoutError):
                try:
                    await self._renew()
                except ConsulDenied as error:
                    denied.report(error)
                else:
                    denied.clear()

    async def leave(self) -> None:
        with contextlib.suppress(ConsulError, TimeoutError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                await self._connection.delete(self._key)

    async def _renew(self) -> bool:
        """Renews our entry, and returns whether a gateway of another store may be live."""
        own = self._own = replace(self._own, renewed_at=self._clock.time())
        with contextlib.suppress(Refusal):
            await self._heartbeats.write(self._id, own.renewed_at)
            own = self._own = replace(own, stored_at=own.renewed_at)
        async with asyncio.timeout(_REQUEST_SECONDS):
            await self._connection.put(self._key, documents.encode("gateway", own))
            await self._read_entries()
        now = self._clock.monotonic()
        live = {key: seen for key, seen in self._seen.items() if now - seen.since < _SILENT_SECONDS}
        foreign = await self._with_another_store({key: live[key].gateway for key in live})
        ours = (live[key].gateway for key in live.keys() - foreign)
        seniority = min(map(_seniority, (own, *ours)))
        rivals = [live[key] for key in foreign]
        for rival in rivals:
            if rival.renewed and _seniority(rival.gateway) < seniority:
                raise SkillwayError(
                    f"A gateway of the mesh {self._connection.mesh.name} is running on "
                    f"{rival.gateway.host} with another store, so a write with an idempotency key "
                    "could run on both. Give every gateway the same --store, which is PostgreSQL "
                    "across machines. To move to a new store, stop the old gateways first."
                )
        return bool(rivals)

    async def _with_another_store(self, gateways: dict[str, _Gateway]) -> set[str]:
        found = {key for key in gateways if gateways[key].store != self._own.store}
        with contextlib.suppress(Refusal):
            here = await self._heartbeats.read() if len(gateways) > 1 else {}
            for key, gateway in gateways.items():
                seen_in_store = here.get(key.removeprefix(self._prefix), gateway.started_at)
                # A database that fails over may lose its very last writes.
                if key != self._key and gateway.stored_at - seen_in_store > _SILENT_SECONDS:
                    found.add(key)
        return found

    async def _read_entries(self) -> None:
        seen = {}
        for entry in await self._connection.entries(self._prefix):
            with contextlib.suppress(documents.Unreadable):
                gateway: _Gateway = documents.decode("gateway", entry.value, _Gateway)
                before = self._seen.get(entry.key)
                if before is None or before.gateway != gateway:
                    before = _Sighting(gateway, self._clock.monotonic(), before is not None)
                if self._clock.monotonic() - before.since > _STALE_SECONDS:
                    await self._connection.delete(entry.key)
                else:
                    seen[entry.key] = before
        self._seen = seen


def _seniority(gateway: _Gateway) -> tuple[float, str]:
    return gateway.started_at, gateway.store
