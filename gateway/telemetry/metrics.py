"""Prometheus metrics. No label takes its values from what a caller sends."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillway.gateway.access.identity import Grants
from skillway.gateway.telemetry.call_counts import CallCounts


@dataclass(frozen=True, slots=True)
class Reading:
    """A metric without labels, which is read at each scrape."""

    name: str
    meaning: str
    read: Callable[[], float]
    family: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily

    def collect(self) -> Iterator[Metric]:
        yield self.family(f"skillway_{self.name}", self.meaning, float(self.read()))


class Metrics:
    """Each part of the gateway adds its own collector to `registry`."""

    def __init__(self, calls: CallCounts) -> None:
        self._calls = calls
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

    async def scrape(self, grants: Grants) -> bytes:
        """Read at once, but written on a thread: with a thousand skills, calls would wait."""
        metrics = chain(list(self.registry.collect()), self._calls.copy().collect())
        return await asyncio.to_thread(generate_latest, _Visible(metrics, grants))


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
