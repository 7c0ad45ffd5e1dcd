"""The query for one mesh's health checks, which leaves out the rest of a shared Consul."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from skillway.discovery.connection import Connection, ConsulDenied

_RIGHTS_FRESH_SECONDS = 10


class HealthChecks:
    """Lists the mesh's checks, and tells an empty mesh from a token that may not read it."""

    def __init__(self, connection: Connection) -> None:
        self._api = connection.api
        self._filter = (
            f'"mesh={connection.mesh.name}" in ServiceTags or CheckID == "_node_maintenance"'
        )
        self._trust_empty_until = 0.0

    async def query(self, index: int, wait: str) -> tuple[str, Sequence[Mapping[str, Any]]]:
        answered, checks = await self._api.health.state(
            "any", index=index, wait=wait, filter_expr=self._filter
        )
        if checks:
            self._trust_empty_until = 0
        elif time.monotonic() > self._trust_empty_until:
            # A token without the rights also gets an empty list, but it sees no nodes either.
            _, nodes = await self._api.catalog.nodes()
            if not nodes:
                raise ConsulDenied(
                    "Consul lists no node. The token needs node:read and service:read."
                )
            self._trust_empty_until = time.monotonic() + _RIGHTS_FRESH_SECONDS
        return answered, checks or ()
