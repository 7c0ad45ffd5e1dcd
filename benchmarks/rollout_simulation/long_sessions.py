"""Twelve sessions make all calls, and their errors come in bursts on either version.

Each session repeats the same arguments, and no call is retried. That is the hardest case for the
rule about sessions that were sent back: once a burst is over, what failed on the canary succeeds on
the stable version.
"""

import random
from collections.abc import Collection

from msgspec.structs import replace

from benchmarks.rollout_simulation.calls import FAULTS, possible_records
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.plan import Draw
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.observation import count_call
from skillway.gateway.rollout.sending_back import follow_session
from skillway.gateway.routing.split import draws_canary
from skillway.gateway.store.sent_back import Key, SentBack

SESSIONS = 12
# So few sessions never pass a step, so the rollout has a deadline. Each calls once a second.
_WITHIN = 150
# A session is in a burst for 5% of its calls, and a burst fails ten calls on average.
_IN_BURST, _BURST_ENDS = 0.05, 0.1
_BURST_STARTS = _BURST_ENDS * _IN_BURST / (1 - _IN_BURST)


class SentBackInMemory(SentBack):
    """The sessions that one gateway has sent back, kept without a store."""

    def __init__(self) -> None:
        super().__init__(None, None)

    def add(self, key: Key, failed_calls: Collection[str]) -> None:
        self._note(key, frozenset(failed_calls))

    def __contains__(self, key: Key) -> bool:
        return key in self._known


def in_session(record: CallRecord, session: str, revision: int | None) -> CallRecord:
    """A session that has been sent back has no `revision`."""
    how = Draw(revision, True, unit=session, in_session=True, sent_back=revision is None)
    call = replace(record.call, requester=Requester(NOBODY, session))
    return replace(record, call=call, plan=replace(record.plan, draw=how))


def simulate(canary_faults: float, seed: int) -> Run:
    """Counts the canary's calls."""
    draw, sent_back = random.Random(f"{canary_faults}/sessions/{seed}"), SentBackInMemory()
    controller = Controller(rollout_id=f"{draw.getrandbits(48):012x}", within=_WITHIN)
    bursting = {f"session-{n}": draw.random() < _IN_BURST for n in range(SESSIONS)}
    now = units = 0
    while (rollout := controller.rollout).active:
        route, tally = controller.members[0], controller.tallies.pooled
        for session, burst in bursting.items():
            back = (route.rollout_id, session) in sent_back
            canary = not back and draws_canary(rollout, session)
            faults = 1 if burst else canary_faults if canary else FAULTS
            record = draw.choice(possible_records(canary, faults))
            record = in_session(record, session, None if back else route.revision)
            follow_session(sent_back, route, record, tally.events)
            count_call([tally], rollout, record)
            bursting[session] = draw.random() < (1 - _BURST_ENDS if burst else _BURST_STARTS)
            units += canary
        now += 1
        # Once the sessions of a step are past their first calls, its counts change slowly.
        if now - rollout.step_started_at <= 15 or now % 5 == 0:
            controller.tick(now)
    return Run(rollout.state, units)
