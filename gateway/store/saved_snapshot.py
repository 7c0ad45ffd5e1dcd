"""The last snapshot, from which a gateway starts when Consul is down or has lost its data."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, bindparam, delete, select

from skillway.contracts import documents
from skillway.contracts.contract import Contract
from skillway.contracts.route import Route
from skillway.discovery.instances import Instance
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import saved_contracts, saved_routes, saved_skills

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SavedSkill:
    name: str
    instances: tuple[Instance, ...]
    # For each version whose last instance drained, when it did.
    drained: Mapping[str, float]
    # For each version, when it last gained an instance.
    gained_at: Mapping[str, float] = field(default_factory=dict)
    # For each build that has no instance or weight, since when.
    idle_since: Mapping[str, float] = field(default_factory=dict)


_FORGET = delete(saved_contracts).where(
    saved_contracts.c.skill == bindparam("name"), saved_contracts.c.version == bindparam("build")
)


@cache
def _unless_behind(insert: Any) -> Any:
    """A replica that is behind must not undo what another has saved."""
    newer = saved_routes.c.revision <= insert.excluded.revision
    return insert.on_conflict_do_update(
        index_elements=["skill"], set_=dict(insert.excluded), where=newer
    )


class SavedSnapshot:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self) -> tuple[list[Route], list[Contract], list[SavedSkill]]:
        def load(sql: Connection) -> tuple[list[Route], list[Contract], list[SavedSkill]]:
            routes, contracts, skills = (
                sql.scalars(select(table.c.document)).all()
                for table in (saved_routes, saved_contracts, saved_skills)
            )
            return (
                list(_readable(routes, documents.decode_route)),
                list(_readable(contracts, documents.decode_contract)),
                list(_readable(skills, lambda text: documents.decode("skill", text, SavedSkill))),
            )

        return await self._database.read(load, timeout=60)

    async def save(
        self,
        routes: Sequence[Route],
        contracts: Sequence[Contract],
        skills: Sequence[SavedSkill],
        forgotten: Sequence[Contract] = (),
    ) -> None:
        """Each in the order of the skills' names, so that two replicas cannot deadlock."""

        def save(sql: Connection) -> None:
            route_rows = [
                {"skill": r.skill, "revision": r.revision, "document": documents.encode_route(r)}
                for r in routes
            ]
            contract_rows = [
                {"skill": c.name, "version": c.version, "document": documents.encode_contract(c)}
                for c in sorted(contracts, key=str)
            ]
            forgotten_rows = [
                {"name": c.name, "build": c.version} for c in sorted(forgotten, key=str)
            ]
            skill_rows = [
                {"skill": s.name, "document": documents.encode("skill", s)} for s in skills
            ]
            for statement, rows in (
                (_unless_behind(self._database.insert(saved_routes)), route_rows),
                (self._database.upsert(saved_contracts), contract_rows),
                (_FORGET, forgotten_rows),
                (self._database.upsert(saved_skills), skill_rows),
            ):
                if rows:
                    sql.execute(statement, rows)

        await self._database.write(save)


def _readable(texts: Iterable[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
    for text in texts:
        try:
            yield decode(text)
        except documents.Unreadable as problem:
            log.error("Part of the saved snapshot is left out: %s.", problem)
