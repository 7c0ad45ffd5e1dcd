"""Prometheus metrics. No label takes its values from what a caller sends."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from skillway.gateway.access.identity import Grants
from skillway.gateway.capacity.memo import Memo, Revised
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

    def __init__(self, calls: CallCounts, skills: Collector, balancer: Revised) -> None:
        """`skills` gives those that change only with the balancer's revision, which are most."""
        self._calls = calls
        self._skills = skills
        self._written: Memo[asyncio.Future[bytes]] = Memo(balancer)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

    async def scrape(self, grants: Grants) -> bytes:
        """Read at once, but written on a thread: with a thousand skills, calls would wait."""
        metrics = chain(list(self.registry.collect()), self._calls.copy().collect())
        audience = grants.metrics or grants.skills.expression
        skills = self._written.get(audience, lambda: _write(list(self._skills.collect()), grants))
        # It is shared, so a scraper that leaves must not cancel it.
        return await _write(metrics, grants) + await asyncio.shield(skills)


def _write(metrics: Iterable[Metric], grants: Grants) -> asyncio.Future[bytes]:
    loop = asyncio.get_running_loop()
    return loop.run_in_executor(None, generate_latest, _Visible(metrics, grants))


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
