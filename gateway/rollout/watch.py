"""After a promotion, notices reads that fault on the new version and succeed on the previous.

Each skill has a few CUSUM tests side by side, each a bet with its own stake s that the new version
is worse. A read that the previous version rescues multiplies the bet by s * s. An answer from the
new version multiplies it by s * (2 - s). A read that fails on both versions resets it.

If both versions fail a share p of reads, the expected factor is 1 - (1 - s + s * p) ** 2, which is
never above 1. So an outage, whole or partial, is not expected to raise a bet. A bet never falls
below 1, so a long good stretch cannot hide a later failure.

When an outage ends, all reads in flight may be rescued at once. So the second half of the evidence
must come from reads that began after the first half was complete.
"""

import math
from collections import Counter
from dataclasses import dataclass

from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.record import CallRecord

# The smallest stake detects a version that fails over a tenth of its reads. The largest reacts
# fastest.
_STAKES = (1.2, 1.5, 1.9)
# Odds of a million to one, since a bet may start again at every read.
_ENOUGH = 14
# A process that dies or drains fails all of its calls at once, which is one fault and not many.
_NOT_ITS_ANSWER = (Ending.LOST, Ending.REFUSED, Ending.BUSY)


@dataclass(slots=True)
class _Bet:
    stake: float
    log_odds: float = 0
    halfway_at: float | None = None

    def rescued(self, first: AttemptOutcome, rescue: AttemptOutcome) -> None:
        raised = self.log_odds + 2 * math.log(self.stake)
        if self.halfway_at is None and raised >= _ENOUGH / 2:
            self.halfway_at = rescue.started_at + rescue.seconds
        elif self.halfway_at is not None and first.started_at < self.halfway_at:
            raised = max(self.log_odds, min(raised, _ENOUGH / 2))
        self.log_odds = raised

    def answered(self) -> None:
        self.log_odds += math.log(self.stake * (2 - self.stake))
        if self.log_odds <= 0:
            self.log_odds, self.halfway_at = 0, None


class Watch:
    """What one gateway has seen since a rollout's promotion."""

    def __init__(self) -> None:
        # Holds only the skills that have a bet above 1.
        self._bets: dict[str, list[_Bet]] = {}

    def observe(self, record: CallRecord, events: Counter[str]) -> None:
        """Updates the bets, and sets `regressed` and `rescued_while_absent` in `events`."""
        if record.plan is None or record.plan.previous is None or not record.attempts:
            return
        first, skill = record.attempts[0], record.call.skill
        tries = [a for a in record.attempts if a.contract is record.plan.previous]
        rescue = next((attempt for attempt in tries if attempt.ending is Ending.SUCCEEDED), None)
        if record.no_instance:
            events["rescued_while_absent"] += rescue is not None
        if record.no_instance or first.blame is Blame.CALLER or first.ending in _NOT_ITS_ANSWER:
            return
        # A fault that was not retried on the previous version, as when the retry budget is spent,
        # leaves the bets as they are.
        bets = self._bets.pop(skill, [])
        if first.answered:
            for bet in bets:
                bet.answered()
        elif rescue:
            bets = bets or [_Bet(stake) for stake in _STAKES]
            for bet in bets:
                bet.rescued(first, rescue)
        elif any(not each.answered and each.blame is not Blame.CALLER for each in tries):
            bets = []
        best = max((bet.log_odds for bet in bets), default=0)
        if best:
            self._bets[skill] = bets
        events["regressed"] = int(best >= _ENOUGH)
