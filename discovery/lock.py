"""A Consul lock that elects the one gateway which decides rollouts.

The lock only spares the other gateways the work. Safety does not rest on it, since each decision is
written by compare-and-set.
"""

import contextlib
import time

from skillway.contracts import documents
from skillway.discovery.connection import Connection, ConsulDenied, ConsulError

# Consul's minimum TTL. Consul may take twice this long to free the lock.
_SESSION_SECONDS = 10
_SILENT_SECONDS = 5


class Lock:
    """A session-based lock, which a rival breaks if its holder stops renewing it."""

    def __init__(self, connection: Connection, name: str, holder: str) -> None:
        self._connection = connection
        self._api = connection.api
        self._key = connection.mesh.key("locks", name)
        self._holder = holder
        self._session: str | None = None
        self._seen_index, self._seen_at = 0, 0.0

    async def hold(self) -> bool:
        """Tries to take or keep the lock. Call it every second, since a silent holder loses it."""
        ask, session = self._connection.ask, await self._live_session()
        heartbeat = documents.encode("lock", {"holder": self._holder, "at": time.time()})
        if await ask(f"lock {self._key}", self._api.kv.put(self._key, heartbeat, acquire=session)):
            return True
        _, item = await ask(f"read {self._key}", self._api.kv.get(self._key))
        if item and item["ModifyIndex"] != self._seen_index:
            self._seen_index, self._seen_at = item["ModifyIndex"], time.monotonic()
        elif item and item.get("Session") and time.monotonic() - self._seen_at > _SILENT_SECONDS:
            # If the token may not end the session, its TTL frees the lock a little later.
            with contextlib.suppress(ConsulDenied):
                await ask("end a session", self._api.session.destroy(item["Session"]))
        return False

    async def release(self) -> None:
        session, self._session = self._session, None
        if session:
            with contextlib.suppress(ConsulError):
                await self._connection.ask("end a session", self._api.session.destroy(session))

    async def _live_session(self) -> str:
        ask = self._connection.ask
        if self._session:
            with contextlib.suppress(ConsulError):
                await ask("renew a session", self._api.session.renew(self._session))
                return self._session
            await self.release()
        request = self._api.session.create(
            self._key, lock_delay=0, behavior="delete", ttl=_SESSION_SECONDS
        )
        session: str = await ask("create a session", request)
        self._session = session
        return session
