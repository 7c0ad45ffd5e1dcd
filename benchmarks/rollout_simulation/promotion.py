"""The watch over the half hour after an automatic promotion."""

import random
from dataclasses import dataclass

from msgspec.structs import replace

from benchmarks.rollout_simulation.calls import (
    CALLS_PER_SECOND,
    CANARY,
    FAULTS,
    STABLE,
    attempt_of,
    possible_outcomes,
    record_of,
)
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run
from skillway.contracts.errors import Code
from skillway.contracts.rollout import RolloutState
from skillway.gateway.calls.outcome import AttemptOutcome
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout.transitions import WATCH_SECONDS
from skillway.gateway.rollout.watch import Watch

# When the trouble begins and ends, in seconds after the promotion.
_TROUBLE = range(60, 660)
_TIMEOUT = 5


@dataclass(frozen=True)
class Case:
    name: str
    # The share of reads that fault on the new version and on the previous one, during the trouble.
    new: float
    previous: float = FAULTS
    # The new version's share at other times.
    usual: float = FAULTS
    # How long a fault takes. If the trouble ends meanwhile, the previous version's try succeeds.
    seconds: float = 0


BROKEN = (Case("fails every read", 1), Case("fails 50%", 0.5), Case("fails 20%", 0.2))
SOUND = (
    Case("sound, with 2% faults", 0.02, usual=0.02),
    Case("an outage fails every read on both", 1, 1),
    Case("an outage makes every read on both time out", 1, 1, seconds=_TIMEOUT),
    Case("an outage fails 50% on both", 0.5, 0.5),
    Case("an outage fails 20% on both", 0.2, 0.2),
)


def watched(*attempts: AttemptOutcome) -> CallRecord:
    """A read after the promotion."""
    record = record_of(True, None if attempts[-1].answered else Code.SKILL_CRASHED)
    return replace(record, plan=replace(record.plan, previous=STABLE), attempts=attempts)


def simulate(case: Case, seed: int) -> Run:
    """Counts the reads since the trouble began. A run that is still `PROMOTED` was not undone."""
    draw, controller, watch = random.Random(f"{case.name}/{seed}"), _promoted(), Watch()
    events, good = controller.tallies.pooled.events, watched(attempt_of(CANARY, None))
    for read in range(WATCH_SECONDS * CALLS_PER_SECOND):
        now, record = read / CALLS_PER_SECOND, good
        began = now - case.seconds
        if draw.random() < (case.new if int(began) in _TROUBLE else case.usual):
            fails_too = draw.random() < (case.previous if int(now) in _TROUBLE else FAULTS)
            record = watched(
                attempt_of(CANARY, Code.SKILL_CRASHED, case.seconds, began),
                attempt_of(STABLE, Code.SKILL_CRASHED if fails_too else None, at=now),
            )
        watch.observe(record, events)
        # With every instance healthy, nothing else can move the decision.
        if events["regressed"]:
            controller.tick(now)
            break
    return Run(controller.rollout.state, read + 1 - _TROUBLE.start * CALLS_PER_SECOND)


def _promoted() -> Controller:
    controller = Controller(steps=[50], soak=0)
    for canary in (False, True):
        for _ in range(1000):
            controller.tallies.pooled.add(possible_outcomes(canary, FAULTS)[-1])
    controller.tick(0)
    assert controller.rollout.state is RolloutState.PROMOTED
    return controller
