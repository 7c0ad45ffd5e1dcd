"""After a promotion, notices reads that fault on the new version and succeed on the one before.

It is a CUSUM test for each skill: the sum rises with each such read, falls with each success, and
stops at 0. So it forgets a good half hour at once when the version breaks. A read that fails on
both counts strongly against it, since that is what an outage looks like.
"""

import math
from collections import Counter

from skillway.gateway.calls.outcome import Blame, Ending
from skillway.gateway.calls.record import CallRecord

# It weighs a quarter of all reads being rescued against the 5% that a sound version may reach.
_RESCUED = math.log(0.25 / 0.05)
_SUCCEEDED = math.log(0.75 / 0.95)
_FAILED_ON_BOTH = -4 * _RESCUED
_ENOUGH = 16
# A process that dies or drains fails all of its calls at once, which is one fault and not many.
_NOT_ITS_ANSWER = (Ending.LOST, Ending.REFUSED, Ending.BUSY)


class Watch:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}

    def observe(self, record: CallRecord, events: Counter[str]) -> None:
        """Notes in the skill's `events` what the decision needs."""
        if record.plan is None or record.plan.previous is None or not record.attempts:
            return
        first, skill = record.attempts[0], record.call.skill
        tries = [a for a in record.attempts if a.contract is record.plan.previous]
        rescued = any(attempt.ending is Ending.SUCCEEDED for attempt in tries)
        if record.no_instance:
            events["rescued_while_absent"] += rescued
        if record.no_instance or first.blame is Blame.CALLER or first.ending in _NOT_ITS_ANSWER:
            return
        step = (
            _RESCUED
            if rescued
            else _SUCCEEDED
            if record.result.error is None or not tries
            else _FAILED_ON_BOTH
        )
        self._sums[skill] = max(self._sums.get(skill, 0) + step, 0)
        events["regressed"] = int(self._sums[skill] >= _ENOUGH)
