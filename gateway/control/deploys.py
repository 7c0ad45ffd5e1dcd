"""Makes a plain deploy final: a version that has stood in long enough gets the route."""

import contextlib
import time
from functools import partial

from skillway.contracts.errors import Refusal
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.control import changes
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.routing.router import Router
from skillway.gateway.upstream.balancer import Balancer

CHECK_SECONDS = 1


class Deploys:
    def __init__(
        self,
        editor: RouteEditor,
        catalogue: Catalogue,
        balancer: Balancer,
        router: Router,
        after_seconds: float,
    ) -> None:
        self._editor = editor
        self._catalogue = catalogue
        self._balancer = balancer
        self._router = router
        self._after_seconds = after_seconds
        self._since: dict[tuple[str, str], float] = {}

    async def check(self) -> None:
        now = time.monotonic()
        standing = [(s, version) for s in self._balancer.drained if (version := self._stand_in(s))]
        self._since = {pair: self._since.get(pair, now) for pair in standing}
        for (skill, version), since in self._since.items():
            if now - since >= self._after_seconds:
                with contextlib.suppress(Refusal):
                    await self._editor.edit(skill, partial(self._deployed, skill, version))

    def _stand_in(self, skill: str) -> str | None:
        view = self._catalogue.snapshot.get(skill)
        return self._router.stand_in(view) if view else None

    def _deployed(self, skill: str, version: str, route: Route | None) -> Route:
        if route is None or self._stand_in(skill) != version:
            raise changes.conflict("The route has changed meanwhile.")
        reason = (
            f"Every instance of {', '.join(route.weights)} drained, and {version} has stood in "
            f"for {self._after_seconds:g} s."
        )
        return changes.deploy(route, version, Change(Action.DEPLOY, "gateway", reason, time.time()))
