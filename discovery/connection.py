"""The connection to one Consul agent, whose errors are translated here once."""

import asyncio
import base64
import json
import os
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import aiohttp
import consul.aio
from consul.callback import CB
from consul.exceptions import ACLPermissionDenied, ClientError, ConsulException

from skillway.contracts.errors import SkillwayError
from skillway.discovery.mesh import Mesh
from skillway.transport.network import Address

REQUEST_SECONDS = 10


class ConsulError(SkillwayError):
    """Consul could not be reached, or could not do what was asked."""


class ConsulDenied(ConsulError):
    """The token lacks a right, so trying again will not help."""


@dataclass(frozen=True, slots=True)
class ConsulSettings:
    address: Address
    token: str | None = field(default=None, repr=False)
    https: bool = False
    # False skips the check of Consul's certificate; a path names its authority.
    verify: bool | str = True
    client_certificate: tuple[str, str] | None = None

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        setting = environment.get
        scheme, _, place = (setting("CONSUL_HTTP_ADDR") or "127.0.0.1:8500").rpartition("://")
        try:
            address = Address.parse(place.rstrip("/"))
            token_file = setting("CONSUL_HTTP_TOKEN_FILE")
            token = token_file and Path(token_file).read_text(encoding="utf-8-sig").strip()
        except (SkillwayError, OSError) as error:
            raise SkillwayError(f"CONSUL_HTTP_ADDR or its token file is wrong: {error}") from None
        checked = setting("CONSUL_HTTP_SSL_VERIFY", "").lower() not in ("false", "0")
        certificate, key = setting("CONSUL_CLIENT_CERT"), setting("CONSUL_CLIENT_KEY")
        return cls(
            address,
            setting("CONSUL_HTTP_TOKEN") or token or None,
            scheme == "https" or setting("CONSUL_HTTP_SSL", "").lower() in ("true", "1"),
            checked and (setting("CONSUL_CACERT") or True),
            (certificate, key) if certificate and key else None,
        )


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
    def __init__(self, settings: ConsulSettings, mesh: Mesh) -> None:
        self.mesh = mesh
        self._address = settings.address
        try:
            self.api: Any = consul.aio.Consul(
                host=str(settings.address).rpartition(":")[0],
                port=settings.address.port,
                scheme="https" if settings.https else "http",
                verify=settings.verify,
                cert=settings.client_certificate,
            )
        except OSError as error:
            raise SkillwayError(f"Cannot read Consul's TLS files: {error}.") from None
        # py-consul lets the environment override the token that it is given.
        self.api.token = settings.token

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.api.close()

    async def ask(self, what: str, request: Awaitable[Any], wait: float = 0) -> Any:
        """Await a py-consul request. `what` completes the words "Consul could not ..."."""
        try:
            async with asyncio.timeout(REQUEST_SECONDS + wait):
                return await request
        except (aiohttp.ClientError, OSError) as error:
            raise ConsulError(
                f"Cannot reach Consul at {self._address} ({str(error) or 'no answer'}). "
                "Start it, or set CONSUL_HTTP_ADDR."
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
        _, items = await self.ask(f"read {prefix}", self.api.kv.get(prefix, recurse=True))
        return [Entry.of(item) for item in items or ()]

    async def put(self, key: str, value: bytes, index: int | None = None) -> bool:
        """With an index, write only if the key is still at it; 0 means that it must not exist."""
        return bool(await self.ask(f"write {key}", self.api.kv.put(key, value, cas=index)))

    async def delete(self, key: str, *, below: bool = False) -> None:
        await self.ask(f"delete {key}", self.api.kv.delete(key, recurse=below))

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
        # py-consul's own `txn.put` sends no token.
        request = self.api.http.put(
            CB.boolean(), "/v1/txn", data=json.dumps(operations), headers=self.api.prepare_headers()
        )
        try:
            return bool(await self.ask(f"write {writes[0][0]}", request))
        except ConsulError as error:
            if isinstance(error.__cause__, ClientError) and "index is stale" in str(error):
                return False
            raise
