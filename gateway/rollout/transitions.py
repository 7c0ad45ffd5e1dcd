"""Each change of a rollout, as a function from one route to the next. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import DEFAULT_SOAK, DEFAULT_STEPS, Rollout, RolloutState
from skillway.contracts.route import Change, Route
from skillway.discovery.snapshot import compatible
from skillway.gateway.control.changes import conflict

_MOST_STEPS = 20
_LONGEST_SOAK = 30 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Request:
    version: str
    steps: Sequence[float] = DEFAULT_STEPS
    soak: float = DEFAULT_SOAK
    shadow: bool = False
    allow_breaking: bool = False


def started(
    route: Route, stable: Contract, canary: Contract, request: Request, change: Change
) -> Route:
    steps = checked_steps(request)
    _require_startable(route, canary)
    if request.shadow:
        _require_harmless(stable, canary)
    reworded = (stable.description, stable.input_schema, stable.examples) != (
        canary.description, canary.input_schema, canary.examples,
    )  # fmt: skip
    rollout = Rollout(
        canary.version,
        RolloutState.RUNNING,
        change.reason,
        stable.version,
        (0, *steps) if request.shadow else steps,
        soak=request.soak,
        breaking=not compatible(stable, canary),
        reworded=reworded,
        started_at=change.at,
    )
    # One undo point for the whole rollout, so that `undo` never lands on one of its steps.
    route = route.with_weights({stable.version: 100}).with_undo_point()
    return _at_step(route, rollout, 0, change)


def advanced(route: Route, change: Change) -> Route:
    rollout = _keeping_figures(active_rollout(route), change.figures)
    return _at_step(route, rollout, rollout.step + 1, change)


def promoted(route: Route, change: Change) -> Route:
    rollout = _keeping_figures(active_rollout(route), change.figures)
    return _at_step(route, rollout, len(rollout.steps) - 1, change)


def withdrawn(route: Route, change: Change, state: RolloutState) -> Route:
    """All calls go back. The undo point stays, so a hasty `undo` is harmless."""
    rollout = _keeping_figures(active_rollout(route), change.figures)
    return route.with_weights({rollout.stable: 100}).revised(
        change,
        rollout=replace(rollout, state=state, reason=change.reason),
        withdrawn=route.withdrawn | {rollout.canary},
    )


def set_to(route: Route, state: RolloutState, change: Change) -> Route:
    """Pauses or resumes. The step and its counts stay."""
    rollout = active_rollout(route)
    if rollout.state is state:
        raise conflict(f"The rollout of {route.skill} {rollout.canary} is already {state}.")
    return route.revised(change, rollout=replace(rollout, state=state, reason=change.reason))


def active_rollout(route: Route) -> Rollout:
    if route.rollout is None or not route.rollout.active:
        raise conflict(
            f"No rollout of {route.skill} is under way. "
            f"Start one: skillway rollout start {route.skill} VERSION"
        )
    return route.rollout


def checked_steps(request: Request) -> tuple[float, ...]:
    steps = (*request.steps, 100.0) if 100 not in request.steps else tuple(request.steps)
    rising = all(low < high for low, high in pairwise((0, *steps)))
    if not rising or steps[-1] != 100 or not 2 <= len(steps) <= _MOST_STEPS:
        problem = (
            f"Steps are 2 to {_MOST_STEPS} rising percentages that end at 100, such as "
            "5,25,50,100. To move all calls at once, use split."
        )
    elif not 0 <= request.soak <= _LONGEST_SOAK:
        problem = f"The soak time is 0 to {_LONGEST_SOAK:,} seconds."
    else:
        return steps
    raise Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, problem)


def _at_step(route: Route, rollout: Rollout, step: int, change: Change) -> Route:
    weight = rollout.steps[step]
    rollout = replace(
        rollout,
        state=RolloutState.PROMOTED if weight == 100 else rollout.state,
        reason=change.reason,
        step=step,
        step_started_at=change.at,
        step_revision=route.revision + 1,
        final_evidence=rollout.final_evidence if weight == 100 else None,
    )
    weighted = route.with_weights({rollout.stable: 100 - weight, rollout.canary: weight})
    # A version in the shadow has yet to earn the right to stand in after a plain deploy.
    cleared = route.withdrawn - {rollout.canary} if weight else route.withdrawn | {rollout.canary}
    return weighted.revised(change, rollout=rollout, withdrawn=cleared)


def _keeping_figures(rollout: Rollout, figures: Mapping[str, Any] | None) -> Rollout:
    kept = figures or {}
    report = kept.get("shadow") or rollout.shadow_report
    return replace(rollout, final_evidence=kept.get("evidence"), shadow_report=report)


def _require_startable(route: Route, canary: Contract) -> None:
    name = route.skill
    if route.rollout and route.rollout.active:
        raise conflict(
            f"A rollout of {name} {route.rollout.canary} is already {route.rollout.state}. "
            f"Wait for it, or end it: skillway rollout abort {name}"
        )
    if canary.version == route.stable:
        raise conflict(f"{canary} is already the stable version.")
    if route.weights.keys() - {route.stable, canary.version}:
        raise conflict(
            f"A canary is judged against one version, but {', '.join(route.weights)} have weight. "
            f"Choose one first: skillway split {name} {route.stable}=100"
        )
    for version in (canary.version, route.stable):
        if route.is_disabled(version):
            raise conflict(f"{name} {version} is disabled. Enable it first.")
        if version in route.retired:
            raise conflict(f"{name} {version} is retired. Enable it to bring it back.")


def _require_harmless(stable: Contract, canary: Contract) -> None:
    for contract in (stable, canary):
        if contract.effect != Effect.READ:
            raise conflict(
                f"Only read skills can be shadowed, since each call runs twice, and the effect of "
                f"{contract} is {contract.effect}. Leave out --shadow."
            )
    if canary.confirm:
        raise conflict(f"{canary} needs a person's yes for each call. Leave out --shadow.")
