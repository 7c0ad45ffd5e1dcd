"""Rollouts by id, those that have ended too."""

import re
from dataclasses import dataclass

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import RolloutState
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.operations import Order
from skillway.gateway.rollout.commands import Commands, Verb
from skillway.gateway.rollout.recorder import Recorder
from skillway.gateway.rollout.report import Document
from skillway.gateway.store.rollout_records import RolloutRecords

_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True, slots=True)
class History:
    _commands: Commands
    _recorder: Recorder
    _records: RolloutRecords
    _catalogue: Catalogue

    async def latest(self, by: Identity, skill: str | None, most: int) -> list[Document]:
        """As of each one's last change, the newest first."""
        await self._recorder.save()
        return await self._records.latest(
            lambda status: _is_admin(by, status) and skill in (None, *status["skills"]), most
        )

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
        await self._recorder.save()
        status = await self._records.status(rollout_id) if _ID.fullmatch(rollout_id) else None
        if status is None or not _is_admin(by, status):
            raise _not_found()
        route = self._catalogue.routes.get(status["skill"])
        if route and route.canary and route.rollout_id == rollout_id:
            status = await self._commands.status(route.skill)
        return status | {"history": await self._records.events(rollout_id)}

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
                raise conflict(f"This rollout is over: it was {status['state'].replace('_', ' ')}.")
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
