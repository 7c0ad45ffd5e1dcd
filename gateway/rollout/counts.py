"""What one gateway has seen of a rollout's step, and the sum over all gateways."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
from cachetools import LRUCache

from skillway.gateway.rollout.comparison import Differences
from skillway.gateway.telemetry.signals import Outcome, Signal

# This many sessions are published by their hash, so that a session which uses several gateways
# counts once.
NAMED_SESSIONS = 2048
_REMEMBERED_SESSIONS = 50_000
_MOST_FIELDS = 1000
# A session's calls after this many count separately, as `late`. Every long session has a bad call
# sooner or later, on either version, which would hide a difference between the versions.
_FIRST_CALLS = 10
_FAULTS = (Signal.FAULTS, Signal.INVALID_OUTPUT)


@dataclass(frozen=True, slots=True)
class Counts:
    """The form in which a gateway publishes its tally."""

    window: str
    calls: Sequence[tuple[Outcome, int]] = ()
    named_sessions: Sequence[tuple[Outcome, Sequence[int]]] = ()
    other_sessions: Sequence[tuple[Outcome, int]] = ()
    # Plain sums, such as the sessions that were shown a version or the calls in flight.
    events: dict[str, int] = field(default_factory=dict)
    # These three are keyed by `comparison.field_name`. They count the calls in which the field
    # differed, in which the canary's answer was the odd one out, and in which a stable answer was.
    differing_fields: dict[str, int] = field(default_factory=dict)
    odd_canary: dict[str, int] = field(default_factory=dict)
    odd_stable: dict[str, int] = field(default_factory=dict)
    # The calls that a replay has left out, by skill and reason with a space between.
    left_out: dict[str, int] = field(default_factory=dict)
    # In a rollout of several skills, each one's own counts, compressed.
    by_skill: bytes = b""


@dataclass(frozen=True, slots=True)
class Totals:
    """The sum of all gateways' `Counts`."""

    outcomes: dict[Outcome, float]
    canary_sessions: float
    events: Counter[str]
    differing_fields: Counter[str]
    odd_canary: Counter[str]
    odd_stable: Counter[str]
    left_out: Counter[str]
    sessions: float


class Tally:
    """One gateway's running counts of one step. A session's calls are merged into one sample."""

    def __init__(self, window: str, most_named: int = NAMED_SESSIONS) -> None:
        self.window = window
        self.left_out: Counter[str] = Counter()
        self._most_named = most_named
        self._odd_canary: Counter[str] = Counter()
        self._odd_stable: Counter[str] = Counter()
        self.events: Counter[str] = Counter()
        self._fields: Counter[str] = Counter()
        self._calls: Counter[Outcome] = Counter()
        self._calls_of: LRUCache[int, int] = LRUCache(_REMEMBERED_SESSIONS)
        self._gave_up: LRUCache[int, bool] = LRUCache(_REMEMBERED_SESSIONS)
        self._named: dict[int, Outcome] = {}
        self._others: Counter[Outcome] = Counter()
        # Two generations, so that forgetting the sessions that went quiet costs nothing.
        self._recent: dict[int, Outcome] = {}
        self._older: dict[int, Outcome] = {}

    def add(self, outcome: Outcome, session: int | None = None, *, timed: bool = True) -> None:
        """`session` is a hash that is the same on every gateway."""
        if outcome.canary and (outcome.tried or outcome.bad):
            self.events["canary_calls"] += 1
            self.events["canary_successes"] += outcome.bucket is not None
            self.events["canary_faults"] += not outcome.bad.isdisjoint(_FAULTS)
        if not timed:
            outcome = outcome._replace(bucket=None)
        if session is None:
            self._calls[outcome] += 1
            return
        self._calls_of[session] = calls = self._calls_of.get(session, 0) + 1
        if outcome.late or calls > _FIRST_CALLS:
            outcome, session = outcome._replace(late=True), ~session
        if before := self._named.get(session):
            self._named[session] = before.joined(outcome)
        elif len(self._named) < self._most_named:
            self._named[session] = outcome
        else:
            self._add_unnamed(outcome, session)

    def add_cut_short(self, canary: bool, session: int | None) -> None:
        """Counts a call that its caller gave up on, at most once for each session."""
        if session is not None:
            if session in self._gave_up:
                return
            self._gave_up[session] = True
        self.events["cut_short_canary" if canary else "cut_short_stable"] += 1

    def add_comparison(self, found: Differences) -> None:
        self.events.update(compared=1, differing=int(bool(found.differing)))
        # At the limit, drop a new field from all three counters together. Counting only some would
        # make noise look like a change.
        for name in sorted(found.differing | found.odd_stable):
            if name in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields[name] += name in found.differing
                self._odd_canary.update([name] * (name in found.odd_canary))
                self._odd_stable.update([name] * (name in found.odd_stable))

    def counts(self) -> Counts:
        named = defaultdict(list)
        for session, outcome in self._named.items():
            named[outcome].append(session)
        return Counts(
            self.window,
            list(self._calls.items()),
            list(named.items()),
            [(outcome, count) for outcome, count in self._others.items() if count],
            dict(self.events),
            dict(+self._fields),
            dict(self._odd_canary),
            dict(self._odd_stable),
            dict(self.left_out),
        )

    def _add_unnamed(self, outcome: Outcome, session: int) -> None:
        before = self._recent.get(session) or self._older.get(session)
        self._recent[session] = now = before.joined(outcome) if before else outcome
        if now is not before:
            self._others[now] += 1
            if before:
                self._others[before] -= 1
        if len(self._recent) >= _REMEMBERED_SESSIONS:
            self._older, self._recent = self._recent, {}


