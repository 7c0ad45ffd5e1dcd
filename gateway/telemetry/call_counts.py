"""Counts calls for the metrics, in plain numbers: prometheus_client's own take a lock for each."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.record import CallRecord

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_BUCKETS = (*map(str, _BOUNDS), "+Inf")


@dataclass(slots=True)
class _Counts:
    outcomes: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    buckets: list[int] = field(default_factory=lambda: [0] * len(_BUCKETS))
    seconds: float = 0
    retries: int = 0


class CallCounts:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._counts: defaultdict[tuple[str, str], _Counts] = defaultdict(_Counts)

    def count(self, result: Result) -> _Counts:
        # A name that is not a skill's came from the caller, and must not become a label.
        skill = result.skill if result.skill in self._catalogue.snapshot else ""
        counts = self._counts[skill, result.version or ""]
        counts.outcomes[result.error.code if result.error else "success"] += 1
        return counts

    def observe(self, record: CallRecord) -> None:
        if record.call.purpose is Purpose.REPLAY:
            return
        counts = self.count(record.result)
        if attempts := len(record.attempts):
            counts.buckets[bisect_left(_BOUNDS, record.seconds)] += 1
            counts.seconds += record.seconds
            counts.retries += attempts - 1

    def copy(self) -> "CallCounts":
        """The counts of this moment, which another thread may read."""
        copied = CallCounts(self._catalogue)
        for key, c in self._counts.items():
            copied._counts[key] = _Counts(c.outcomes.copy(), c.buckets.copy(), c.seconds, c.retries)
        return copied

    def collect(self) -> Iterator[Metric]:
        labels = ["skill", "version"]
        calls = CounterMetricFamily(
            "skillway_calls", "Calls, by outcome.", labels=[*labels, "outcome"]
        )
        seconds = HistogramMetricFamily(
            "skillway_call_seconds", "Duration of calls that reached an instance.", labels=labels
        )
        retries = CounterMetricFamily(
            "skillway_retries", "Attempts after a call's first.", labels=["skill"]
        )
        retried: Counter[str] = Counter()
        for (skill, version), counts in self._counts.items():
            for outcome, count in counts.outcomes.items():
                calls.add_metric([skill, version, str(outcome)], count)
            if any(counts.buckets):
                buckets = list(zip(_BUCKETS, accumulate(counts.buckets), strict=True))
                seconds.add_metric([skill, version], buckets, counts.seconds)
                retried[skill] += counts.retries
        for skill, count in retried.items():
            retries.add_metric([skill], count)
        yield from (calls, seconds, retries)
