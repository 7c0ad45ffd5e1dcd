"""What a rollout should do next, and why. Pure: the controller and the simulation both call it."""

from dataclasses import dataclass

from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import EVERY_VERSION
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.evidence import QUANTILES, Evidence, Reading, Verdict
from skillway.gateway.rollout.outcome import Signal

# Long enough for an instance to restart.
ABSENCE_SECONDS = 10

_WORDS = {
    Signal.FAULTS: "faults (crashes, timeouts, lost calls)",
    Signal.INVALID_OUTPUT: "invalid output",
    Signal.SKILL_ERRORS: "skill errors",
    Signal.INVALID_ARGUMENTS: "invalid arguments from the model",
}


@dataclass(frozen=True, slots=True)
class Hold:
    pass


@dataclass(frozen=True, slots=True)
class Advance:
    reason: str


@dataclass(frozen=True, slots=True)
class RollBack:
    reason: str


@dataclass(frozen=True, slots=True)
class Abort:
    """Ends the rollout for a reason that says nothing against the canary."""

    reason: str


def next_step(
    rollout: Rollout, evidence: Evidence, conditions: Conditions, now: float
) -> Hold | Advance | RollBack | Abort:
    if rollout.canary in conditions.disabled:
        return Abort(f"{rollout.canary} was disabled.")
    if conditions.stand_in not in (None, rollout.canary):
        return Abort(
            f"{conditions.stand_in} has replaced {rollout.stable}, against which "
            f"{rollout.canary} was being judged."
        )
    if _without_stable(rollout, conditions):
        return Hold()
    absent_since = conditions.canary_absent_since
    if absent_since is not None and now - absent_since >= ABSENCE_SECONDS:
        return RollBack(f"{rollout.canary} has had no healthy instance for {ABSENCE_SECONDS} s.")
    for part in (evidence, evidence.of_late_calls()):
        worst = max(part.readings, key=lambda reading: reading.log_odds_worse)
        if worst.verdict is Verdict.WORSE and absent_since is not None:
            return RollBack(f"{rollout.canary} has no healthy instance, and its calls are faults.")
        if worst.verdict is Verdict.WORSE:
            among = "Among long-running sessions, " if part.late else ""
            return RollBack(among + _complaint(rollout, part, worst))
    held = rollout.state is RolloutState.PAUSED or absent_since is not None
    if held or soak_left(rollout, now) or _undecided(evidence) or evidence.outlasts_callers:
        return Hold()
    where = "in the shadow" if rollout.shadowing else f"at {rollout.weight:g}%"
    return Advance(
        f"{rollout.canary} was no worse than {rollout.stable} {where}, "
        f"over {evidence.canary.units:,.0f} {evidence.unit}."
    )


def soak_left(rollout: Rollout, now: float) -> float:
    return max(rollout.step_started_at + rollout.soak - now, 0)


def obstacle(rollout: Rollout, conditions: Conditions) -> str | None:
    """What holds the rollout whatever its evidence says."""
    if problem := _without_stable(rollout, conditions):
        return f"Held, since {problem}."
    if conditions.canary_absent_since is not None:
        return f"Held, since {rollout.canary} has no healthy instance."
    return None


def why_held(rollout: Rollout, evidence: Evidence, now: float) -> str:
    if evidence.outlasts_callers:
        return (
            f"Held, since callers give up on {rollout.canary} far more often than on "
            f"{rollout.stable}. It may be slower than their deadlines allow."
        )
    waits = []
    if undecided := _undecided(evidence):
        slowest = max(undecided, key=evidence.needed)
        unit = "distinct sessions" if evidence.unit == "sessions" else "calls"
        if slowest.signal is Signal.INVALID_ARGUMENTS:
            unit = "distinct sessions of a model"
        elif slowest.signal in QUANTILES and not slowest.canary.total:
            unit = f"successful {unit}"
        waits.append(f"about {evidence.needed(slowest):,} more {unit} on {rollout.canary}")
    if left := soak_left(rollout, now):
        waits.append(f"{left:.0f} s more of soak time")
    return f"Needs {' and '.join(waits)}." if waits else "This step has passed."


def _without_stable(rollout: Rollout, conditions: Conditions) -> str | None:
    """Without the stable version there is nothing to compare with, or to go back to."""
    if conditions.disabled & {rollout.stable, EVERY_VERSION}:
        return f"{rollout.stable} is disabled"
    if conditions.stand_in:
        return f"{rollout.stable} has drained. {rollout.canary} serves its calls, unjudged"
    return None if conditions.stable_serves else f"{rollout.stable} has no healthy instance"


def _undecided(evidence: Evidence) -> list[Reading]:
    return [reading for reading in evidence.readings if reading.verdict is Verdict.UNDECIDED]


def _complaint(rollout: Rollout, evidence: Evidence, reading: Reading) -> str:
    if quantile := QUANTILES.get(reading.signal):
        canary, stable = (
            arm.seconds_at(quantile) or 0 for arm in (evidence.canary, evidence.stable)
        )
        return (
            f"{rollout.canary} is slower: its p{quantile * 100:.0f} latency is about "
            f"{canary * 1000:,.0f} ms, against {stable * 1000:,.0f} ms on {rollout.stable}."
        )
    unit = "sessions" if reading.signal is Signal.INVALID_ARGUMENTS else evidence.unit
    ours, theirs = (
        f"{sample.bad:,.0f} of {sample.total:,.0f} {unit} ({sample.rate:.1%})"
        for sample in (reading.canary, reading.stable)
    )
    return (
        f"{rollout.canary} had {_WORDS[reading.signal]} in {ours}, "
        f"against {theirs} on {rollout.stable}."
    )
