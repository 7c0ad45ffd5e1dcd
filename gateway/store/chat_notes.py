"""What chat must remember between requests, and a client's messages do not hold."""

from collections.abc import Collection, Mapping

from sqlalchemy import select

from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import chat_notes


class ChatNotes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, keys: Collection[str]) -> dict[str, bytes]:
        query = select(chat_notes).where(
            chat_notes.c.key.in_(sorted(keys)), chat_notes.c.expires_at > self._database.now()
        )
        rows = await self._database.read(lambda sql: sql.execute(query).all()) if keys else ()
        return {row.key: row.document for row in rows}

    async def put(self, documents: Mapping[str, bytes], seconds: float) -> None:
        upsert = self._database.upsert(chat_notes)
        rows = [
            {"key": key, "expires_at": self._database.now() + seconds, "document": document}
            for key, document in sorted(documents.items())
        ]
        await self._database.write(lambda sql: sql.execute(upsert, rows).close())

    async def prune(self) -> None:
        await self._database.prune(chat_notes, chat_notes.c.expires_at <= self._database.now())
