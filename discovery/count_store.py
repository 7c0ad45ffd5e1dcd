"""The counts that each gateway publishes of a skill. They outlive the gateway that wrote them."""

from skillway.discovery.connection import Connection


class CountStore:
    """Publishes this gateway's counts of one kind, and reads those of the other gateways."""

    def __init__(self, connection: Connection, kind: str, gateway: str) -> None:
        self._connection = connection
        self._mesh = connection.mesh
        self._kind = kind
        self._gateway = gateway

    async def publish(self, skill: str, document: bytes) -> None:
        await self._connection.put(self._key(skill), document)

    async def of_others(self, skill: str) -> list[bytes]:
        entries = await self._connection.entries(self._mesh.prefix(self._kind, skill))
        return [entry.value for entry in entries if entry.key != self._key(skill)]

    async def clear(self, skill: str) -> None:
        await self._connection.delete(self._mesh.prefix(self._kind, skill), below=True)

    def _key(self, skill: str) -> str:
        return self._mesh.key(self._kind, skill, self._gateway)
