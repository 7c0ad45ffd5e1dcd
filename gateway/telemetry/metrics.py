"""Prometheus metrics. No label takes its values from what a caller sends."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from skillway.gateway.access.identity import Grants
from skillway.gateway.capacity.memo import Memo, Revised
from skillway.gateway.telemetry.call_counts import CallCounts, escaped, heading, in_pieces

_TURN_SECONDS = 0.0005


@dataclass(frozen=True, slots=True)
class Reading:
    """A metric without labels, which is read at each scrape."""

    name: str
    meaning: str
    read: Callable[[], float]
    family: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily

    def collect(self) -> Iterator[Metric]:
        yield self.family(f"skillway_{self.name}", self.meaning, float(self.read()))


@dataclass(slots=True)
class _SkillGauges:
    """The skills' gauges for one set of grants. One scrape writes them, while the others wait."""

    text: bytes | None = None
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Metrics:
    """Each part of the gateway adds its own collector to `registry`."""

    def __init__(
        self,
        calls: CallCounts,
        skills: Callable[[], Awaitable[Iterable[Metric]]],
        balancer: Revised,
    ) -> None:
        """`skills` collects the gauges of every skill, which make up most of a scrape.

        They change only with the balancer's revision, so their text is kept until then.
        """
        self._calls = calls
        self._skills = skills
        self._written: Memo[_SkillGauges] = Memo(balancer, lambda gauges: len(gauges.text or b""))
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

    async def scrape(self, grants: Grants) -> bytes:
        """Without the skills that the caller may not call, unless it may read all metrics."""

        def visible(skill: str) -> bool:
            return grants.metrics or skill in grants.skills

        # The entry is taken first: if the catalogue changes while it is filled, it is dropped.
        key = grants.metrics or grants.skills.expression
        gauges = self._written.get(key, _SkillGauges)
        async with gauges.writing:
            if gauges.text is None:
                gauges.text = b"".join(await _in_turns(_written(await self._skills(), visible)))
                self._written.resize(key)
        others = chain(
            _written(list(self.registry.collect()), visible), self._calls.written(visible)
        )
        return b"".join([*await _in_turns(others), gauges.text])


async def _in_turns(pieces: Iterable[bytes]) -> list[bytes]:
    """Calls go on between the pieces. A thread would keep the GIL from them for 5 ms at a time."""
    written, due = [], time.monotonic() + _TURN_SECONDS
    for piece in pieces:
        written.append(piece)
        if time.monotonic() >= due:
            await asyncio.sleep(0)
            due = time.monotonic() + _TURN_SECONDS
    return written


def _written(metrics: Iterable[Metric], visible: Callable[[str], bool]) -> Iterator[bytes]:
    for metric in metrics:
        samples = (
            s for s in metric.samples if "skill" not in s.labels or visible(s.labels["skill"])
        )
        if metric.type == "gauge":
            # Each skill has five or more, and the library takes three times as long to write one.
            yield heading(metric.name, "gauge", metric.documentation)
            yield from in_pieces(map(_line, samples))
        else:
            metric.samples = list(samples)
            yield generate_latest(_Only(metric))


def _line(sample: Sample) -> bytes:
    labels = ",".join([f'{name}="{escaped(text)}"' for name, text in sorted(sample.labels.items())])
    series = f"{sample.name}{{{labels}}}" if labels else sample.name
    return f"{series} {floatToGoString(sample.value)}\n".encode()  # type: ignore[no-untyped-call]


@dataclass(frozen=True, slots=True)
class _Only:
    metric: Metric

    def collect(self) -> Iterator[Metric]:
        yield self.metric
