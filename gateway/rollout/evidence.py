"""Decides for each signal whether the canary is worse, no worse, or still undecided.

This applies the tests of sequential.py to a step's totals. The threshold for "worse" has a
Bonferroni correction for the number of signals, steps and skills.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal

from skillway.contracts.rollout import Carried, Rollout, Source
from skillway.contracts.route import Route
from skillway.gateway.rollout.counts import Counts, Totals, total, totals_by_skill
from skillway.gateway.rollout.sequential import (
    Sample,
    log_mean,
    log_odds_no_worse,
    log_odds_worse,
    stakes_on_worse,
)
from skillway.gateway.store.scores import ScoreSum
from skillway.gateway.telemetry.signals import Signal, seconds_in, seconds_past

Unit = Literal["calls", "sessions"]

QUANTILES = {Signal.LATENCY_P50: 0.5, Signal.LATENCY_P90: 0.9, Signal.LATENCY_P99: 0.99}

# At most one healthy rollout in this many is rolled back, over all signals and steps.
_ODDS_TO_ROLL_BACK = 100
_ODDS_TO_PASS = 20
_ODDS_TO_LEAN = 10
_EARLY_TOLERANCE, _LAST_TOLERANCE = 0.05, 0.02
_LEAST_SAMPLE = 20
_MOST_NEEDED = 10_000_000


class Verdict(StrEnum):
    WORSE = "worse"
    PASSED = "passed"
    UNDECIDED = "undecided"
    # Watched, but not waited for: no model calls the skill, or what a model reads is unchanged.
    WATCHED = "watched"


@dataclass(frozen=True, slots=True)
class Reading:
    """One signal's samples and verdict."""

    signal: Signal
    canary: Sample
    stable: Sample
    verdict: Verdict
    # The larger of this step's value and that of all steps so far.
    log_odds_worse: float
    # The stable version, measured exactly as the canary is. For latency, `stable` counts one more
    # bucket as bad, which gives the canary its tolerance.
    par: Sample
    # For latency, the seconds from which a call counts as bad in `canary` and `par`.
    threshold: float | None
    # These three cover all steps so far.
    stakes: Sequence[float]
    all_canary: Sample
    all_stable: Sample


class Arm:
    """The totals of one of the two versions."""

    def __init__(self, totals: Totals, *, canary: bool, late: bool) -> None:
        self.units = self.tried = self.by_model = 0.0
        self.bad: defaultdict[Signal, float] = defaultdict(float)
        self._buckets: defaultdict[int, float] = defaultdict(float)
        for outcome, count in totals.outcomes.items():
            if (outcome.canary, outcome.late) == (canary, late):
                self.units += count
                self.tried += count * outcome.tried
                self.by_model += count * outcome.by_model
                for signal in outcome.bad:
                    self.bad[signal] += count
                if outcome.bucket is not None:
                    self._buckets[outcome.bucket] += count
        self._timed = sum(self._buckets.values())

    def sample(self, signal: Signal) -> Sample:
        among = self.by_model if signal is Signal.INVALID_ARGUMENTS else self.tried
        return Sample(self.bad[signal], among)

    def slower_than(self, bucket: int) -> Sample:
        return Sample(sum(n for at, n in self._buckets.items() if at > bucket), self._timed)

    def bucket_at(self, quantile: float) -> int:
        seen = 0.0
        for bucket in sorted(self._buckets):
            seen += self._buckets[bucket]
            if seen >= quantile * self._timed:
                return bucket
        return 0

    def seconds_at(self, quantile: float) -> float | None:
        return seconds_in(self.bucket_at(quantile)) if self._timed else None


