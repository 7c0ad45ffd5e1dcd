"""A rollout with a judge, which scores each success 0 or 1."""

import random
from collections import Counter
from dataclasses import dataclass

from benchmarks.rollout_simulation.calls import CALLS_PER_SECOND, FAULTS, possible_outcomes
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run
from benchmarks.rollout_simulation.steady import MOST_UNITS
from skillway.gateway.store.scores import ScoreSum


@dataclass(frozen=True)
class Case:
    name: str
    # The share of each version's answers that score 0.
    canary_wrong: float
    stable_wrong: float


HALF_WRONG = Case("scores 0 on half its calls, the stable version always 1", 0.5, 0)
ALIKE = Case("both score 0 on a tenth of their calls", 0.1, 0.1)


def simulate(case: Case, seed: int) -> Run:
    """Counts the canary's scored calls."""
    draw, controller = random.Random(f"{case.name}/{seed}"), Controller(judge="judge")
    # By step and side.
    scored: Counter[tuple[int, bool]] = Counter()
    wrong: Counter[tuple[int, bool]] = Counter()
    in_step = in_all = 0
    while (rollout := controller.rollout).active and in_all < MOST_UNITS:
        batch, weight = max(10, in_step // 10), rollout.weight / 100
        for _ in range(batch):
            canary = draw.random() < weight
            outcome = draw.choice(possible_outcomes(canary, FAULTS))
            controller.tallies.pooled.add(outcome)
            if not outcome.bad:
                rate = case.canary_wrong if canary else case.stable_wrong
                scored[rollout.step, canary] += 1
                wrong[rollout.step, canary] += draw.random() < rate
        in_all += batch
        sums = [ScoreSum("", *side, units, wrong[side]) for side, units in scored.items()]
        controller.tick(in_all / CALLS_PER_SECOND, sums)
        in_step = in_step + batch if controller.rollout.step == rollout.step else 0
    return Run(rollout.state, sum(units for (_, canary), units in scored.items() if canary))
