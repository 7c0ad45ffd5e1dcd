"""Rollouts as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from skillway.contracts.rollout import RolloutState
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.rollout.controller import Controller


class RolloutGauges:
    """A Prometheus collector for the state of each skill's latest rollout."""

    def __init__(self, catalogue: Catalogue, controller: Controller) -> None:
        self._catalogue = catalogue
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        states = GaugeMetricFamily(
            "skillway_rollout_state",
            "1 for the state of a skill's latest rollout.",
            labels=["skill", "version", "state"],
        )
        for skill, route in self._catalogue.routes.items():
            if rollout := route.rollout:
                for state in RolloutState:
                    states.add_metric([skill, rollout.canary, state], float(state is rollout.state))
        yield states
        deciding = float(self._controller.deciding)
        yield GaugeMetricFamily("skillway_rollout_deciding", "Whether it holds the lock.", deciding)