class Evidence:
    """The evidence of a step, pooled over skills. With several skills, `skills` has each one's."""

    def __init__(
        self,
        rollout: Rollout,
        totals: Totals,
        scores: Sequence[ScoreSum] = (),
        skills: Mapping[str, "Evidence"] | None = None,
        *,
        late: bool = False,
        skills_called: int = 0,
    ) -> None:
        """`late` selects the later calls of long sessions, which can show harm but pass nothing.

        `skills_called` is nonzero only for the evidence of a single skill among several. It is the
        number of skills whose canary has had a call.
        """
        self.rollout = rollout
        self.totals = totals
        self.skills = skills or {}
        self.late = late
        self.canary = Arm(totals, canary=True, late=late)
        self.stable = Arm(totals, canary=False, late=late)
        self._scores = scores
        self._skills_called = skills_called
        self._earlier = (
            Carried() if late else rollout.carried_own if skills_called else rollout.carried
        )
        last = rollout.step >= len(rollout.steps) - 2
        self._tolerance = _LAST_TOLERANCE if last else _EARLY_TOLERANCE
        scored = (scores or rollout.judge) and not late
        self._signals = [signal for signal in Signal if scored or signal is not Signal.SCORE]

    @cached_property
    def readings(self) -> list[Reading]:
        return [self._read(signal) for signal in self._signals]

    @property
    def canary_seen(self) -> bool:
        return bool(self._earlier.calls or self._scores) or any(
            o.canary for o in self.totals.outcomes
        )

    def parts(self) -> list["Evidence"]:
        """The evidence that can show harm: the step's own calls, and long sessions' late calls."""
        parts = [self] if self.canary_seen else []
        if any(outcome.canary and outcome.late for outcome in self.totals.outcomes):
            parts.append(
                Evidence(self.rollout, self.totals, late=True, skills_called=self._skills_called)
            )
        return parts

    @cached_property
    def so_far(self) -> Carried:
        """The canary's calls in this step and the earlier ones."""
        events, earlier = self.totals.events, self._earlier
        live = self.rollout.source is Source.LIVE
        return Carried(
            calls=earlier.calls + events["canary_calls"],
            successes=earlier.successes + events["canary_successes"],
            live_successes=earlier.live_successes + live * events["canary_successes"],
            faults=earlier.faults + events["canary_faults"],
        )

    def carried_on(self) -> Carried:
        """What the next step inherits. Scores are left out, since the store keeps them by step."""
        kept = [r for r in self.readings if r.signal is not Signal.SCORE and r.all_canary.total]
        samples = {r.signal.value: (*astuple(r.all_canary), *astuple(r.all_stable)) for r in kept}
        stakes = {r.signal.value: [round(stake, 3) for stake in r.stakes] for r in kept}
        return replace(self.so_far, stakes=stakes, samples=samples)

    def leans_worse(self, reading: Reading) -> bool:
        return log_mean(reading.stakes) >= math.log(_ODDS_TO_LEAN * max(self._skills_called, 1))

    @property
    def judge_fails(self) -> bool:
        """Whether the judge fails on over a tenth of either side's answers.

        The sides are checked apart, since a judge may fail on just the answers that are wrong.
        """
        events = self.totals.events
        return any(
            events[f"unjudged_{arm}"] * 9 > events[f"judged_{arm}"] for arm in ("canary", "stable")
        )

    def rise_not_ruled_out(self, reading: Reading) -> float:
        """The smallest rise in the bad rate, from 0 to 1, that the data of all steps rule out."""

        def ruled_out(points: int) -> bool:
            odds = log_odds_no_worse(reading.all_canary, reading.all_stable, points / 100)
            return odds >= math.log(_ODDS_TO_PASS)

        return (1 + bisect_left(range(1, 100), True, key=ruled_out)) / 100

    @property
    def unit(self) -> Unit:
        """What most of the evidence is counted in. A breaking canary gets only sessions."""
        mostly_sessions = (
            self.totals.events["session_calls"]
            and self.totals.canary_sessions * 2 > self.canary.units
        )
        only_sessions = self.late or (self.rollout.breaking and not self.rollout.shadowing)
        unseen = not self.canary.units and self.totals.events["session_calls"]
        return "sessions" if mostly_sessions or only_sessions or unseen else "calls"

    @property
    def outlasts_callers(self) -> bool:
        """Whether callers give up on the canary clearly more often than on the stable version.

        Such calls are no signal, or an impatient caller could roll a canary back. But a canary
        that hangs must not pass on the strength of the calls that it does answer.
        """
        ours, theirs = (
            self.totals.events["cut_short_canary"],
            self.totals.events["cut_short_stable"],
        )
        canary = Sample(ours, ours + self.canary.tried)
        stable = Sample(theirs, theirs + self.stable.tried)
        return log_odds_worse(canary, stable) >= math.log(_ODDS_TO_ROLL_BACK)

    def needed(self, reading: Reading) -> int:
        """Estimates the further samples that the canary needs, if it does as well as the stable."""
        if reading.verdict is not Verdict.UNDECIDED:
            return 0
        share = (self.rollout.weight or 50) / 100

        def passes(more: int) -> bool:
            canary = reading.canary.continued(more, reading.par.rate)
            stable = reading.stable.continued(more * (1 - share) / share, reading.stable.rate)
            return self._passes(reading.signal, canary, stable)

        return bisect_left(range(_MOST_NEEDED), True, key=passes)

    def _read(self, signal: Signal) -> Reading:
        stakes: Sequence[float] = self._earlier.stakes.get(signal, ())
        before = self._earlier.samples.get(signal, (0, 0, 0, 0))
        all_canary, all_stable, threshold = Sample(*before[:2]), Sample(*before[2:]), None
        if signal is Signal.SCORE:
            for step in range(self.rollout.step):
                canary, stable = self._scored(step)
                stakes = stakes_on_worse(canary, stable, stakes)
                all_canary, all_stable = all_canary + canary, all_stable + stable
            canary, stable = self._scored(self.rollout.step)
            par = stable
        elif signal in QUANTILES:
            limit = self.stable.bucket_at(QUANTILES[signal])
            # The canary has one bucket of tolerance.
            canary, stable = self.canary.slower_than(limit + 1), self.stable.slower_than(limit)
            par, threshold = self.stable.slower_than(limit + 1), seconds_past(limit + 1)
        else:
            canary, stable = self.canary.sample(signal), self.stable.sample(signal)
            par = stable
        stakes = stakes_on_worse(canary, stable, stakes)
        worse = max(log_odds_worse(canary, stable), log_mean(stakes))
        verdict = self._verdict(signal, canary, stable, worse)
        return Reading(
            signal,
            canary,
            stable,
            verdict,
            worse,
            par,
            threshold,
            stakes,
            all_canary + canary,
            all_stable + stable,
        )

    def _scored(self, step: int) -> tuple[Sample, Sample]:
        found = {s.canary: Sample(s.bad, s.units) for s in self._scores if s.step == step}
        return found.get(True, Sample()), found.get(False, Sample())

    def _verdict(self, signal: Signal, canary: Sample, stable: Sample, worse: float) -> Verdict:
        rollout = self.rollout
        tests = len(self._signals) * (len(rollout.steps) - 1) * max(self._skills_called, 1)
        if worse >= math.log(_ODDS_TO_ROLL_BACK * tests):
            return Verdict.WORSE
        # Only the pooled evidence of the step's own calls can pass a step.
        if self._skills_called or self.late:
            return Verdict.WATCHED
        if self._passes(signal, canary, stable):
            return Verdict.PASSED
        if signal is Signal.INVALID_ARGUMENTS and not (
            rollout.reworded and canary.total + stable.total
        ):
            return Verdict.WATCHED
        if signal is Signal.SCORE and not (rollout.judge and rollout.source is Source.LIVE):
            return Verdict.WATCHED
        return Verdict.UNDECIDED

    def _passes(self, signal: Signal, canary: Sample, stable: Sample) -> bool:
        if min(canary.total, stable.total) < _LEAST_SAMPLE:
            return False
        if signal is Signal.FAULTS:
            # A hanging call leaves no record until it times out, so count the canary's excess calls
            # in flight as faults.
            events = self.totals.events
            usual = events["in_flight_stable"] * canary.total / stable.total
            canary = canary.continued(max(events["in_flight_canary"] - usual, 0), 1)
        return log_odds_no_worse(canary, stable, self._tolerance) >= math.log(_ODDS_TO_PASS)


def evidence_of(
    members: Sequence[Route], published: Sequence[Counts], scores: Sequence[ScoreSum] = ()
) -> Evidence:
    """The evidence of the step under way, from the counts of all gateways."""
    rollouts = {route.skill: route.rollout for route in members if route.rollout}
    first = rollouts[members[0].skill]
    published = [counts for counts in published if counts.window == first.window]
    by_skill: defaultdict[str, list[ScoreSum]] = defaultdict(list)
    for each in scores:
        by_skill[each.skill].append(each)
    skills = {}
    if first.size > 1:
        totals = totals_by_skill(published)
        called = sum(
            bool(r.carried_own.calls + totals[s].events["canary_calls"])
            for s, r in rollouts.items()
        )
        skills = {
            s: Evidence(r, totals[s], by_skill[s], skills_called=max(called, 1))
            for s, r in rollouts.items()
        }
    return Evidence(first, total(published), by_skill[""], skills)