def total(published: Sequence[Counts]) -> Totals:
    named: dict[int, Outcome] = {}
    for counts in published:
        for outcome, sessions in counts.named_sessions:
            twice = {session: named[session].joined(outcome) for session in named.keys() & sessions}
            named |= dict.fromkeys(sessions, outcome) | twice
    outcomes: defaultdict[Outcome, float] = defaultdict(float, Counter(named.values()))
    # These gateways may all have seen the same unnamed sessions, so take the mean of their counts
    # rather than the sum.
    busy = [counts for counts in published if counts.other_sessions]
    for counts in busy:
        for outcome, count in counts.other_sessions:
            outcomes[outcome] += count / len(busy)
    canary_sessions = sum(
        count for outcome, count in outcomes.items() if outcome.canary and not outcome.late
    )
    all_sessions = sum(count for outcome, count in outcomes.items() if not outcome.late)
    totals = Totals(
        outcomes,
        canary_sessions,
        Counter(),
        Counter(),
        Counter(),
        Counter(),
        Counter(),
        all_sessions,
    )
    for counts in published:
        for outcome, count in counts.calls:
            outcomes[outcome] += count
        totals.events.update(counts.events)
        totals.differing_fields.update(counts.differing_fields)
        totals.odd_canary.update(counts.odd_canary)
        totals.odd_stable.update(counts.odd_stable)
        totals.left_out.update(counts.left_out)
    return totals


class Tallies:
    """A rollout's pooled tally and, if it has several skills, one for each."""

    def __init__(self, window: str, size: int) -> None:
        self.pooled = Tally(window)
        # The skills whose replay is complete. A restarted replay skips them.
        self.replayed: set[str] = set()
        self._size = size
        self._by_skill: dict[str, Tally] = {}

    def of(self, skill: str) -> list[Tally]:
        """The tallies in which the skill's calls count, the pooled tally first."""
        if self._size == 1:
            return [self.pooled]
        if skill not in self._by_skill:
            self._by_skill[skill] = Tally(self.pooled.window, 4 * NAMED_SESSIONS // self._size)
        return [self.pooled, self._by_skill[skill]]

    def counts(self) -> Counts:
        own = {skill: tally.counts() for skill, tally in self._by_skill.items()}
        packed = zlib.compress(msgspec.json.encode(own), 1) if own else b""
        return replace(self.pooled.counts(), by_skill=packed)


def totals_by_skill(published: Sequence[Counts]) -> defaultdict[str, Totals]:
    found = defaultdict(list)
    for packed in filter(None, (counts.by_skill for counts in published)):
        for skill, counts in msgspec.json.decode(
            zlib.decompress(packed), type=dict[str, Counts]
        ).items():
            found[skill].append(counts)
    return defaultdict(lambda: total([]), {skill: total(counts) for skill, counts in found.items()})
