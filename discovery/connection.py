"""The connection to Consul, and the one place where its errors are translated.

By default an agent accepts 200 connections from one address, which all processes of a host share. A
gateway opens up to 8. A skill process makes its requests one at a time, so it keeps 2: one for
keys, and one for its registration. It opens a third if it must register again while it reads keys.
"""

import asyncio
import base64
import errno
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
from consul.exceptions import ACLPermissionDenied, ClientError, ConsulException

from skillway.contracts.errors import SkillwayError
from skillway.discovery.consul_client import ConsulClient
from skillway.discovery.consul_settings import (
    ConsulSettings as ConsulSettings,
)
from skillway.discovery.mesh import Mesh

REQUEST_SECONDS = 10
OPERATIONS_PER_TRANSACTION = 64
# A gateway's three watches each hold one connection permanently.
_CONNECTIONS = 8


class ConsulError(SkillwayError):
    """Consul could not be reached, or could not do what was asked."""


class ConsulDenied(ConsulError):
    """The token lacks a right, so trying again will not help."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A key's value. `index` is what a compare-and-set must name."""

    key: str
    value: bytes
    index: int

    @classmethod
    def of(cls, item: Mapping[str, Any]) -> Self:
        return cls(item["Key"], item["Value"] or b"", item["ModifyIndex"])


class Connection:
    """One process's connection to Consul, for one mesh."""

    def __init__(self, settings: ConsulSettings, mesh: Mesh) -> None:
        self.mesh = mesh
        self.settings = settings
        self.api: Any = ConsulClient(settings, _CONNECTIONS)
        # For requests about one agent's local state. A single connection stays with one agent, even
        # if the address is balanced over several.
        self.agent_api: Any = ConsulClient(settings, 1)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.api.close()
        await self.agent_api.close()

    async def ask(self, what: str, request: Awaitable[Any], wait: float = 0) -> Any:
        """Await a py-consul request. `what` completes the words "Consul could not ..."."""
        try:
            async with asyncio.timeout(REQUEST_SECONDS + wait):
                return await request
        except (aiohttp.ClientError, OSError) as error:
            raise ConsulError(
                f"Cannot reach Consul at {self.settings.location} ({str(error) or 'no answer'}). "
                + _advice(error)
            ) from None
        except ConsulException as error:
            if isinstance(error, ACLPermissionDenied) or "Permission denied" in str(error):
                raise ConsulDenied(
                    f"Consul does not let this token {what}. Set CONSUL_HTTP_TOKEN to a token "
                    "whose policy allows it."
                ) from None
            raise ConsulError(f"Consul could not {what}: {str(error)[:300]}") from error

    async def get(self, key: str) -> Entry | None:
        _, item = await self.ask(f"read {key}", self.api.kv.get(key))
        return Entry.of(item) if item else None

    async def entries(self, prefix: str) -> list[Entry]:
        _, items = await self.ask(f"list {prefix}", self.api.kv.get(prefix, recurse=True))
        return [Entry.of(item) for item in items or ()]

    async def keys(self, prefix: str) -> list[str]:
        """The keys under the prefix, sorted. Their values are not read."""
        _, keys = await self.ask(f"list {prefix}", self.api.kv.get(prefix, keys=True))
        return sorted(keys or ())

    async def put(self, key: str, value: bytes, index: int | None = None) -> bool:
        """With an index, write only if the key is still at it; 0 means that it must not exist."""
        return bool(await self.ask(f"write {key}", self.api.kv.put(key, value, cas=index)))

    async def delete(self, key: str, *, below: bool = False) -> None:
        await self.ask(f"delete {key}", self.api.kv.delete(key, recurse=below))

    async def delete_each(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), OPERATIONS_PER_TRANSACTION):
            batch = keys[start : start + OPERATIONS_PER_TRANSACTION]
            operations = [{"KV": {"Verb": "delete", "Key": key}} for key in batch]
            await self.ask(f"delete {batch[0]}", self.api.txn.put(operations))

    async def put_together(self, writes: Sequence[tuple[str, bytes, int | None]]) -> bool:
        """Like `put`, for several keys: all are written, or none."""
        operations = [
            {
                "KV": {
                    "Verb": "set" if index is None else "cas",
                    "Key": key,
                    "Value": base64.b64encode(value).decode(),
                    "Index": index or 0,
                }
            }
            for key, value, index in writes
        ]
        try:
            return bool(await self.ask(f"write {writes[0][0]}", self.api.txn.put(operations)))
        except ConsulError as error:
            if isinstance(error.__cause__, ClientError) and "index is stale" in str(error):
                return False
            raise


def _advice(error: Exception) -> str:
    reset = isinstance(error, OSError) and error.errno == errno.ECONNRESET
    if reset or isinstance(error, aiohttp.ServerDisconnectedError):
        return (
            "It closed the connection. If it is running, this host may have more connections to it "
            "than its limits.http_max_conns_per_client allows."
        )
    return "Start it, or set CONSUL_HTTP_ADDR."
