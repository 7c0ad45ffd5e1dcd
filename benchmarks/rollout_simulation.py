"""Seeded rollouts through the real counting and decision code, on simulated traffic.

python -m benchmarks.rollout_simulation [ROLLOUTS_PER_CASE]
"""

import math
import random
import statistics
import sys
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import count, repeat

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.counts import Tally, total
from skillway.gateway.rollout.decision import Advance, RollBack, next_step
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.observation import is_fresh_draw, outcome_of
from skillway.gateway.rollout.outcome import Outcome

STABLE = Contract("tool", "1.0.0", "A tool.", {})
CANARY = Contract("tool", "1.1.0", "A reworded tool.", {})
FAULTS, INVALID_OUTPUT, SKILL_ERRORS, BAD_ARGUMENTS = 0.01, 0.001, 0.05, 0.03
CALLS_PER_SECOND = 10
ENDINGS = {
    None: (Ending.SUCCEEDED, Blame.NOBODY),
    Code.INVALID_ARGUMENTS: (Ending.REJECTED, Blame.VERSION),
    Code.SKILL_CRASHED: (Ending.CRASHED, Blame.INSTANCE),
    Code.INVALID_OUTPUT: (Ending.INVALID_OUTPUT, Blame.VERSION),
    Code.SKILL_ERROR: (Ending.ANSWERED, Blame.NOBODY),
}
# A rollout that has not ended after so many eligible calls or sessions counts as stalled.
MOST_UNITS = 60_000
# In an outage, both versions fail half their calls during this part of each step, in seconds.
OUTAGE = range(20, 80)


@dataclass(frozen=True)
class Traffic:
    name: str
    session_calls: int = 1
    # For each eligible call, so many that were kept off the canary, or that named it.
    kept_off: float = 0
    naming: float = 0


@dataclass(frozen=True)
class Case:
    name: str
    canary_faults: float = FAULTS
    outage: bool = False


@dataclass(frozen=True)
class Run:
    state: RolloutState
    # The canary's calls or sessions that were drawn for it, over all steps.
    canary_units: int


TRAFFIC = (
    Traffic("single calls"),
    Traffic("ten-call sessions", session_calls=10),
    Traffic("a tenth eligible", kept_off=9),
    Traffic("a tenth name the canary", naming=1 / 9),
)
HEALTHY, IN_OUTAGE = Case("healthy"), Case("healthy, in an outage", outage=True)
FAILS_HALF, FAILS_FIFTH = Case("fails 50%", 0.5), Case("fails 20%", 0.2)


def observed(
    canary: bool, code: Code | None, milliseconds: float, revision: int | None
) -> tuple[CallRecord, Outcome]:
    contract = CANARY if canary else STABLE
    refused = code is Code.INVALID_ARGUMENTS
    ending, blame = ENDINGS[code]
    attempt = AttemptOutcome(contract, "instance", 0, milliseconds / 1000, ending, blame, True)
    record = CallRecord(
        id="",
        trace_id="",
        call=Call(Requester(NOBODY), contract.name, "{}"),
        result=Result(contract.name, "", error=code and Failure(code, Stage.EXECUTE, "")),
        started_at=0,
        seconds=attempt.seconds,
        plan=Plan(contract, (contract,), Draw(revision, pinned=True), STABLE.version),
        arguments_json="{}",
        attempts=() if refused else (attempt,),
    )
    outcome = outcome_of(Rollout(CANARY.version, RolloutState.RUNNING, ""), record)
    assert outcome
    return record, outcome


