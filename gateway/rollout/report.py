"""The JSON documents in which a rollout is shown. docs/rollouts.md describes each field."""

import math
from typing import Any

from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import Route
from skillway.gateway.rollout.decision import soak_left, why_held
from skillway.gateway.rollout.evidence import QUANTILES, Arm, Evidence, Reading
from skillway.gateway.rollout.sequential import Sample

Document = dict[str, Any]


def status(route: Route, rollout: Rollout, evidence: Evidence | None, now: float) -> Document:
    """`evidence` is that of the step under way, if there is one."""
    live = figures(rollout, evidence) if evidence else {}
    reason = rollout.reason
    if evidence and rollout.state is RolloutState.RUNNING:
        reason = why_held(rollout, evidence, now)
    return {
        "skill": route.skill,
        "canary": rollout.canary,
        "stable": rollout.stable,
        "state": rollout.state.value,
        "weight": route.weights.get(rollout.canary, 0),
        "reason": reason,
        "steps": list(rollout.steps),
        "step": rollout.step,
        "shadowing": rollout.shadowing,
        "breaking": rollout.breaking,
        "started_at": rollout.started_at,
        "soak": rollout.soak,
        "needs": _needs(rollout, evidence, now) if evidence else None,
        "evidence": live.get("evidence", rollout.final_evidence),
        "shadow": live.get("shadow", rollout.shadow_report),
    }


def figures(rollout: Rollout, evidence: Evidence) -> Document:
    """What a route's history keeps of the evidence behind a change."""
    events = evidence.totals.events
    document: Document = {
        "evidence": {
            "weight": rollout.weight,
            "unit": evidence.unit,
            "canary": _arm(evidence.canary, events["shown_canary"]),
            "stable": _arm(evidence.stable, events["shown_stable"]),
            "signals": [_signal(evidence, reading) for reading in evidence.readings],
        }
    }
    if rollout.shadowing:
        document["shadow"] = _shadow(evidence)
    return document


def _needs(rollout: Rollout, evidence: Evidence, now: float) -> Document:
    return {
        "more": max(map(evidence.needed, evidence.readings)),
        "unit": evidence.unit,
        "seconds": math.ceil(soak_left(rollout, now)),
    }


def _arm(arm: Arm, shown: int) -> Document:
    return {
        "count": round(arm.units),
        "latency_ms": _latency(arm),
        "shown": shown,
        "picked": round(arm.by_model),
        "pick_rate": round(min(arm.by_model / shown, 1), 4) if shown else None,
    }


def _latency(arm: Arm) -> Document:
    seconds = {f"p{q * 100:.0f}": arm.seconds_at(q) for q in QUANTILES.values()}
    return {name: value and round(value * 1000, 1) for name, value in seconds.items()}


def _signal(evidence: Evidence, reading: Reading) -> Document:
    return {
        "name": reading.signal.value,
        "verdict": reading.verdict.value,
        "canary": _sample(reading.canary),
        "stable": _sample(reading.stable),
        "needs": evidence.needed(reading),
    }


def _sample(sample: Sample) -> Document:
    rate = round(sample.rate, 4) if sample.total else None
    return {"bad": round(sample.bad), "total": round(sample.total), "rate": rate}


def _shadow(evidence: Evidence) -> Document:
    events = evidence.totals.events
    return {
        "copied": round(evidence.canary.units),
        "skipped": events["skipped"],
        "refused": events["refused"],
        "compared": events["compared"],
        "differing": events["differing"],
        "fields": [
            {"path": path, "count": count}
            for path, count in evidence.totals.differing_fields.most_common(100)
        ],
        **{
            name: {"failures": round(sum(arm.bad.values())), "latency_ms": _latency(arm)}
            for name, arm in (("canary", evidence.canary), ("stable", evidence.stable))
        },
    }
