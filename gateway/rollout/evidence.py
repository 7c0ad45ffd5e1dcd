"""Weighs a step's totals: for each signal, is the canary worse, no worse, or is it too early?"""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from skillway.contracts.rollout import Rollout
from skillway.gateway.rollout.counts import Totals
from skillway.gateway.rollout.outcome import Signal, seconds_in
from skillway.gateway.rollout.sequential import Sample, log_odds_no_worse, log_odds_worse

QUANTILES = {Signal.LATENCY_P50: 0.5, Signal.LATENCY_P90: 0.9, Signal.LATENCY_P99: 0.99}

# Of healthy rollouts, at most one in so many is rolled back, over all signals and steps.
_ODDS_TO_ROLL_BACK = 100
_ODDS_TO_PASS = 20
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
    signal: Signal
    canary: Sample
    stable: Sample
    verdict: Verdict
    log_odds_worse: float
    # The canary's rate if it did just as well as the stable version.
    par: float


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
    def __init__(self, rollout: Rollout, totals: Totals, *, late: bool = False) -> None:
        self.totals = totals
        self.late = late
        self.canary = Arm(totals, canary=True, late=late)
        self.stable = Arm(totals, canary=False, late=late)
        self._rollout = rollout
        last = rollout.step >= len(rollout.steps) - 2
        self._tolerance = _LAST_TOLERANCE if last else _EARLY_TOLERANCE
        self.readings = [self._read(signal) for signal in Signal]

    def of_late_calls(self) -> "Evidence":
        return Evidence(self._rollout, self.totals, late=True)

    @property
    def unit(self) -> str:
        """What most of the evidence is counted in. A breaking canary gets only sessions."""
        mostly_sessions = self.totals.canary_sessions * 2 > self.canary.units
        only_sessions = self.late or (self._rollout.breaking and not self._rollout.shadowing)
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
        """About how many more the canary needs, if from now on it does as well as the stable."""
        if reading.verdict is not Verdict.UNDECIDED:
            return 0
        share = (self._rollout.weight or 50) / 100

        def passes(more: int) -> bool:
            canary = reading.canary.continued(more, reading.par)
            stable = reading.stable.continued(more * (1 - share) / share, reading.stable.rate)
            return self._passes(reading.signal, canary, stable)

        return bisect_left(range(_MOST_NEEDED), True, key=passes)

    def _read(self, signal: Signal) -> Reading:
        if signal in QUANTILES:
            limit = self.stable.bucket_at(QUANTILES[signal])
            # The canary has one bucket of tolerance.
            canary, stable = self.canary.slower_than(limit + 1), self.stable.slower_than(limit)
            par = self.stable.slower_than(limit + 1).rate
        else:
            canary, stable = self.canary.sample(signal), self.stable.sample(signal)
            par = stable.rate
        worse = log_odds_worse(canary, stable)
        judged_steps = len(self._rollout.steps) - 1
        awaited = self._rollout.reworded and canary.total + stable.total > 0
        if worse >= math.log(_ODDS_TO_ROLL_BACK * len(Signal) * judged_steps):
            verdict = Verdict.WORSE
        elif self._passes(signal, canary, stable):
            verdict = Verdict.PASSED
        elif signal is Signal.INVALID_ARGUMENTS and not awaited:
            verdict = Verdict.WATCHED
        else:
            verdict = Verdict.UNDECIDED
        return Reading(signal, canary, stable, verdict, worse, par)

    def _passes(self, signal: Signal, canary: Sample, stable: Sample) -> bool:
        if min(canary.total, stable.total) < _LEAST_SAMPLE:
            return False
        if signal is Signal.FAULTS:
            # A call that hangs leaves no record until it times out, so it must not pass unseen.
            events = self.totals.events
            usual = events["in_flight_stable"] * canary.total / stable.total
            canary = canary.continued(max(events["in_flight_canary"] - usual, 0), 1)
        return log_odds_no_worse(canary, stable, self._tolerance) >= math.log(_ODDS_TO_PASS)
