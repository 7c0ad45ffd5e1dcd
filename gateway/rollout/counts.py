"""What one gateway has seen of a rollout's step, and the sum over all gateways."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from skillway.gateway.rollout.outcome import Outcome

# So many sessions are published by name, which lets one that uses several gateways count once.
_NAMED_SESSIONS = 2048
_REMEMBERED_SESSIONS = 50_000
_MOST_FIELDS = 100
# Sooner or later every long session is bad once, on either version, which would hide a difference.
_FIRST_CALLS = 10


@dataclass(frozen=True, slots=True)
class Counts:
    """The form in which a gateway publishes its tally."""

    window: str
    calls: Sequence[tuple[Outcome, int]] = ()
    named_sessions: Sequence[tuple[Outcome, Sequence[int]]] = ()
    other_sessions: Sequence[tuple[Outcome, int]] = ()
    # Plain sums, such as the sessions that were shown a version or the calls in flight.
    events: dict[str, int] = field(default_factory=dict)
    differing_fields: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Totals:
    outcomes: dict[Outcome, float]
    canary_sessions: float
    events: Counter[str]
    differing_fields: Counter[str]


class Tally:
    def __init__(self, window: str) -> None:
        self.window = window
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

    def add(self, outcome: Outcome, session: int | None = None) -> None:
        """`session` is a hash that every gateway computes alike."""
        if session is None:
            self._calls[outcome] += 1
            return
        self._calls_of[session] = calls = self._calls_of.get(session, 0) + 1
        if outcome.late or calls > _FIRST_CALLS:
            outcome, session = outcome._replace(late=True), ~session
        if before := self._named.get(session):
            self._named[session] = before.joined(outcome)
        elif len(self._named) < _NAMED_SESSIONS:
            self._named[session] = outcome
        else:
            self._add_unnamed(outcome, session)

    def add_cut_short(self, canary: bool, session: int | None) -> None:
        """A call that its caller gave up on. A session counts once, however often it does."""
        if session is not None:
            if session in self._gave_up:
                return
            self._gave_up[session] = True
        self.events["cut_short_canary" if canary else "cut_short_stable"] += 1

    def add_differing(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields[path] += 1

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
            dict(self._fields),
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
    # Each of these gateways may have seen the same sessions, so none may add more than its part.
    busy = [counts for counts in published if counts.other_sessions]
    for counts in busy:
        for outcome, count in counts.other_sessions:
            outcomes[outcome] += count / len(busy)
    canary_sessions = sum(
        count for outcome, count in outcomes.items() if outcome.canary and not outcome.late
    )
    events: Counter[str] = Counter()
    fields: Counter[str] = Counter()
    for counts in published:
        for outcome, count in counts.calls:
            outcomes[outcome] += count
        events.update(counts.events)
        fields.update(counts.differing_fields)
    return Totals(outcomes, canary_sessions, events, fields)
