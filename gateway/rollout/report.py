"""Fills in the JSON forms of a rollout. docs/rollout-reference.md describes each field."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from skillway.contracts.rollout import Rollout, RolloutState, Source
from skillway.contracts.route import Route, plain_number
from skillway.contracts.times import iso_time
from skillway.gateway.rollout.counts import Totals
from skillway.gateway.rollout.documents import (
    ArmDocument,
    ChangedField,
    DifferingField,
    EvidenceDocument,
    Figures,
    LatencyDocument,
    LeftOut,
    Needs,
    ReadingDocument,
    ReplayDocument,
    RolloutDocument,
    SampleDocument,
    ShadowArm,
    ShadowDocument,
)
from skillway.gateway.rollout.evidence import QUANTILES, Arm, Evidence, Reading
from skillway.gateway.rollout.passing import soak_left
from skillway.gateway.rollout.reasons import why_held
from skillway.gateway.rollout.sequential import Sample
from skillway.gateway.rollout.transitions import rollout_of

_MOST_FIELDS = 100


def status(
    members: Sequence[Route], route: Route, evidence: Evidence | None, now: float
) -> RolloutDocument:
    """The rollout as seen from `route`. `evidence` is that of the step under way, if any."""
    first, rollout = rollout_of(members[0]), rollout_of(route)
    live: Figures = figures(first, evidence) if evidence else {}
    reason = first.reason
    if evidence and first.state is RolloutState.RUNNING:
        reason = why_held(first, evidence, now)
    shown = live.get("evidence", cast(EvidenceDocument | None, first.final_evidence))
    return {
        "id": route.rollout_id,
        "skill": route.skill,
        "revision": route.revision,
        "skills": [member.skill for member in members],
        "versions": [
            {"skill": m.skill, "stable": rollout_of(m).stable, "canary": rollout_of(m).canary}
            for m in members
        ],
        "uncalled": shown.get("uncalled", []) if shown else [],
        "canary": rollout.canary,
        "stable": rollout.stable,
        "state": first.state,
        "weight": plain_number(route.weights.get(rollout.canary, 0)),
        "reason": reason,
        "steps": [plain_number(weight) for weight in first.steps],
        "sources": [replace(first, step=step).source for step in range(len(first.steps))],
        "step": first.step,
        "skipped": list(first.skipped),
        "shadowing": first.shadowing,
        "breaking": first.breaking,
        "started_at": iso_time(first.started_at),
        "soak": first.soak,
        "deadline": iso_time(first.deadline) if first.deadline and first.active else None,
        "watched_until": iso_time(first.watch_until) if first.watch_until else None,
        "judge": first.judge,
        "first": list(first.first),
        "accept": list(first.accept),
        "changed": [field_of(name, route.skill) for name in first.changed_fields],
        "needs": _needs(first, evidence, now) if evidence else None,
        "evidence": shown,
        "shadow": live.get("shadow", cast(ShadowDocument | None, first.shadow_report)),
        "replay": live.get("replay", cast(ReplayDocument | None, first.replay_report)),
    }


def figures(rollout: Rollout, evidence: Evidence) -> Figures:
    """What a route's history keeps of the evidence behind a change."""
    events = evidence.totals.events
    document: Figures = {
        "evidence": {
            "weight": rollout.weight,
            "unit": evidence.unit,
            "canary": _arm(evidence.canary, events["shown_canary"]),
            "stable": _arm(evidence.stable, events["shown_stable"]),
            "signals": [_signal(evidence, reading) for reading in evidence.readings],
            "sent_back": events["sent_back"],
            "uncalled": [skill for skill, own in evidence.skills.items() if not own.so_far.calls],
        }
    }
    if rollout.shadowing:
        document["shadow"] = _shadow(evidence)
    elif rollout.source is Source.REPLAY:
        document["replay"] = replay(evidence.totals)
    return document


