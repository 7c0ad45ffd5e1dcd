"""Sees that all live gateways of a mesh use one store.

Idempotency keys and approvals hold only among gateways that share a store. So each gateway keeps an
entry in Consul that names its store, and renews it. Where two stores are live, the gateways of the
one that has been in use for longer stay, and the others refuse to start, or stop.
"""

import asyncio
import contextlib
import socket
from dataclasses import dataclass, replace

from skillway.clock import Clock
from skillway.contracts import documents
from skillway.contracts.errors import SkillwayError
from skillway.discovery.connection import Connection, ConsulDenied, ConsulError
from skillway.tasks import Outage

_RENEW_SECONDS = 2
_LOOK_SECONDS = 0.25
# An entry that has not been renewed for this long is that of a gateway that has died.
_SILENT_SECONDS = 3 * _RENEW_SECONDS
# One that is this old by its own clock is deleted, however far that clock may be off.
_STALE_SECONDS = 60
_REQUEST_SECONDS = 3


@dataclass(frozen=True, slots=True)
class _Gateway:
    # The id of the store's signing key.
    store: str
    host: str
    started_at: float
    renewed_at: float


@dataclass(frozen=True, slots=True)
class _Sighting:
    gateway: _Gateway
    # By this gateway's monotonic clock.
    since: float
    # It has been seen to change, so it is not merely left over.
    renewed: bool


class Presence:
    def __init__(self, connection: Connection, gateway: str, store: str, clock: Clock) -> None:
        self._connection = connection
        self._prefix = connection.mesh.prefix("gateways")
        self._key = self._prefix + gateway
        self._clock = clock
        self._own = _Gateway(store, socket.gethostname(), clock.time(), 0)
        self._seen: dict[str, _Sighting] = {}

    async def join(self) -> None:
        """Returns once no gateway of another store is live, or raises `SkillwayError`."""
        # Without Consul a gateway starts from its store, and `stay` finds out later.
        with contextlib.suppress(ConsulError, TimeoutError):
            while await self._renew():  # noqa: ASYNC110 (it polls Consul)
                await asyncio.sleep(_LOOK_SECONDS)

    async def stay(self) -> None:
        """Ends only by raising `SkillwayError`, when this gateway must give way."""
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
        """Whether a gateway of another store may be live."""
        own = replace(self._own, renewed_at=self._clock.time())
        async with asyncio.timeout(_REQUEST_SECONDS):
            await self._connection.put(self._key, documents.encode("gateway", own))
            await self._look()
        now = self._clock.monotonic()
        live = [seen for seen in self._seen.values() if now - seen.since < _SILENT_SECONDS]
        ours = (seen.gateway for seen in live if seen.gateway.store == own.store)
        seniority = min(map(_seniority, (own, *ours)))
        rivals = [seen for seen in live if seen.gateway.store != own.store]
        for rival in rivals:
            if rival.renewed and _seniority(rival.gateway) < seniority:
                raise SkillwayError(
                    f"A gateway of the mesh {self._connection.mesh.name} is running on "
                    f"{rival.gateway.host} with another store, so a write with an idempotency key "
                    "could run on both. Give every gateway the same --store, which is PostgreSQL "
                    "across machines. To move to a new store, stop the old gateways first."
                )
        return bool(rivals)

    async def _look(self) -> None:
        seen = {}
        for entry in await self._connection.entries(self._prefix):
            with contextlib.suppress(documents.Unreadable):
                gateway: _Gateway = documents.decode("gateway", entry.value, _Gateway)
                before = self._seen.get(entry.key)
                if before is None or before.gateway != gateway:
                    before = _Sighting(gateway, self._clock.monotonic(), before is not None)
                if self._clock.time() - gateway.renewed_at > _STALE_SECONDS:
                    await self._connection.delete(entry.key)
                else:
                    seen[entry.key] = before
        self._seen = seen


def _seniority(gateway: _Gateway) -> tuple[float, str]:
    return gateway.started_at, gateway.store
