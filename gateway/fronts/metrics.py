"""Prometheus metrics. No label takes its values from what a caller sends."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillway.discovery.snapshot import SkillView
from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.access.identity import Grants
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.fronts.core import Core
from skillway.gateway.telemetry.call_counts import CallCounts


class Metrics:
    def __init__(self, core: Core, synchronizer: Synchronizer, admission: Admission) -> None:
        self._core = core
        self._synchronizer = synchronizer
        self._admission = admission
        self._calls = CallCounts(core.catalogue)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        core.dispatcher.observe(self._calls.observe)

    async def scrape(self, grants: Grants) -> bytes:
        """Read at once, but written on a thread: with a thousand skills, calls would wait."""
        metrics = chain(list(self.registry.collect()), self._calls.copy().collect())
        return await asyncio.to_thread(generate_latest, _Visible(metrics, grants))

    def collect(self) -> Iterator[Metric]:
        core, consul = self._core, self._synchronizer
        age = time.time() - consul.answered_at if consul.answered_at else float("inf")
        for name, meaning, value in (
            ("consul_up", "Whether Consul answers and allows all.", not consul.outage.active),
            ("discovery_age_seconds", "Time since Consul last answered.", age),
            ("store_up", "Whether the store answers.", not core.store.database.outage.active),
            ("config_ok", "Whether the config file is in force.", not core.access.config_problem),
            ("calls_in_flight", "Calls being served.", self._admission.in_flight),
        ):
            yield GaugeMetricFamily(f"skillway_{name}", meaning, float(value))
        dropped = core.store.audit.dropped
        yield CounterMetricFamily("skillway_audit_dropped", "Audit rows that were lost.", dropped)
        yield from self._skills()

    def _skills(self) -> Iterable[Metric]:
        labels = ["skill", "version"]
        up = GaugeMetricFamily("skillway_skill_up", "Whether it can take a call.", labels=["skill"])
        weights = GaugeMetricFamily("skillway_route_weight", "Per cent of calls.", labels=labels)
        instances = GaugeMetricFamily(
            "skillway_instances", "Instances: healthy, ejected or down.", labels=[*labels, "state"]
        )
        for view in self._core.catalogue.snapshot.values():
            if (is_up := self._is_up(view)) is not None:
                up.add_metric([view.name], is_up)
            for version, contract in view.contracts.items():
                weight = view.route.weights.get(version, 0) if view.route else 0
                weights.add_metric([view.name, version], weight)
                states = [
                    "down" if not m.healthy else "healthy" if m.breaker.closed else "ejected"
                    for m in self._core.balancer.backends(contract)
                ]
                for state in ("healthy", "ejected", "down"):
                    instances.add_metric([view.name, version, state], states.count(state))
        return up, weights, instances

    def _is_up(self, view: SkillView) -> bool | None:
        """None for a skill that an operator has switched off, which should page nobody."""
        balancer, route = self._core.balancer, view.route
        if route is None:
            return False
        enabled = [version for version in route.weights if not route.is_disabled(version)]
        if not enabled:
            return None
        serving = (contract for v, contract in view.contracts.items() if v in enabled)
        return any(map(balancer.healthy, serving)) or self._core.router.stand_in(view) is not None


@dataclass(frozen=True, slots=True)
class _Visible:
    """The metrics without the skills that a caller may not call."""

    metrics: Iterable[Metric]
    grants: Grants

    def collect(self) -> Iterator[Metric]:
        for metric in self.metrics:
            if not self.grants.metrics:
                metric.samples = [
                    sample
                    for sample in metric.samples
                    if "skill" not in sample.labels or sample.labels["skill"] in self.grants.skills
                ]
            yield metric
