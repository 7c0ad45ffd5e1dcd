"""Finds rollouts by id or by skill, including those that have ended."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import members_of
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.operations import Order
from skillway.gateway.rollout import report
from skillway.gateway.rollout.commands import Commands, Verb
from skillway.gateway.rollout.documents import RolloutDocument, RolloutEvent
from skillway.gateway.rollout.recorder import Recorder
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.rollout_records import RolloutRecords

_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True, slots=True)
class History:
    """Combines the routes, which hold rollouts under way, with the records in the store."""

    _commands: Commands
    _recorder: Recorder
    _records: RolloutRecords
    _catalogue: Catalogue

    async def latest(
        self, by: Identity, skill: str | None, most: int, before: str | None = None
    ) -> list[RolloutDocument]:
        """The newest first, each as of its last change. `before` is the previous page's last id."""
        await self._recorder.save()
        found = await self._records.latest(
            lambda status: _is_admin(by, status) and skill in (None, *status["skills"]),
            most,
            before,
        )
        return cast(list[RolloutDocument], found)

    def active(self, by: Identity, skill: str | None, now: float) -> list[RolloutDocument]:
        """The rollouts under way, the newest first. This works while the store is down."""
        routes = self._catalogue.routes
        one_each = {route.rollout_id: route for route in routes.values() if route.canary}
        rollouts = (members_of(route, routes) for route in one_each.values())
        statuses = [report.status(members, members[0], None, now) for members in rollouts]
        wanted = (s for s in statuses if _is_admin(by, s) and skill in (None, *s["skills"]))
        return sorted(wanted, key=lambda status: status["started_at"], reverse=True)

    async def status_of(self, skill: str) -> RolloutDocument:
        """The skill's latest rollout. The record fills in for members that have since left it."""
        status = await self._commands.status(skill)
        rollout = self._catalogue.routes[skill].rollout
        if (
            rollout
            and len(status["skills"]) < rollout.size
            and (kept := await self._stored(status["id"]))
        ):
            return report.with_all_skills(status, kept)
        return status

    async def find(self, by: Identity, rollout_id: str) -> RolloutDocument:
        """While the store is down, a rollout under way is still found, without its history."""
        skills = self._skills_under_way(rollout_id)
        if any(skill in by.grants.admin for skill in skills):
            status, history = await self._commands.status(skills[0]), None
            with contextlib.suppress(StoreDown):
                await self._recorder.save()
                history = await self._events(rollout_id)
            return status | {"history": history}
        await self._recorder.save()
        kept = await self._stored(rollout_id) if _ID.fullmatch(rollout_id) else None
        if kept is None or not _is_admin(by, kept):
            raise _not_found()
        return kept | {"history": await self._events(rollout_id)}

    async def obey(self, order: Order, rollout_id: str, verb: Verb) -> str:
        """Returns the rollout's first skill. It needs no store, so that an abort always works."""
        skills = self._skills_under_way(rollout_id)
        if not any(skill in order.by.grants.admin for skill in skills):
            status = await self.find(order.by, rollout_id)
            if status["state"] not in (RolloutState.RUNNING, RolloutState.PAUSED):
                ended = status["state"].replace("_", " ")
                raise conflict(
                    f"The rollout of {status['canary']} is over: it was {ended}. "
                    "Nothing was changed."
                )
            # Another gateway has just started it, and its routes have not arrived here yet.
            skills = status["skills"]
        await self._commands.obey(order, skills[0], verb, rollout_id)
        return skills[0]

    def _skills_under_way(self, rollout_id: str) -> list[str]:
        """By name. Empty once the rollout has ended."""
        routes = self._catalogue.routes
        return sorted(s for s, r in routes.items() if r.canary and r.rollout_id == rollout_id)

    async def _stored(self, rollout_id: str) -> RolloutDocument | None:
        return cast(RolloutDocument | None, await self._records.status(rollout_id))

    async def _events(self, rollout_id: str) -> list[RolloutEvent]:
        return cast(list[RolloutEvent], await self._records.events(rollout_id))


def _is_admin(by: Identity, status: Mapping[str, Any]) -> bool:
    return any(skill in by.grants.admin for skill in status["skills"])


def _not_found() -> Refusal:
    return Refusal(
        Code.NOT_FOUND, Stage.ROUTE, "None of your skills has had a rollout with this id."
    )
