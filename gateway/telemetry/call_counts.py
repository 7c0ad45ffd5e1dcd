"""Counts calls, and writes the counts in Prometheus's text format.

prometheus_client takes a lock for each count, and builds objects for each of the 17 lines that a
skill has here, which makes a scrape of a thousand skills take a fifth of a second.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, islice

from skillway.contracts.result import Result
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.record import CallRecord

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_BUCKETS = (*map(str, _BOUNDS), "+Inf")
# The @ stands for a skill's labels.
_HISTOGRAM = (
    "".join(f'skillway_call_seconds_bucket{{le="{bound}",@}} %d.0\n' for bound in _BUCKETS)
    + "skillway_call_seconds_count{@} %d.0\nskillway_call_seconds_sum{@} %r\n"
).encode()
_SERIES_PER_PIECE = 100


@dataclass(slots=True)
class _Counts:
    labels: bytes
    outcomes: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    buckets: list[int] = field(default_factory=lambda: [0] * len(_BUCKETS))
    seconds: float = 0.0
    retries: int = 0


class CallCounts:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._counts: dict[tuple[str, str], _Counts] = {}

    def count(self, result: Result) -> _Counts:
        # A name that is not a skill's came from the caller, and must not become a label.
        skill = result.skill if result.skill in self._catalogue.snapshot else ""
        version = result.version or ""
        if not (counts := self._counts.get((skill, version))):
            labels = f'skill="{skill}",version="{escaped(version)}"'
            counts = self._counts[skill, version] = _Counts(labels.encode())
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

    def written(self, visible: Callable[[str], bool]) -> Iterator[bytes]:
        """In short pieces, between which calls may be counted. Each histogram is of one moment."""
        series = [(skill, counts) for (skill, _), counts in self._counts.items() if visible(skill)]
        timed = [(skill, counts) for skill, counts in series if any(counts.buckets)]
        yield heading("skillway_calls_total", "counter", "Calls, by outcome.")
        yield from in_pieces(_outcomes(counts) for _, counts in series)
        yield heading(
            "skillway_call_seconds", "histogram", "Duration of calls that reached an instance."
        )
        yield from in_pieces(_histogram(counts) for _, counts in timed)
        retried: defaultdict[str, int] = defaultdict(int)
        for skill, counts in timed:
            retried[skill] += counts.retries
        yield heading("skillway_retries_total", "counter", "Attempts after a call's first.")
        yield from in_pieces(
            f'skillway_retries_total{{skill="{skill}"}} {count}.0\n'.encode()
            for skill, count in retried.items()
        )


def heading(name: str, kind: str, meaning: str) -> bytes:
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n".encode()


def escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _outcomes(counts: _Counts) -> bytes:
    line = b'skillway_calls_total{outcome="%s",%s} %d.0\n'
    return b"".join([line % (o.encode(), counts.labels, n) for o, n in counts.outcomes.items()])


def _histogram(counts: _Counts) -> bytes:
    totals = tuple(accumulate(counts.buckets))
    return (_HISTOGRAM % (*totals, totals[-1], counts.seconds)).replace(b"@", counts.labels)


def in_pieces(series: Iterator[bytes]) -> Iterator[bytes]:
    while piece := b"".join(islice(series, _SERIES_PER_PIECE)):
        yield piece