def replay(totals: Totals) -> ReplayDocument:
    return {
        "done": bool(totals.events["replay_done"]),
        "replayed": totals.events["compared"],
        "differing": totals.events["differing"],
        "fields": _fields(totals),
        "left_out": [_left_out(name, count) for name, count in sorted(totals.left_out.items())],
    }


def _left_out(name: str, count: int) -> LeftOut:
    skill, reason = name.split(" ", 1)
    return {"skill": skill, "reason": reason, "calls": count or None}


def field_of(name: str, skill: str = "") -> ChangedField:
    """`name` is a path, or a skill and a path with a space between."""
    named, _, path = name.rpartition(" ")
    return {"skill": named or skill, "path": path}


def _fields(totals: Totals) -> list[DifferingField]:
    """The fields in which the canary was the odd one out come first."""
    names = sorted(
        totals.differing_fields,
        key=lambda n: (-totals.odd_canary[n], -totals.differing_fields[n], n),
    )
    return [
        {
            **field_of(name),
            "count": totals.differing_fields[name],
            "only_canary": totals.odd_canary[name],
            "only_stable": totals.odd_stable[name],
        }
        for name in names[:_MOST_FIELDS]
    ]


def _needs(rollout: Rollout, evidence: Evidence, now: float) -> Needs:
    return {
        "more": max(map(evidence.needed, evidence.readings)),
        "unit": evidence.unit,
        "seconds": math.ceil(soak_left(rollout, now)),
    }


def _arm(arm: Arm, shown: int) -> ArmDocument:
    return {
        "count": round(arm.units),
        "latency_ms": _latency(arm),
        "shown": shown,
        "picked": round(arm.by_model),
        "pick_rate": round(min(arm.by_model / shown, 1), 4) if shown else None,
    }


def _latency(arm: Arm) -> LatencyDocument:
    p50, p90, p99 = (_milliseconds(arm.seconds_at(quantile)) for quantile in QUANTILES.values())
    return {"p50": p50, "p90": p90, "p99": p99}


def _milliseconds(seconds: float | None) -> float | None:
    return seconds and round(seconds * 1000, 1)


def _signal(evidence: Evidence, reading: Reading) -> ReadingDocument:
    return {
        "name": reading.signal,
        "verdict": reading.verdict,
        "canary": _sample(reading.canary),
        "stable": _sample(reading.par),
        "slower_than_ms": _milliseconds(reading.threshold),
        "needs": evidence.needed(reading),
    }


def _sample(sample: Sample) -> SampleDocument:
    rate = round(sample.rate, 4) if sample.total else None
    return {"bad": round(sample.bad), "total": round(sample.total), "rate": rate}


def _shadow(evidence: Evidence) -> ShadowDocument:
    events = evidence.totals.events
    return {
        "copied": round(evidence.canary.units),
        "skipped": events["skipped"],
        "refused": events["refused"],
        "compared": events["compared"],
        "differing": events["differing"],
        "fields": _fields(evidence.totals),
        "canary": _shadow_arm(evidence.canary),
        "stable": _shadow_arm(evidence.stable),
    }


def _shadow_arm(arm: Arm) -> ShadowArm:
    return {"failures": round(sum(arm.bad.values())), "latency_ms": _latency(arm)}


def with_all_skills(status: RolloutDocument, earlier: RolloutDocument) -> RolloutDocument:
    """A skill's route forgets a rollout when its next one starts. The record still has its part."""
    if len(status["skills"]) >= len(earlier["skills"]):
        return status
    reason = status["reason"]
    if (earlier["state"], status["state"]) == (RolloutState.PROMOTED, RolloutState.ROLLED_BACK):
        left = ", ".join(skill for skill in earlier["skills"] if skill not in status["skills"])
        reason += f" This did not take back {left}, which has had a later rollout."
    elif earlier["state"] == status["state"]:
        reason = earlier["reason"]
    return earlier | {
        "skill": status["skill"],
        "revision": status["revision"],
        "canary": status["canary"],
        "stable": status["stable"],
        "weight": status["weight"],
        "state": status["state"],
        "reason": reason,
        "watched_until": status["watched_until"],
    }
