"""Rollouts by id, those that have ended too."""

import contextlib
import re
from dataclasses import dataclass

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import members_of
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.operations import Order
from skillway.gateway.rollout import report
from skillway.gateway.rollout.commands import Commands, Verb
from skillway.gateway.rollout.recorder import Recorder
from skillway.gateway.rollout.report import Document
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.rollout_records import RolloutRecords

_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True, slots=True)
class History:
    _commands: Commands
    _recorder: Recorder
    _records: RolloutRecords
    _catalogue: Catalogue

    async def latest(
        self, by: Identity, skill: str | None, most: int, before: str | None = None
    ) -> list[Document]:
        """As of each one's last change, the newest first. `before` is the id of an earlier page's
        last one.
        """
        await self._recorder.save()
        return await self._records.latest(
            lambda status: _is_admin(by, status) and skill in (None, *status["skills"]),
            most,
            before,
        )

    def active(self, by: Identity, skill: str | None, now: float) -> list[Document]:
        """Those under way, the newest first. They come from the routes, so they need no store."""
        routes = self._catalogue.routes
        one_each = {route.rollout_id: route for route in routes.values() if route.canary}
        rollouts = (members_of(route, routes) for route in one_each.values())
        statuses = [report.status(members, members[0], None, now) for members in rollouts]
        wanted = (s for s in statuses if _is_admin(by, s) and skill in (None, *s["skills"]))
        return sorted(wanted, key=lambda status: status["started_at"], reverse=True)

    async def status_of(self, skill: str) -> Document:
        """Of the skill's latest rollout, whose other skills may have had later ones."""
        status = await self._commands.status(skill)
        rollout = self._catalogue.routes[skill].rollout
        if (
            rollout
            and len(status["skills"]) < rollout.size
            and (kept := await self._records.status(status["id"]))
        ):
            return status | {
                name: kept[name] for name in ("skills", "uncalled", "evidence", "shadow", "replay")
            }
        return status

    async def find(self, by: Identity, rollout_id: str) -> Document:
        """While the store is down, one that is under way is still found, without its history."""
        routes = self._catalogue.routes
        skills = [s for s, r in routes.items() if r.canary and r.rollout_id == rollout_id]
        if any(skill in by.grants.admin for skill in skills):
            status, history = await self._commands.status(min(skills)), None
            with contextlib.suppress(StoreDown):
                await self._recorder.save()
                history = await self._records.events(rollout_id)
            return status | {"history": history}
        await self._recorder.save()
        kept = await self._records.status(rollout_id) if _ID.fullmatch(rollout_id) else None
        if kept is None or not _is_admin(by, kept):
            raise _not_found()
        return kept | {"history": await self._records.events(rollout_id)}

    async def obey(self, order: Order, rollout_id: str, verb: Verb) -> str:
        """Gives the name of its first skill. It works without the store, so that an abort always
        does.
        """
        routes = self._catalogue.routes
        skills = sorted(
            s for s, route in routes.items() if route.canary and route.rollout_id == rollout_id
        )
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


def _is_admin(by: Identity, status: Document) -> bool:
    return any(skill in by.grants.admin for skill in status["skills"])


def _not_found() -> Refusal:
    return Refusal(
        Code.NOT_FOUND, Stage.ROUTE, "None of your skills has had a rollout with this id."
    )
