"""Lets only gateways call a skill."""

import asyncio
import time

from cachetools import LRUCache

from skillway.discovery.connection import Connection, ConsulError
from skillway.discovery.gateway_keys import fetch_keys
from skillway.tasks import Outage
from skillway.transport import tokens

REFRESH_SECONDS = 2
_LEAST_SECONDS_BETWEEN_READS = 0.1
# A key that Consul no longer lists is trusted this long, since Consul may have lost its data.
_GRACE_SECONDS = 60


class TokenVerifier:
    """Checks gateways' tokens against the public keys in Consul."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._keys: dict[str, bytes] = {}
        self._missing_since: dict[str, float] = {}
        self._checked: LRUCache[tuple[str, str], float] = LRUCache(16_384)
        self._reading = asyncio.Lock()
        self._read_at = 0.0
        self._outage = Outage(
            "Calls of a new gateway are refused.", "Gateways' keys are read again."
        )

    async def admits(self, token: str, skill: str) -> bool:
        if self._checked.get((token, skill), 0) > time.time():
            return True
        key_id = tokens.signer_of(token)
        if key_id is None:
            return False
        if key_id not in self._keys:
            await self.refresh()
        key = self._keys.get(key_id)
        until = tokens.valid_until(token, key, self._connection.mesh.name, skill) if key else 0
        if until:
            self._checked[token, skill] = until
        return bool(until)

    async def refresh(self) -> None:
        """Reads the keys again. Concurrent callers share a read that began after they asked."""
        asked_at = time.monotonic()
        async with self._reading:
            if self._read_at > asked_at:
                return
            await asyncio.sleep(self._read_at + _LEAST_SECONDS_BETWEEN_READS - time.monotonic())
            self._read_at = time.monotonic()
            try:
                self._take(await fetch_keys(self._connection))
            except ConsulError as error:
                self._outage.report(error)
            else:
                self._outage.clear()

    def _take(self, listed: dict[str, bytes]) -> None:
        now = time.monotonic()
        missing = self._keys.keys() - listed.keys() if listed else set()
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        self._keys |= listed
        for name, since in self._missing_since.items():
            if now - since > _GRACE_SECONDS:
                del self._keys[name]
                self._checked.clear()
