"""The record of each rollout, with every change that it has gone through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sqlalchemy import Connection, literal, select, tuple_

from skillway.contracts import documents
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import rollout_events, rollouts

# gateway/rollout/documents.py has the forms. They are not checked here, so that a record of
# another release is served as it was written.
Document = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class RolloutChange:
    """One change of a rollout. `sequence` rises by one with each."""

    id: str
    sequence: int
    started_at: float
    at: float
    # The rollout's status after the change, and the change itself.
    status: Document
    event: Document


class RolloutRecords:
    """Stores the latest status of each rollout, and all of its events."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, change: RolloutChange) -> None:
        """Every gateway adds each change that it sees, in any order."""
        insert = self._database.insert(rollouts).values(
            id=change.id,
            sequence=change.sequence,
            started_at=change.started_at,
            changed_at=change.at,
            document=documents.encode("rollout", change.status),
        )
        newer = rollouts.c.sequence < insert.excluded.sequence
        status = insert.on_conflict_do_update(
            index_elements=["id"], set_=dict(insert.excluded), where=newer
        )
        event = self._database.insert(rollout_events).values(
            rollout=change.id,
            sequence=change.sequence,
            at=change.at,
            document=documents.encode("rollout_event", change.event),
        )

        def add(sql: Connection) -> None:
            sql.execute(status)
            sql.execute(event.on_conflict_do_nothing())

        await self._database.write(add)

    async def status(self, rollout_id: str) -> Document | None:
        query = select(rollouts.c.document).where(rollouts.c.id == rollout_id)
        document = await self._database.read(lambda sql: sql.scalar(query))
        return _decode("rollout", document) if document else None

    async def events(self, rollout_id: str) -> list[Document]:
        columns = rollout_events.c
        query = (
            select(columns.document).where(columns.rollout == rollout_id).order_by(columns.sequence)
        )
        found = await self._database.read(lambda sql: sql.scalars(query).all())
        return [_decode("rollout_event", document) for document in found]

    async def latest(
        self, wanted: Callable[[Document], bool], most: int, before: str | None = None
    ) -> list[Document]:
        """The newest first, starting after the rollout with the id `before`."""
        place = rollouts.c.started_at, rollouts.c.id
        query = select(rollouts.c.document).order_by(*(column.desc() for column in place))
        if before:
            started_at = select(rollouts.c.started_at).where(rollouts.c.id == before)
            last = tuple_(started_at.correlate(None).scalar_subquery(), literal(before))
            query = query.where(tuple_(*place) < last)

        def find(sql: Connection) -> list[Document]:
            with sql.scalars(query, execution_options={"yield_per": 50}) as rows:
                return list(islice(filter(wanted, (_decode("rollout", row) for row in rows)), most))

        return await self._database.scan(find)


def _decode(kind: str, document: bytes) -> Document:
    decoded: Document = documents.decode(kind, document, Document)
    return decoded
