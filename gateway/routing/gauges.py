"""Routes and instances as Prometheus metrics."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric

from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView
from skillway.gateway.routing.router import Router
from skillway.gateway.upstream.balancer import Balancer

_SKILLS_A_TURN = 32


@dataclass(frozen=True, slots=True)
class SkillGauges:
    _catalogue: Catalogue
    _router: Router
    _balancer: Balancer

    async def collect(self) -> Iterable[Metric]:
        """Calls go on meanwhile, since a thousand skills take 20 ms."""
        labels = ["skill", "version"]
        up = GaugeMetricFamily("skillway_skill_up", "Whether it can take a call.", labels=["skill"])
        weights = GaugeMetricFamily("skillway_route_weight", "Per cent of calls.", labels=labels)
        instances = GaugeMetricFamily(
            "skillway_instances", "Instances: healthy, ejected or down.", labels=[*labels, "state"]
        )
        for number, view in enumerate(list(self._catalogue.snapshot.values()), 1):
            if number % _SKILLS_A_TURN == 0:
                await asyncio.sleep(0)
            if (is_up := self._is_up(view)) is not None:
                up.add_metric([view.name], is_up)
            for version, contract in view.contracts.items():
                weight = view.route.weights.get(version, 0) if view.route else 0
                weights.add_metric([view.name, version], weight)
                states = [
                    "down" if not b.healthy else "ejected" if b.ejected else "healthy"
                    for b in self._balancer.backends(contract)
                ]
                for state in ("healthy", "ejected", "down"):
                    instances.add_metric([view.name, version, state], states.count(state))
        return up, weights, instances

    def _is_up(self, view: SkillView) -> bool | None:
        """None for a skill that an operator has switched off, which should page nobody."""
        route = view.route
        if route is None:
            return False
        if all(map(route.is_disabled, route.weights)):
            return None
        return bool(self._router.shares(view).sessions)
