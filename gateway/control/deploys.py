"""Makes a plain deploy final: a version that has stood in long enough gets the route."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from skillway.clock import Clock
from skillway.contracts.errors import Refusal
from skillway.contracts.route import GATEWAY, Action, Change, Route
from skillway.discovery.connection import ConsulError
from skillway.gateway.control import changes
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.stand_in_counts import StandInCounts
from skillway.gateway.routing.router import Router
from skillway.gateway.routing.stand_in import StandIn
from skillway.tasks import Outage

log = logging.getLogger(__name__)

CHECK_SECONDS = 1


@dataclass(slots=True)
class _Standing:
    version: str
    since: float
    warned: bool = False


@dataclass(slots=True)
class Deploys:
    """Times each stand-in, and gives it the route unless all of its calls have faulted."""

    _editor: RouteEditor
    _router: Router
    _counts: StandInCounts
    _after_seconds: float
    _clock: Clock
    _standing: dict[str, _Standing] = field(default_factory=dict)
    _outage: Outage = field(
        default_factory=lambda: Outage(
            "Meanwhile, no stand-in gets its route.", "Stand-ins can get their routes again."
        )
    )

    async def check(self) -> None:
        """Call every `CHECK_SECONDS`."""
        now, stand_ins = self._clock.monotonic(), self._router.stand_ins()
        before, self._standing = self._standing, {}
        for skill, stand_in in stand_ins.items():
            version, known = stand_in.contract.version, before.get(skill)
            if known is None or known.version != version:
                known = _Standing(version, now)
                log.info("%s stands in for %s", stand_in.contract, stand_in.replaces.version)
            self._standing[skill] = known
        try:
            await self._counts.publish()
            for skill, standing in self._standing.items():
                if now - standing.since >= self._after_seconds:
                    with contextlib.suppress(Refusal):
                        await self._finish(stand_ins[skill], standing)
        except ConsulError as error:
            self._outage.report(error)
        else:
            self._outage.clear()

    async def _finish(self, stand_in: StandIn, standing: _Standing) -> None:
        contract, replaces = stand_in.contract, stand_in.replaces.version
        if not await self._counts.only_faults(contract.name, contract.version, replaces):
            await self._editor.edit_many([contract.name], partial(self._deployed_all, stand_in))
            log.info("%s has the route in place of %s", contract, replaces)
            await self._counts.clear(contract.name)
        elif not standing.warned:
            standing.warned = True
            log.error(
                "%s stands in for %s, but does not get the route, since all of its calls have "
                "faulted. Start %s again.",
                *(contract, replaces, replaces),
            )

    def _deployed_all(self, stand_in: StandIn, routes: Mapping[str, Route]) -> list[Route]:
        """Deploys the stand-in, and those of its rollout's other skills.

        A skill of the rollout that has no stand-in goes back to its stable version.
        """
        before = routes[stand_in.contract.name]
        revised = changes.with_members(before, self._deployed(stand_in, before), routes)
        for place, route in enumerate(revised[1:], 1):
            if before.canary and (own := self._router.stand_in(route.skill)):
                revised[place] = self._deployed(own, routes[route.skill])
        return revised

    def _deployed(self, stand_in: StandIn, route: Route) -> Route:
        version = stand_in.contract.version
        if self._router.stand_in(route.skill) != stand_in:
            raise changes.conflict("The route has changed meanwhile.")
        reason = (
            f"Every instance of {route.stable} drained, and {version} has stood in for "
            f"{self._after_seconds:g} s."
        )
        if route.canary == version:
            reason += " With nothing to compare it with, its rollout ends as an unjudged deploy."
        change = Change(Action.DEPLOY, GATEWAY, reason, self._clock.time())
        return changes.deploy(route, stand_in.weights, version, change)
