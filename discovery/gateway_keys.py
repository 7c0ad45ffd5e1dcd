"""The gateways' public keys, which skills read to tell a gateway from anyone else."""

import contextlib

from skillway.contracts import documents
from skillway.discovery.connection import Connection
from skillway.transport.tokens import key_id


async def publish_key(connection: Connection, public_key: bytes) -> None:
    key = connection.mesh.key("keys", key_id(public_key))
    document = documents.encode("public_key", public_key)
    entry = await connection.get(key)
    if entry is None or entry.value != document:
        await connection.put(key, document)


async def fetch_keys(connection: Connection) -> dict[str, bytes]:
    """Each public key, by its id."""
    keys = []
    for entry in await connection.entries(connection.mesh.prefix("keys")):
        with contextlib.suppress(documents.Unreadable):
            keys.append(documents.decode("public_key", entry.value, bytes))
    return {key_id(key): key for key in keys}
