"""One skill with steady traffic, judged by the gateway's rule or by a fixed threshold."""

import random
from dataclasses import dataclass
from itertools import count, repeat

from benchmarks.rollout_simulation.calls import (
    CALLS_PER_SECOND,
    FAULTS,
    possible_outcomes,
    record_of,
)
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.gateway.rollout.observation import is_fresh_draw

# A rollout that has not ended after so many eligible calls or sessions counts as held.
MOST_UNITS = 60_000
# In an outage, both versions fail half their calls during this part of each step, in seconds.
OUTAGE = range(20, 80)


@dataclass(frozen=True)
class Traffic:
    name: str
    session_calls: int = 1
    # For each eligible call, the number of calls that were kept off the canary, or named it.
    kept_off: float = 0
    naming: float = 0


@dataclass(frozen=True)
class Case:
    name: str
    canary_faults: float = FAULTS
    outage: bool = False


TRAFFIC = (
    Traffic("single calls"),
    Traffic("ten-call sessions", session_calls=10),
    Traffic("a tenth eligible", kept_off=9),
    Traffic("a tenth name the canary", naming=1 / 9),
)
HEALTHY, IN_OUTAGE = Case("healthy"), Case("healthy, in an outage", outage=True)
FAILS_HALF, FAILS_FIFTH = Case("fails 50%", 0.5), Case("fails 20%", 0.2)


def simulate(case: Case, traffic: Traffic, seed: int) -> Run:
    """Counts the calls or sessions that were drawn for the canary."""
    draw, controller = random.Random(f"{case.name}/{traffic.name}/{seed}"), Controller()
    now, canary_units, in_step, in_all = 0.0, 0, 0, 0
    sessions = count() if traffic.session_calls > 1 else repeat(None)
    while (rollout := controller.rollout).active and in_all < MOST_UNITS:
        down = case.outage and int(now - rollout.step_started_at) in OUTAGE
        batch, tally = max(10, in_step // 10), controller.tallies.pooled
        groups = _arrivals(draw, traffic, rollout, batch)
        for canary, revision, size in groups:
            if size and is_fresh_draw(rollout, record_of(canary, revision=revision)):
                faults = 0.5 if down else case.canary_faults if canary else FAULTS
                possible = possible_outcomes(canary, faults, traffic.session_calls)
                for outcome in draw.choices(possible, k=size):
                    tally.add(outcome, next(sessions))
        now += batch * traffic.session_calls / CALLS_PER_SECOND
        controller.tick(now)
        canary_units, in_all = canary_units + groups[0][2], in_all + batch
        in_step = in_step + batch if controller.rollout.step == rollout.step else 0
    return Run(rollout.state, canary_units)


def _arrivals(
    draw: random.Random, traffic: Traffic, rollout: Rollout, eligible: int
) -> list[tuple[bool, int | None, int]]:
    """Groups of calls or sessions: whether on the canary, the revision of the draw, how many."""
    weight = rollout.weight / 100
    drawn = sum(draw.random() < weight for _ in range(eligible))
    return [
        (True, rollout.step_revision, drawn),
        (False, rollout.step_revision, eligible - drawn),
        (False, None, round(eligible * traffic.kept_off)),
        (True, None, round(eligible * traffic.naming)),
    ]


def simulate_fixed_threshold(case: Case, seed: int) -> Run:
    """Simulates the usual rule for comparison, on single calls and counting only faults.

    Each minute at 99% success or better is a step up. The fifth minute below that is a roll-back.
    """
    draw = random.Random(f"{case.name}/fixed/{seed}")
    weights, failed_checks, canary_calls, minutes_in_step = [5, 25, 50], 0, 0, 0
    while weights and failed_checks < 5:
        calls = bad = 0
        for tick in range(60 * CALLS_PER_SECOND):
            if draw.random() * 100 < weights[0]:
                down = case.outage and minutes_in_step * 60 + tick // CALLS_PER_SECOND in OUTAGE
                calls += 1
                bad += draw.random() < (0.5 if down else case.canary_faults)
        canary_calls += calls
        if calls and bad / calls <= 0.01:
            weights, minutes_in_step = weights[1:], 0
        else:
            failed_checks, minutes_in_step = failed_checks + 1, minutes_in_step + 1
    return Run(RolloutState.ROLLED_BACK if weights else RolloutState.PROMOTED, canary_calls)
