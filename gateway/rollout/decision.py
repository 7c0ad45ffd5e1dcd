"""What a rollout should do next, and why. Pure: the controller and the simulation both call it.

A rollout is a list of steps, each with its source of evidence. Whatever the source, a canary that
is shown to be worse is rolled back, on the pooled evidence or on any one skill's. The source
decides only what passes the step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from skillway.contracts.rollout import Rollout, RolloutState, Source
from skillway.contracts.route import EVERY_VERSION
from skillway.gateway.rollout import passing, reasons
from skillway.gateway.rollout.changed_fields import changed_fields
from skillway.gateway.rollout.conditions import Conditions
from skillway.gateway.rollout.evidence import Evidence, Verdict
from skillway.gateway.telemetry.signals import Signal

# Long enough for an instance to restart.
ABSENCE_SECONDS = 10
_SUCCESSES_BY_DEADLINE = 20


@dataclass(frozen=True, slots=True)
class Hold:
    """Changes nothing for now."""


@dataclass(frozen=True, slots=True)
class Advance:
    """Moves on to the next step."""

    reason: str


@dataclass(frozen=True, slots=True)
class Promote:
    """Skips whatever steps are left."""

    reason: str


@dataclass(frozen=True, slots=True)
class Pause:
    """Waits for an operator, since these fields of the answers have changed."""

    reason: str
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RollBack:
    """Gives all calls back to the stable version, since the canary is worse or gone."""

    reason: str


@dataclass(frozen=True, slots=True)
class Abort:
    """Ends the rollout although the canary has not been shown to be worse."""

    reason: str


@dataclass(frozen=True, slots=True)
class EndWatch:
    """Ends the watch that follows an automatic promotion."""

    reason: str


Move = Advance | Promote | Pause | RollBack | Abort | EndWatch


def next_step(
    rollout: Rollout, evidence: Evidence, conditions: Sequence[Conditions], now: float
) -> Hold | Move:
    if not rollout.active:
        return _after_promotion(rollout, evidence, conditions, now)
    if reason := _abort_reason(rollout, conditions):
        return Abort(reason)
    if _without_stable(rollout, conditions):
        return Hold()
    if reason := _gone(rollout, conditions, now) or _harm(rollout, evidence):
        return RollBack(reason)
    if rollout.state is RolloutState.PAUSED or obstacle(rollout, conditions):
        return Hold()
    if fields := changed_fields(rollout, evidence):
        return Pause(reasons.changed(rollout, fields), tuple(fields))
    if rollout.deadline is not None and now >= rollout.deadline:
        return _at_deadline(rollout, evidence)
    return _passed(rollout, evidence, now) or Hold()


def obstacle(rollout: Rollout, conditions: Sequence[Conditions]) -> str | None:
    """What holds the rollout whatever its evidence says."""
    if problem := _without_stable(rollout, conditions):
        return f"Held, since {problem}."
    for each in conditions:
        if each.canary_absent_since is not None:
            return f"Held, since {_named(rollout, each, each.canary)} has no healthy instance."
    return None


def _named(rollout: Rollout, conditions: Conditions, version: str) -> str:
    return version if rollout.size == 1 else f"{conditions.skill} {version}"


def _abort_reason(rollout: Rollout, conditions: Sequence[Conditions]) -> str | None:
    for each in conditions:
        if each.canary in each.disabled:
            return f"{_named(rollout, each, each.canary)} was disabled."
        if each.stand_in and each.stand_in != each.canary:
            return (
                f"{_named(rollout, each, each.stand_in)} has replaced {each.stable}, against which "
                f"{each.canary} was being judged."
            )
    return None


def _without_stable(rollout: Rollout, conditions: Sequence[Conditions]) -> str | None:
    """Without the stable version there is nothing to compare with, or to go back to."""
    for each in conditions:
        stable = _named(rollout, each, each.stable)
        if each.disabled & {each.stable, EVERY_VERSION}:
            return f"{stable} is disabled"
        if each.stand_in:
            return f"{stable} has drained. {each.canary} serves its calls, unjudged"
        if not each.stable_serves:
            return f"{stable} has no healthy instance"
    return None


def _gone(rollout: Rollout, conditions: Sequence[Conditions], now: float) -> str | None:
    for each in conditions:
        since = each.canary_absent_since
        if since is not None and now - since >= ABSENCE_SECONDS:
            return (
                f"{_named(rollout, each, each.canary)} has had no healthy "
                f"instance for {ABSENCE_SECONDS} s."
            )
    return None


def _harm(rollout: Rollout, evidence: Evidence) -> str | None:
    # Check each skill before the pooled evidence, so that the reason can name the skill.
    for skill, whole in (*evidence.skills.items(), ("", evidence)):
        for part in whole.parts():
            worst = max(part.readings, key=lambda reading: reading.log_odds_worse)
            if worst.verdict is Verdict.WORSE:
                return reasons.complaint(skill, part, worst)
    # Only a live step can show that the canary has had no success, since the successes of the
    # `first` step do not count here.
    unproven = rollout.source is Source.LIVE and not evidence.so_far.live_successes
    if unproven and evidence.totals.events["failed_only_on_canary"]:
        return (
            f"{rollout.canary_name} has had no success, and arguments that failed on it succeed on "
            f"{rollout.stable_name}."
        )
    return None


def _passed(rollout: Rollout, evidence: Evidence, now: float) -> Advance | None:
    canary, stable = rollout.canary_name, rollout.stable_name
    if rollout.source is Source.REPLAY:
        events = evidence.totals.events
        reason = f"A replay of {events['compared']:,} calls found no unexpected change in {canary}."
        if not events["compared"]:
            reason = f"No recorded call could be replayed, so {canary} goes on without that check."
        return Advance(reason) if events["replay_done"] else None
    if rollout.source is Source.FIRST or evidence.judge_fails:
        return None
    where = "in the shadow" if rollout.shadowing else f"at {rollout.weight:g}%"
    seen = f"over {evidence.canary.units:,.0f} {evidence.unit}"
    if rollout.step_deadline is not None and now >= rollout.step_deadline:
        return Advance(f"{canary} showed no harm {where}, {seen}, in the step's share of the time.")
    if (
        passing.soak_left(rollout, now)
        or passing.undecided(evidence)
        or passing.doubt(rollout, evidence)
    ):
        return None
    return Advance(f"{canary} was no worse than {stable} {where}, {seen}.")


def _at_deadline(rollout: Rollout, evidence: Evidence) -> Promote | Abort:
    """Promotes if no harm has shown, since there are too few calls to prove "no worse"."""
    if rollout.source is not Source.LIVE:
        # A promotion would skip the remaining steps at weight 0.
        return Abort(
            f"The time to decide is up, and {rollout.canary_name} is still at weight 0. "
            "Start it again with a later deadline."
        )
    successes = evidence.so_far.successes
    problem = passing.doubt(rollout, evidence) or _leaning(evidence)
    if not problem and successes < _SUCCESSES_BY_DEADLINE:
        problem = (
            f"{rollout.canary_name} has had only {successes} of the "
            f"{_SUCCESSES_BY_DEADLINE} successes that it needs"
        )
    if problem:
        return Abort(f"The time to decide is up, and {problem}. {reasons.not_ruled_out(evidence)}")
    return Promote(
        f"The time to decide is up. {rollout.canary_name} has had {successes:,} successes, and no "
        f"signal leans worse. {reasons.not_ruled_out(evidence)}"
    )


def _leaning(evidence: Evidence) -> str | None:
    for skill, part in (*evidence.skills.items(), ("", evidence)):
        for reading in part.readings if part.canary_seen else ():
            if part.leans_worse(reading):
                return (
                    "a signal leans worse: "
                    f"{reasons.complaint(skill, part, reading).removesuffix('.')}"
                )
    if (
        evidence.rollout.judge
        and not next(r for r in evidence.readings if r.signal is Signal.SCORE).all_canary.total
    ):
        return f"{evidence.rollout.judge} has scored none of the canary's answers"
    return None


def _after_promotion(
    rollout: Rollout, evidence: Evidence, conditions: Sequence[Conditions], now: float
) -> Hold | Move:
    if rollout.watch_until is None:
        return Hold()
    if now >= rollout.watch_until:
        return EndWatch(rollout.reason)
    if not all(
        each.stable_serves and each.disabled.isdisjoint({each.stable, EVERY_VERSION})
        for each in conditions
    ):
        return Hold()
    for each in conditions:
        own = evidence.skills.get(each.skill, evidence).totals.events
        since = each.canary_absent_since
        gone = since is not None and now - since >= ABSENCE_SECONDS and own["rescued_while_absent"]
        if own["regressed"] or gone:
            return RollBack(
                "The promotion is undone: reads that fault on "
                f"{_named(rollout, each, each.canary)} "
                f"keep succeeding on {each.stable}."
            )
    return Hold()
