"""Forgets builds that have had no instance or weight for 30 days.

Every gateway does this for itself, in two rounds. The first round removes the build from the route
and from Consul, which is harmless to repeat. The second drops it from the catalogue, and so from
the store.

The delay protects a process that starts during the first round. That process has found its contract
in Consul, and will not publish it again. Its instance appears before the second round, when the
gateway still has the contract and can restore it.
"""

import logging
from collections.abc import Set
from dataclasses import replace

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.idle_builds import KEPT_DAYS
from skillway.gateway.control.changes import conflict
from skillway.gateway.control.editing import RouteEditor

log = logging.getLogger(__name__)

FORGET_SECONDS = 60
_MOST_NAMED = 5


class Forgetting:
    """Keeps the builds of a team that deploys many times a day from piling up."""

    def __init__(
        self, editor: RouteEditor, catalogue: Catalogue, contracts: ContractStore, clock: Clock
    ) -> None:
        self._editor = editor
        self._catalogue = catalogue
        self._idle = catalogue.idle_builds
        self._contracts = contracts
        self._clock = clock
        # By skill, the builds that the last round took out of Consul.
        self._deleted: dict[str, set[str]] = {}

    async def check(self) -> None:
        """Call every `FORGET_SECONDS`."""
        deleted, self._deleted = self._deleted, {}
        for skill, builds in deleted.items():
            self._catalogue.drop_contracts(skill, builds & self._idle.expired(skill))
        for skill in self._idle.skills():
            if self._idle.expired(skill):
                try:
                    await self._delete(skill)
                except (Refusal, ConsulError) as error:
                    log.debug(
                        "The old builds of %s are kept until the next round: %s", skill, error
                    )

    async def _delete(self, skill: str) -> None:
        expired = self._idle.expired(skill)

        def revise(route: Route | None) -> Route:
            if route is None:
                raise conflict(f"{skill} has no route.")
            # The editor has just read the route, which may have put a build back into use.
            expired.intersection_update(self._idle.expired(skill))
            change = Change(Action.RETIRE, "gateway", _reason(expired), self._clock.time())
            return without_builds(route, expired, change)

        if skill in self._catalogue.routes:
            await self._editor.edit(skill, revise)
        if expired := expired & self._idle.expired(skill):
            await self._contracts.forget(skill, *expired)
            self._deleted[skill] = expired
            log.info("%s: %s", skill, _reason(expired))


def without_builds(route: Route, builds: Set[str], change: Change) -> Route:
    """The next revision, or the same route if it names none of them."""
    # `undo` goes back one point at a time, so dropping a point makes all earlier points
    # unreachable.
    gone = [at for at, point in enumerate(route.undo_points) if builds & point.weights.keys()]
    cleared = replace(
        route,
        former=tuple(version for version in route.former if version not in builds),
        withdrawn=route.withdrawn - builds,
        disabled=route.disabled - builds,
        retired=route.retired - builds,
        undo_points=route.undo_points[max(gone, default=-1) + 1 :],
    )
    return route if cleared == route else cleared.revised(change)


def _reason(builds: Set[str]) -> str:
    named = ", ".join(sorted(builds)[:_MOST_NAMED])
    more = f" and {len(builds) - _MOST_NAMED} more" if len(builds) > _MOST_NAMED else ""
    return f"Forgot {named}{more}, after {KEPT_DAYS} days with no instance or weight."
