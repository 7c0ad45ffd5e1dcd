"""Rollouts of many skills as one, and rollouts with a deadline and little traffic."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.rollout_simulation.calls import CALLS_PER_SECOND, FAULTS, possible_outcomes
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run

_DAY = 24 * 3600
_MOST_CALLS = 500_000


@dataclass(frozen=True)
class Build:
    name: str
    # How often each skill is called, relative to the others.
    popularity: Sequence[float] = (1,)
    faults: float = FAULTS
    # Whether the last skill fails every call on the canary.
    one_broken: bool = False


HUNDRED = Build("100 skills, healthy", [1] * 100)
ONE_BROKEN = Build("100 skills, one fails every call", [1] * 100, one_broken=True)
RARE_BROKEN = Build("100 skills, a rare one fails every call", [1] * 99 + [0.1], one_broken=True)
SINGLE = Build("healthy")
THIRTY = Build("30 skills, healthy", [1] * 30)
UNEVEN = Build("30 skills of uneven use, healthy", [1 / rank for rank in range(1, 31)])
FAILS_TENTH, FAILS_FIFTH = Build("fails 10%", faults=0.1), Build("fails 20%", faults=0.2)
THIRTY_FAIL_FIFTH = Build("30 skills, all fail 20%", [1] * 30, faults=0.2)


def simulate_busy(build: Build, seed: int) -> Run:
    """Counts the broken skill's calls on the canary, or those of all skills if none is broken."""
    draw, controller = random.Random(f"{build.name}/busy/{seed}"), Controller(len(build.popularity))
    units = in_step = in_all = 0
    while (rollout := controller.rollout).active and in_all < _MOST_CALLS:
        # Judging 100 skills costs as much as thousands of calls, so ticks are far apart.
        batch = max(300, in_step // 2)
        units, in_all = units + _call(draw, controller, build, batch), in_all + batch
        controller.tick(in_all / CALLS_PER_SECOND)
        in_step = in_step + batch if controller.rollout.step == rollout.step else 0
    return Run(rollout.state, units)


def simulate_quiet(build: Build, seed: int) -> Run:
    """All skills share 40 calls a day, under `--within 7d`. Counts the canary's calls."""
    draw = random.Random(f"{build.name}/quiet/{seed}")
    controller = Controller(len(build.popularity), within=7 * _DAY)
    # Both sizes divide the 28 calls of an early step.
    batch, units, in_all = 4 if len(build.popularity) == 1 else 14, 0, 0
    while controller.rollout.active:
        units, in_all = units + _call(draw, controller, build, batch), in_all + batch
        controller.tick(in_all * _DAY / 40)
    return Run(controller.rollout.state, units)


def _call(draw: random.Random, controller: Controller, build: Build, calls: int) -> int:
    weight, last, units = controller.rollout.weight / 100, controller.skills[-1], 0
    for skill in draw.choices(controller.skills, build.popularity, k=calls):
        canary = draw.random() < weight
        broken = build.one_broken and skill == last
        faults = FAULTS if not canary else 1 if broken else build.faults
        outcome = draw.choice(possible_outcomes(canary, faults))
        for tally in controller.tallies.of(skill):
            tally.add(outcome)
        units += canary and broken == build.one_broken
    return units
