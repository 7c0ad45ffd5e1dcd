"""Keeps each rollout's record in the store, and announces its changes.

Every gateway does this for every change that it sees, and the store takes each only once. So
nothing is lost if the gateway that made a change dies.
"""

import asyncio
import contextlib
from collections import deque
from dataclasses import replace
from typing import cast

from skillway.clock import Clock
from skillway.contracts.rollout import RolloutState
from skillway.contracts.route import Action, Route, members_of, plain_number
from skillway.contracts.times import iso_time
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.rollout import report
from skillway.gateway.rollout.documents import Figures, RolloutDocument, RolloutEvent
from skillway.gateway.rollout.transitions import rollout_of
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.outbox import KEPT_SECONDS, Notification, Outbox
from skillway.gateway.store.rollout_records import RolloutChange, RolloutRecords

_ANNOUNCED = ("started", "paused", "promoted", "rolled_back", "aborted")
_MOST_UNSAVED = 10_000


class Recorder:
    """Queues each change of a rollout that the catalogue shows, until `save` stores it."""

    def __init__(
        self, catalogue: Catalogue, records: RolloutRecords, outbox: Outbox, clock: Clock
    ) -> None:
        self._catalogue = catalogue
        self._records = records
        self._outbox = outbox
        self._clock = clock
        # By skill, the id and sequence number that were last noted.
        self._seen: dict[str, tuple[str, int]] = {}
        self._unsaved: deque[tuple[RolloutChange, list[Notification]]] = deque(maxlen=_MOST_UNSAVED)
        self._saving = asyncio.Lock()
        catalogue.subscribe(self._follow)
        self._follow(set(catalogue.routes))

    async def save(self) -> None:
        """Call this often, and before reading the records."""
        async with self._saving:
            with contextlib.suppress(StoreDown):
                while self._unsaved:
                    change, notifications = self._unsaved[0]
                    for notification in notifications:
                        await self._outbox.put(notification)
                    await self._records.add(await self._with_all_skills(change))
                    self._unsaved.popleft()

    async def _with_all_skills(self, change: RolloutChange) -> RolloutChange:
        earlier = cast(RolloutDocument | None, await self._records.status(change.id))
        if earlier is None:
            return change
        status = report.with_all_skills(cast(RolloutDocument, change.status), earlier)
        return replace(change, status=status)

    def _follow(self, skills: set[str]) -> None:
        routes = self._catalogue.routes
        for route in (routes[skill] for skill in sorted(skills & routes.keys())):
            if route.rollout and self._seen.get(route.skill) != _mark(route):
                members = members_of(route, routes)
                self._seen |= {member.skill: _mark(member) for member in members}
                # A skill that was changed by hand may be ahead of the others.
                self._note(members, max(members, key=lambda member: _mark(member)[1]))

    def _note(self, members: list[Route], route: Route) -> None:
        rollout, rollout_id = rollout_of(route), route.rollout_id
        event, at = rollout.event, rollout.event.at or rollout.started_at
        status = report.status(members, route, None, at) | {
            "state": rollout.state,
            "reason": rollout.reason,
        }
        figures = members[0].change.figures if members[0].change.at == event.at else None
        entry: RolloutEvent = {
            "at": iso_time(at),
            "event": event.kind or rollout.state,
            "action": cast(Action, event.action) or route.change.action,
            "by": event.by or route.change.by,
            "state": rollout.state,
            "step": rollout.step,
            "weight": plain_number(route.weights.get(rollout.canary, 0)),
            "reason": rollout.reason,
            "figures": cast(Figures | None, figures),
        }
        kinds = [event.kind]
        if rollout.state is RolloutState.PAUSED and event.kind == "started":
            kinds.append("paused")
        data = {
            "id": rollout_id,
            "version": rollout.canary_name,
            "reason": rollout.reason,
            "skills": status["skills"],
            "path": f"#/rollouts/{rollout_id}",
        }
        # The outbox forgets old notifications, so it could not tell that an old one is a repeat.
        recent = self._clock.time() - at < KEPT_SECONDS / 2
        notifications = [
            Notification(
                f"{rollout_id}-{event.sequence}-{kind}",
                f"rollout.{kind}",
                at,
                status["skills"],
                data,
            )
            for kind in kinds
            if kind in _ANNOUNCED and recent
        ]
        self._unsaved.append(
            (
                RolloutChange(rollout_id, event.sequence, rollout.started_at, at, status, entry),
                notifications,
            )
        )


def _mark(route: Route) -> tuple[str, int]:
    return route.rollout_id, rollout_of(route).event.sequence
