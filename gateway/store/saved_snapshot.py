"""The last snapshot, from which a gateway starts when Consul is down or has lost its data."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, select

from skillway.contracts import documents
from skillway.contracts.route import Route
from skillway.discovery.instances import Instance
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import saved_routes, saved_skills

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SavedSkill:
    name: str
    contracts: tuple[Mapping[str, Any], ...]
    instances: tuple[Instance, ...]
    # For each version whose last instance drained, when it did.
    drained: Mapping[str, float]


class SavedSnapshot:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self) -> tuple[list[Route], list[SavedSkill]]:
        def load(sql: Connection) -> tuple[list[Route], list[SavedSkill]]:
            routes = sql.scalars(select(saved_routes.c.document)).all()
            skills = sql.scalars(select(saved_skills.c.document)).all()
            return (
                list(_readable(routes, documents.decode_route)),
                list(_readable(skills, lambda text: documents.decode("skill", text, SavedSkill))),
            )

        return await self._database.read(load, timeout=60)

    async def save(self, routes: Sequence[Route], skills: Sequence[SavedSkill]) -> None:
        route_insert = self._database.insert(saved_routes)
        # A replica that is behind must not undo what another has saved.
        save_route = route_insert.on_conflict_do_update(
            index_elements=["skill"],
            set_=dict(route_insert.excluded),
            where=saved_routes.c.revision <= route_insert.excluded.revision,
        )
        skill_insert = self._database.insert(saved_skills)
        save_skill = skill_insert.on_conflict_do_update(
            index_elements=["skill"], set_=dict(skill_insert.excluded)
        )

        def save(sql: Connection) -> None:
            route_rows = [
                {"skill": r.skill, "revision": r.revision, "document": documents.encode_route(r)}
                for r in routes
            ]
            skill_rows = [
                {"skill": s.name, "document": documents.encode("skill", s)} for s in skills
            ]
            for statement, rows in ((save_route, route_rows), (save_skill, skill_rows)):
                if rows:
                    # In one order everywhere, so that two replicas cannot deadlock.
                    sql.execute(statement, sorted(rows, key=lambda row: str(row["skill"])))

        await self._database.write(save)


def _readable(texts: Iterable[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
    for text in texts:
        try:
            yield decode(text)
        except documents.Unreadable as problem:
            log.error("Part of the saved snapshot is left out: %s.", problem)
