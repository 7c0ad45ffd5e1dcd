"""The scores that judges and callers have given to calls during rollouts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, func, literal, select

from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import scores

_KEPT_SECONDS = 120 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Score:
    rollout: str
    call: str
    skill: str
    step: int
    canary: bool
    unit: str
    score: float


class ScoreSum(NamedTuple):
    """Of one side in one step. A unit counts in its first step, with the mean of its scores."""

    # Empty for the sum over all skills.
    skill: str
    step: int
    canary: bool
    units: int
    # The sum of 1 - score.
    bad: float


@cache
def _sums(*, by_skill: bool) -> Executable:
    columns = scores.c
    units = (
        select(
            (columns.skill if by_skill else literal("")).label("skill"),
            func.min(columns.step).label("step"),
            columns.canary,
            (1 - func.avg(columns.score)).label("bad"),
        )
        .where(columns.rollout == bindparam("id"))
        .group_by(columns.canary, columns.unit, *([columns.skill] if by_skill else []))
        .subquery()
    )
    groups = units.c.skill, units.c.step, units.c.canary
    return select(*groups, func.count(), func.sum(units.c.bad)).group_by(*groups)


class Scores:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, given: Sequence[Score], *, replacing: bool) -> None:
        """A call has one score, however often it is scored."""
        database = self._database
        insert = (
            database.upsert(scores)
            if replacing
            else database.insert(scores).on_conflict_do_nothing()
        )
        rows = [
            asdict(score) | {"at": database.now()} for score in sorted(given, key=lambda s: s.call)
        ]
        if rows:
            await database.write(lambda sql: sql.execute(insert, rows).close())

    async def sums(self, rollout: str, *, by_skill: bool) -> list[ScoreSum]:
        queries = [_sums(by_skill=False), *([_sums(by_skill=True)] if by_skill else [])]
        return await self._database.scan(
            lambda sql: [
                ScoreSum(*row) for query in queries for row in sql.execute(query, {"id": rollout})
            ]
        )

    async def of_calls(self, rollout: str, calls: Sequence[str]) -> dict[str, float]:
        """By call id, for those of the calls that have a score."""
        query = select(scores.c.call, scores.c.score).where(
            scores.c.rollout == rollout, scores.c.call.in_(calls)
        )
        return await self._database.scan(lambda sql: dict(sql.execute(query).tuples().all()))

    async def prune(self) -> None:
        await self._database.prune(scores, scores.c.at < self._database.now() - _KEPT_SECONDS)
