"""Puts a rollout's evidence into words. No I/O."""

import math
from collections.abc import Sequence

from skillway.contracts.rollout import Rollout, Source
from skillway.gateway.rollout.evidence import QUANTILES, Evidence, Reading
from skillway.gateway.rollout.passing import doubt, listed, soak_left, undecided
from skillway.gateway.telemetry.signals import Signal

_WORDS = {
    Signal.FAULTS: "faults (crashes, timeouts, lost calls)",
    Signal.INVALID_OUTPUT: "invalid output",
    Signal.SKILL_ERRORS: "skill errors",
    Signal.INVALID_ARGUMENTS: "invalid arguments from the model",
}
_FEW_SESSIONS, _MANY_CALLS_EACH = 100, 15


def why_held(rollout: Rollout, evidence: Evidence, now: float) -> str:
    events = evidence.totals.events
    if rollout.source is Source.REPLAY:
        return f"Replaying recorded calls: {events['compared']:,} so far."
    if problem := doubt(rollout, evidence):
        return f"Held, since {problem}."
    waits = []
    if waiting := undecided(evidence):
        slowest = max(waiting, key=evidence.needed)
        unit = "distinct sessions" if evidence.unit == "sessions" else "calls"
        if slowest.signal is Signal.INVALID_ARGUMENTS:
            unit = "distinct sessions of a model"
        elif slowest.signal is Signal.SCORE:
            unit = f"scored {unit}"
        elif slowest.signal in QUANTILES and not slowest.canary.total:
            unit = f"successful {unit}"
        waits.append(f"about {evidence.needed(slowest):,} more {unit} on {rollout.canary_name}")
    if left := soak_left(rollout, now):
        waits.append(f"{math.ceil(left)} s more of soak time")
    text = f"Needs {' and '.join(waits)}." if waits else "This step has passed."
    sessions, calls = round(evidence.totals.sessions), events["session_calls"]
    if waiting and 0 < sessions < _FEW_SESSIONS and calls >= _MANY_CALLS_EACH * sessions:
        text += (
            f" {calls:,} calls came from only {sessions} sessions, which count once each. Name a "
            "session for each conversation, or give the rollout a deadline."
        )
    return text


def complaint(skill: str, evidence: Evidence, reading: Reading) -> str:
    """`skill` is empty for the pooled evidence."""
    rollout = evidence.rollout
    canary = f"{skill} {rollout.canary}" if skill else rollout.canary_name
    stable = rollout.stable if skill else rollout.stable_name
    among = "Among long-running sessions, " if evidence.late else ""
    if quantile := QUANTILES.get(reading.signal):
        ours, theirs = (arm.seconds_at(quantile) or 0 for arm in (evidence.canary, evidence.stable))
        return (
            f"{among}{canary} is slower: its p{quantile * 100:.0f} latency is about "
            f"{ours * 1000:,.0f} ms, against {theirs * 1000:,.0f} ms on {stable}."
        )
    samples = reading.all_canary, reading.all_stable
    if reading.signal is Signal.SCORE:
        scores = [f"{1 - sample.rate:.2f} over {sample.total:,.0f}" for sample in samples]
        return (
            f"{canary} had a lower score: a mean of {scores[0]}, against {scores[1]} on {stable}."
        )
    unit = "sessions" if reading.signal is Signal.INVALID_ARGUMENTS else evidence.unit
    shares = [f"{s.bad:,.0f} of {s.total:,.0f} {unit} ({s.rate:.1%})" for s in samples]
    return (
        f"{among}{canary} had {_WORDS[reading.signal]} in {shares[0]}, "
        f"against {shares[1]} on {stable}."
    )


def not_ruled_out(evidence: Evidence) -> str:
    faults = next(reading for reading in evidence.readings if reading.signal is Signal.FAULTS)
    points = evidence.rise_not_ruled_out(faults) * 100
    return f"The data could not rule out a rise in faults of up to {points:.0f} points."


def changed(rollout: Rollout, fields: Sequence[str]) -> str:
    names = fields if rollout.size > 1 else [name.partition(" ")[2] for name in fields]
    return (
        f"The {rollout.source} found that {rollout.canary_name} answers "
        f"differently in {listed(names)}. "
        "If you intended this, resume the rollout. Otherwise abort it."
    )