@cache
def possible_calls(
    canary: bool, faults: float, revision: int | None
) -> list[tuple[CallRecord, Outcome]]:
    """Equally likely records. Building them once makes millions of calls affordable."""
    size = 10_000
    rates = {
        Code.INVALID_ARGUMENTS: BAD_ARGUMENTS,
        Code.SKILL_CRASHED: faults,
        Code.INVALID_OUTPUT: INVALID_OUTPUT,
        Code.SKILL_ERROR: SKILL_ERRORS,
    }
    calls = []
    for code, rate in rates.items():
        calls += [observed(canary, code, 0, revision)] * round(rate * size)
    successes = size - len(calls)
    # Latency is log-normal, with a median of 80 ms.
    spread = [statistics.NormalDist(0, 0.5).inv_cdf((n + 0.5) / 500) for n in range(500)]
    timed = [observed(canary, None, 80 * math.exp(each), revision) for each in spread]
    return calls + [timed[n * 500 // successes] for n in range(successes)]


@cache
def possible_units(
    canary: bool, faults: float, revision: int | None, session_calls: int
) -> list[tuple[CallRecord, Outcome]]:
    """Equally likely calls, or a large sample of sessions."""
    calls = possible_calls(canary, faults, revision)
    if session_calls == 1:
        return calls
    draw = random.Random(faults)
    sessions = (draw.choices(calls, k=session_calls) for _ in range(20_000))
    return [(each[0][0], reduce(Outcome.joined, (o for _, o in each))) for each in sessions]


def arrivals(
    draw: random.Random, traffic: Traffic, rollout: Rollout, eligible: int
) -> list[tuple[bool, int | None, int]]:
    """Groups of calls or sessions: whether on the canary, the revision of the draw, how many."""
    drawn = sum(draw.random() * 100 < rollout.weight for _ in range(eligible))
    return [
        (True, rollout.step_revision, drawn),
        (False, rollout.step_revision, eligible - drawn),
        (False, None, round(eligible * traffic.kept_off)),
        (True, None, round(eligible * traffic.naming)),
    ]


def simulate(case: Case, traffic: Traffic, seed: int) -> Run:
    draw = random.Random(f"{case.name}/{traffic.name}/{seed}")
    change = Change(Action.ROLLOUT, "simulation", "", 0)
    route = Route.first(STABLE.name, {STABLE.version: 100}, change)
    route = transitions.started(route, STABLE, CANARY, transitions.Request(CANARY.version), change)
    rollout = transitions.active_rollout(route)
    tally, now, canary_units, in_step, in_all = Tally(rollout.window), 0.0, 0, 0, 0
    sessions = count() if traffic.session_calls > 1 else repeat(None)
    while in_all < MOST_UNITS:
        down = case.outage and int(now - rollout.step_started_at) in OUTAGE
        batch = max(10, in_step // 10)
        groups = arrivals(draw, traffic, rollout, batch)
        for canary, revision, size in (group for group in groups if group[2]):
            faults = 0.5 if down else case.canary_faults if canary else FAULTS
            units = possible_units(canary, faults, revision, traffic.session_calls)
            for record, outcome in draw.choices(units, k=size):
                if is_fresh_draw(rollout, record):
                    tally.add(outcome, next(sessions))
        now += batch * traffic.session_calls / CALLS_PER_SECOND
        canary_units, in_step, in_all = canary_units + groups[0][2], in_step + batch, in_all + batch
        match next_step(rollout, Evidence(rollout, total([tally.counts()])), Conditions(), now):
            case RollBack():
                return Run(RolloutState.ROLLED_BACK, canary_units)
            case Advance():
                route = transitions.advanced(route, replace(change, at=now))
                if route.stable == CANARY.version:
                    return Run(RolloutState.PROMOTED, canary_units)
                rollout = transitions.active_rollout(route)
                tally, in_step = Tally(rollout.window), 0
    return Run(RolloutState.RUNNING, canary_units)


def simulate_fixed_threshold(case: Case, seed: int) -> Run:
    """The usual rule, on single calls: each minute at 99% success or better is a step up, and the
    fifth below it is a roll-back. It watches faults only."""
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


def share(endings: list[Run], state: RolloutState) -> float:
    return sum(ending.state is state for ending in endings) / len(endings)


def median_units(endings: list[Run]) -> float:
    return statistics.median(ending.canary_units for ending in endings)


def print_row(rule: str, case: Case, endings: list[Run]) -> None:
    states = RolloutState.ROLLED_BACK, RolloutState.PROMOTED, RolloutState.RUNNING
    shares = " | ".join(f"{share(endings, state):.1%}" for state in states)
    print(f"| {case.name} | {rule} | {shares} | {median_units(endings):,.0f} |", flush=True)


def main(rollouts: int) -> None:
    print("| Canary | Traffic | Rolled back | Promoted | Still held | Median canary units |")
    print("|---|---|---|---|---|---|")
    for case in (HEALTHY, IN_OUTAGE, FAILS_HALF, FAILS_FIFTH):
        for traffic in TRAFFIC:
            print_row(traffic.name, case, [simulate(case, traffic, n) for n in range(rollouts)])
        fixed = [simulate_fixed_threshold(case, n) for n in range(rollouts)]
        print_row("fixed 99% threshold, single calls", case, fixed)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
