"""Prometheus metrics. No label takes its values from what a caller sends."""

import time
from collections.abc import Iterable, Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.access.identity import Grants
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.dispatch.call import CallRecord
from skillway.gateway.fronts.core import Core

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, core: Core, synchronizer: Synchronizer, admission: Admission) -> None:
        self._core = core
        self._synchronizer = synchronizer
        self._admission = admission
        self.registry = registry = CollectorRegistry()
        by_version = ("skill", "version")
        self._calls = Counter(
            "skillway_calls", "Calls, by outcome.", (*by_version, "outcome"), registry=registry
        )
        self._retries = Counter(
            "skillway_retries", "Attempts after a call's first.", ("skill",), registry=registry
        )
        self._seconds = Histogram(
            "skillway_call_seconds",
            "Duration of the calls that reached an instance.",
            by_version,
            buckets=_BUCKETS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)
        core.dispatcher.observe(self._observe)

    def render(self, grants: Grants) -> bytes:
        everything = grants.metrics or grants.skills.everything
        return generate_latest(self.registry if everything else _Visible(self.registry, grants))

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
        yield from self._versions()

    def _versions(self) -> Iterable[Metric]:
        labels = ["skill", "version"]
        weights = GaugeMetricFamily("skillway_route_weight", "Per cent of calls.", labels=labels)
        instances = GaugeMetricFamily(
            "skillway_instances", "Instances: healthy, ejected or down.", labels=[*labels, "state"]
        )
        for view in self._core.catalogue.snapshot.values():
            for version, contract in view.contracts.items():
                weight = view.route.weights.get(version, 0) if view.route else 0
                weights.add_metric([view.name, version], weight)
                states = [
                    "down" if not m.healthy else "healthy" if m.breaker.closed else "ejected"
                    for m in self._core.fleet.members(contract)
                ]
                for state in ("healthy", "ejected", "down"):
                    instances.add_metric([view.name, version, state], states.count(state))
        return weights, instances

    def _observe(self, record: CallRecord) -> None:
        result = record.result
        skill = result.skill if result.skill in self._core.catalogue.snapshot else ""
        version = result.version or ""
        self._calls.labels(skill, version, result.error.code if result.error else "success").inc()
        if record.attempts:
            self._seconds.labels(skill, version).observe(record.seconds)
            if len(record.attempts) > 1:
                self._retries.labels(skill).inc(len(record.attempts) - 1)


class _Visible:
    """A registry without the skills that a caller may not call."""

    def __init__(self, registry: CollectorRegistry, grants: Grants) -> None:
        self._registry = registry
        self._skills = grants.skills

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            metric.samples = [
                sample
                for sample in metric.samples
                if "skill" not in sample.labels or sample.labels["skill"] in self._skills
            ]
            yield metric
