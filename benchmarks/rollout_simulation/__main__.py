"""Prints the tables of docs/judging.md."""

import argparse
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks.rollout_simulation import answers, builds, long_sessions, promotion, scores, steady
from benchmarks.rollout_simulation.calls import FAULTS
from benchmarks.rollout_simulation.runs import Run, median_units, share
from skillway.contracts.rollout import RolloutState


@dataclass(frozen=True)
class Row:
    canary: str
    traffic: str
    simulate: Callable[[int], Run]
    # A costly row runs only this fraction of the rollouts that were asked for.
    part: float = 1


def steady_rows() -> Iterator[Row]:
    for case in (steady.HEALTHY, steady.IN_OUTAGE, steady.FAILS_HALF, steady.FAILS_FIFTH):
        for traffic in steady.TRAFFIC:
            part = 1 / 3 if case.canary_faults == FAULTS else 1
            yield Row(case.name, traffic.name, partial(steady.simulate, case, traffic), part)
        fixed = partial(steady.simulate_fixed_threshold, case)
        yield Row(case.name, "fixed 99% threshold, single calls", fixed)


def session_rows() -> Iterator[Row]:
    for name, faults in (("healthy", FAULTS), ("fails every call", 1)):
        yield Row(name, "12 long sessions with bursts", partial(long_sessions.simulate, faults))


def build_rows() -> Iterator[Row]:
    for build, part in (
        (builds.HUNDRED, 1 / 3),
        (builds.ONE_BROKEN, 0.1),
        (builds.RARE_BROKEN, 0.1),
    ):
        yield Row(build.name, "single calls", partial(builds.simulate_busy, build), part)


def quiet_rows() -> Iterator[Row]:
    single = builds.SINGLE, builds.FAILS_TENTH, builds.FAILS_FIFTH
    for build in (*single, builds.THIRTY, builds.UNEVEN, builds.THIRTY_FAIL_FIFTH):
        part = 1 if build in single else 0.5
        yield Row(build.name, "40 calls a day", partial(builds.simulate_quiet, build), part)


def score_rows() -> Iterator[Row]:
    for case, part in ((scores.HALF_WRONG, 1), (scores.ALIKE, 1 / 6)):
        yield Row(case.name, "with a judge", partial(scores.simulate, case), part)


def answer_rows() -> Iterator[Row]:
    for case in (answers.WRONG_TENTH, answers.NOISY, answers.VARYING):
        yield Row(case.name, "replay", partial(answers.simulate_replay, case))
        yield Row(case.name, "shadow", partial(answers.simulate_shadow, case), 1 / 3)


def watch_rows() -> Iterator[Row]:
    for case in (*promotion.BROKEN, *promotion.SOUND):
        yield Row(case.name, "10 reads a second", partial(promotion.simulate, case), 1 / 3)


_ENDS = {
    "Rolled back": RolloutState.ROLLED_BACK,
    "Promoted": RolloutState.PROMOTED,
    "Aborted": RolloutState.ABORTED,
    "Still held": RolloutState.RUNNING,
}
_STEP_ENDS = {
    "Paused": RolloutState.PAUSED,
    "Passed": RolloutState.RUNNING,
    "Rolled back": RolloutState.ROLLED_BACK,
}
_TABLES = {
    "steady": (steady_rows, _ENDS),
    "sessions": (session_rows, _ENDS),
    "builds": (build_rows, _ENDS),
    "quiet": (quiet_rows, _ENDS),
    "scores": (score_rows, _ENDS),
    "answers": (answer_rows, _STEP_ENDS),
    "watch": (watch_rows, {"Undone": RolloutState.ROLLED_BACK}),
}


def print_table(rows: Iterator[Row], columns: Mapping[str, RolloutState], rollouts: int) -> None:
    heads = "Canary", "Traffic", "Rollouts", *columns, "Median units", "Most units"
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        runs = [row.simulate(seed) for seed in range(math.ceil(rollouts * row.part))]
        shares = (f"{share(runs, state):.1%}" for state in columns.values())
        units = f"{median_units(runs):,.0f}", f"{max(run.units for run in runs):,}"
        cells = row.canary, row.traffic, f"{len(runs):,}", *shares, *units
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rollout_simulation")
    parser.add_argument("rollouts", type=int, nargs="?", default=300, help="in a row, at most")
    parser.add_argument("--only", choices=_TABLES, action="append", help="a table to print")
    options = parser.parse_args()
    if options.rollouts < 1:
        parser.error("a row needs at least one rollout")
    for name in options.only or _TABLES:
        rows, columns = _TABLES[name]
        print_table(rows(), columns, options.rollouts)


if __name__ == "__main__":
    main()
