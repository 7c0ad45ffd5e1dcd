"""How each skill's latest calls ended, on all gateways."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select

from skillway.contracts.errors import Code
from skillway.gateway.store.audit_rows import STARTED, Kind
from skillway.gateway.store.database import Database
from skillway.gateway.store.tables import audit

# These say nothing about the skill. Counting them would let any caller make it look sick.
_UNTELLING = (
    STARTED,
    Code.UNAUTHENTICATED,
    Code.FORBIDDEN,
    Code.RATE_LIMITED,
    Code.APPROVAL_REQUIRED,
    Code.CANCELLED,
)


class CallEnd(NamedTuple):
    at: float
    version: str | None
    outcome: str


@dataclass(frozen=True, slots=True)
class LatestCalls:
    _database: Database

    async def of(self, skills: Sequence[str], since: float, most: int) -> dict[str, list[CallEnd]]:
        """By skill, the newest first."""
        statement = select(audit.c.at, audit.c.version, audit.c.outcome).where(
            audit.c.at >= since, audit.c.kind == Kind.CALL, audit.c.outcome.not_in(_UNTELLING)
        )
        statement = statement.order_by(audit.c.at.desc()).limit(most)
        return await self._database.scan(
            lambda sql: {
                skill: list(map(CallEnd._make, sql.execute(statement.filter_by(skill=skill))))
                for skill in skills
            }
        )
