"""A replay or a shadow of a skill whose answers hold noise, and perhaps a wrong total."""

import random
from dataclasses import dataclass

from benchmarks.rollout_simulation.calls import CALLS_PER_SECOND, FAULTS, STABLE, possible_outcomes
from benchmarks.rollout_simulation.controller import Controller
from benchmarks.rollout_simulation.runs import Run
from skillway.contracts import json_text
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.contracts.rollout import RolloutState
from skillway.gateway.rollout.comparison import compare, differing_paths
from skillway.gateway.rollout.counts import Tally

REPLAYED = 200
_MOST_COPIES = 60_000
_CRASH = Result(STABLE.name, "", error=Failure(Code.SKILL_CRASHED, Stage.EXECUTE, ""))


@dataclass(frozen=True)
class Case:
    name: str
    # The share of the canary's answers whose total is wrong.
    wrong: float = 0
    # Whether some fields differ in every answer, which makes a shadow ask the stable version twice.
    ids: bool = True


NOISY = Case("sound, with timestamps, random ids and fields that vary")
VARYING = Case("sound, with only fields that vary now and then", ids=False)
WRONG_TENTH = Case("the same noise, and a field wrong in one of ten answers", wrong=0.1)


def simulate_replay(case: Case, seed: int) -> Run:
    """Counts the calls that were compared. A run that is still `RUNNING` has passed the step."""
    draw, controller = random.Random(f"{case.name}/replay/{seed}"), Controller(replay=REPLAYED)
    tally = controller.tallies.pooled
    for call in range(REPLAYED):
        tally.add_comparison(compare(*_answers(draw, case, call)))
        _count_both(draw, tally, timed=False)
    tally.events["replay_done"] = 1
    controller.tick(REPLAYED / CALLS_PER_SECOND)
    return Run(controller.rollout.state, REPLAYED, controller.rollout.changed_fields)


def simulate_shadow(case: Case, seed: int) -> Run:
    """Counts the calls that were copied. A run that is still `RUNNING` has passed the step."""
    draw, controller = random.Random(f"{case.name}/shadow/{seed}"), Controller(shadow=True)
    tally, copies = controller.tallies.pooled, 0
    while (rollout := controller.rollout).shadowing and rollout.state is RolloutState.RUNNING:
        if copies > _MOST_COPIES:
            raise RuntimeError(f"The shadow has not ended after {copies} copies.")
        for _ in range(max(10, copies // 10)):
            _count_both(draw, tally, timed=True)
            live, copy, again = _answers(draw, case, copies)
            if not (live.error or copy.error):
                again = again if differing_paths(live, copy) else copy
                tally.add_comparison(compare(live, copy, again))
            copies += 1
        controller.tick(copies / CALLS_PER_SECOND)
    return Run(rollout.state, copies, rollout.changed_fields)


def _count_both(draw: random.Random, tally: Tally, *, timed: bool) -> None:
    for canary in (False, True):
        outcome = draw.choice(possible_outcomes(canary, FAULTS))
        if outcome.tried:
            tally.add(outcome._replace(by_model=False), timed=timed)


def _answers(draw: random.Random, case: Case, call: int) -> list[Result]:
    """Answers of the stable version, the canary and the stable version again, 80 ms apart."""
    start = call + draw.random()
    return [
        _answer(draw, case, start + 0.08 * turn, turn == 1 and draw.random() < case.wrong)
        for turn in range(3)
    ]


def _answer(draw: random.Random, case: Case, at: float, wrong: bool) -> Result:
    if draw.random() < FAULTS:
        return _CRASH
    data = {
        "total": 10 if wrong else 90,
        "cached": draw.random() < 0.02,
        "in_stock": draw.random() < 0.9,
        "region": draw.choice("ab"),
        "offers": ["spring"] * (draw.random() < 0.05),
    }
    if case.ids:
        data |= {"id": draw.getrandbits(48), "at": at, "second": int(at)}
    return Result(STABLE.name, "", json_text.dumps(data))
