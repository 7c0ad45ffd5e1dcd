"""Each change of a rollout, as a function from its skills' routes to their next ones. No I/O.

The routes are always sorted by name. The first holds the data that is stored only once, such as the
pooled evidence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.rollout import Rollout, RolloutState, Source, Starter
from skillway.contracts.route import Change, Route
from skillway.contracts.versions import major_of
from skillway.discovery.snapshot import compatible
from skillway.gateway.control import changes
from skillway.gateway.control.changes import conflict
from skillway.gateway.rollout.decision import (
    Abort,
    Advance,
    EndWatch,
    Move,
    Pause,
    Promote,
    RollBack,
)
from skillway.gateway.rollout.evidence import Evidence
from skillway.gateway.rollout.options import Request
from skillway.gateway.routing.choice import is_reworded

WATCH_SECONDS = 30 * 60


@dataclass(frozen=True, slots=True)
class Candidate:
    """One skill of a rollout that is about to start."""

    route: Route
    stable: Contract
    canary: Contract


def started(
    rollout_id: str,
    candidates: Sequence[Candidate],
    request: Request,
    change: Change,
    by: Starter | None = None,
) -> list[Route]:
    request = request.checked()
    assert request.steps and request.soak is not None
    for each in candidates:
        _require_startable(each.route, each.canary)
    wanted = {
        Source.REPLAY: request.replay,
        Source.SHADOW: request.shadow,
        Source.FIRST: request.first,
    }
    opening = tuple(source for source, asked in wanted.items() if asked)
    for source in (Source.REPLAY, Source.SHADOW):
        if source in opening:
            require_harmless(candidates, source)
    common = Rollout(
        "",
        RolloutState.RUNNING,
        change.reason,
        steps=(*[0.0] * len(opening), *request.steps),
        soak=request.soak,
        breaking=any(not compatible(each.stable, each.canary) for each in candidates),
        reworded=any(is_reworded(each.stable, each.canary) for each in candidates),
        started_at=change.at,
        id=rollout_id,
        size=len(candidates),
        asked_version=request.version,
        started_by=by,
        opening=opening,
        replay=request.replay or 0,
        judge=request.judge or None,
        first=tuple(request.first or ()),
        accept=tuple(request.accept or ()),
        within=request.within,
        deadline=request.within and change.at + request.within,
    )
    # One undo point for the whole rollout, so that `undo` never lands on one of its steps.
    return [
        _at_step(
            each.route.with_weights({each.stable.version: 100}).with_undo_point(rollout_id),
            replace(common, canary=each.canary.version, stable=each.stable.version),
            0,
            change,
        )
        for each in candidates
    ]


def moved(members: Sequence[Route], move: Move, evidence: Evidence, change: Change) -> list[Route]:
    """Carries out what the controller has decided."""
    # Going back over a breaking change always takes an operator.
    watched = all(
        not r.breaking and major_of(r.canary) == major_of(r.stable)
        for r in map(rollout_of, members)
    )

    def move_one(route: Route, rollout: Rollout, change: Change) -> Route:
        match move:
            case Advance() | Promote():
                own = evidence.skills.get(route.skill)
                rollout = replace(
                    rollout,
                    carried=evidence.carried_on() if route is members[0] else rollout.carried,
                    carried_own=own.carried_on() if own else rollout.carried_own,
                )
                step = rollout.step + 1 if isinstance(move, Advance) else len(rollout.steps) - 1
                if watched and step == len(rollout.steps) - 1:
                    rollout = replace(rollout, watch_until=change.at + WATCH_SECONDS)
                skipped = (*rollout.skipped, *range(rollout.step + 1, step))
                return _at_step(route, replace(rollout, skipped=skipped), step, change)
            case Pause():
                fields = move.fields if route is members[0] else ()
                return _paused(route, replace(rollout, changed_fields=fields), change)
            case EndWatch():
                return route.revised(change, rollout=replace(rollout, watch_until=None))
            case RollBack() | Abort():
                state = (
                    RolloutState.ABORTED if isinstance(move, Abort) else RolloutState.ROLLED_BACK
                )
                return changes.withdraw(route, rollout.ended(state, change.reason), change)

    return _each(members, change, move_one)


def promoted(members: Sequence[Route], change: Change) -> list[Route]:
    """An operator's promotion. The step under way counts as skipped too."""

    def promote(route: Route, rollout: Rollout, change: Change) -> Route:
        last = len(rollout.steps) - 1
        skipped = (*rollout.skipped, *range(rollout.step, last))
        return _at_step(route, replace(rollout, skipped=skipped), last, change)

    return _each(members, change, promote)


def aborted(members: Sequence[Route], change: Change) -> list[Route]:
    return _each(
        members,
        change,
        lambda route, r, c: changes.withdraw(route, r.ended(RolloutState.ABORTED, c.reason), c),
    )


def paused(members: Sequence[Route], change: Change) -> list[Route]:
    """A pause keeps the step and its counts."""
    _require_not(members[0], RolloutState.PAUSED)
    return _each(members, change, _paused)


def resumed(members: Sequence[Route], change: Change) -> list[Route]:
    """Resuming accepts the fields that caused the pause, and ends the `first` step."""
    _require_not(members[0], RolloutState.RUNNING)

    def resume(route: Route, rollout: Rollout, change: Change) -> Route:
        lasted = change.at - (rollout.paused_at or change.at)
        rollout = replace(
            rollout,
            state=RolloutState.RUNNING,
            reason=change.reason,
            accept=(*rollout.accept, *rollout.changed_fields),
            changed_fields=(),
            deadline=rollout.deadline and rollout.deadline + lasted,
            step_deadline=rollout.step_deadline and rollout.step_deadline + lasted,
            paused_at=None,
        )
        if rollout.source is Source.FIRST:
            return _at_step(route, rollout, rollout.step + 1, change)
        return route.revised(change, rollout=rollout)

    return _each(members, change, resume)


def rollout_of(route: Route) -> Rollout:
    assert route.rollout
    return route.rollout


def active_rollout(route: Route) -> Rollout:
    if route.rollout is None or not route.rollout.active:
        raise conflict(f"No rollout of {route.skill} is under way. Start one first.")
    return route.rollout


def is_harmless(stable: Contract, canary: Contract) -> bool:
    """Whether a call may be repeated on both versions: a read that needs no approval."""
    return all(each.effect == Effect.READ and not each.confirm for each in (stable, canary))


def require_harmless(candidates: Sequence[Candidate], source: Source) -> None:
    if any(is_harmless(each.stable, each.canary) for each in candidates):
        return
    contracts = candidates[0].stable, candidates[0].canary
    if len(candidates) > 1:
        cause = "none of these skills is one"
    elif changing := [contract for contract in contracts if contract.effect != Effect.READ]:
        cause = f"the effect of {changing[0]} is {changing[0].effect}"
    else:
        cause = f"{candidates[0].canary.name} needs a person's yes for each call"
    raise conflict(
        f"A {source} needs a read skill, since it runs calls again, "
        f"and {cause}. Start without the {source}."
    )


def _each(
    members: Sequence[Route], change: Change, revise: Callable[[Route, Rollout, Change], Route]
) -> list[Route]:
    first, *others = members
    figures, rollout = change.figures or {}, rollout_of(first)
    if figures and rollout.active:
        rollout = replace(
            rollout,
            final_evidence=figures.get("evidence"),
            shadow_report=figures.get("shadow") or rollout.shadow_report,
            replay_report=figures.get("replay") or rollout.replay_report,
        )
    plain = replace(change, figures=None)
    return [revise(first, rollout, change), *(revise(r, rollout_of(r), plain) for r in others)]


def _paused(route: Route, rollout: Rollout, change: Change) -> Route:
    rollout = replace(rollout, state=RolloutState.PAUSED, reason=change.reason, paused_at=change.at)
    return route.revised(change, rollout=rollout)


def _at_step(route: Route, rollout: Rollout, step: int, change: Change) -> Route:
    weight, within = rollout.steps[step], rollout.within
    rollout = replace(
        rollout,
        reason=change.reason,
        step=step,
        step_started_at=change.at,
        step_revision=route.revision + 1,
        # However many steps there are, the last judged one gets half of the time.
        step_deadline=change.at + within / max(10, 2 * (len(rollout.steps) - 2))
        if within and step < len(rollout.steps) - 2
        else None,
        final_evidence=rollout.final_evidence if weight == 100 else None,
    )
    if weight == 100:
        rollout = replace(rollout, state=RolloutState.PROMOTED, changed_fields=())
    elif rollout.source is Source.FIRST:
        reason = (
            f"{rollout.canary_name} is open only to {', '.join(rollout.first)}. Resume moves it on."
        )
        rollout = replace(rollout, state=RolloutState.PAUSED, reason=reason, paused_at=change.at)
    weighted = route.with_weights({rollout.stable: 100 - weight, rollout.canary: weight})
    # A canary at weight 0 is untested, so it must not stand in after a plain deploy.
    cleared = route.withdrawn - {rollout.canary} if weight else route.withdrawn | {rollout.canary}
    return weighted.revised(change, rollout=rollout, withdrawn=cleared)


def _require_not(route: Route, state: RolloutState) -> None:
    if (rollout := rollout_of(route)).state is state:
        raise conflict(
            f"The rollout {route.rollout_id} of {rollout.canary_name} is already {state}."
        )


def _require_startable(route: Route, canary: Contract) -> None:
    name = route.skill
    if route.rollout and route.rollout.active:
        raise conflict(
            f"A rollout of {name} {route.rollout.canary} is already {route.rollout.state}. "
            "Wait for it, or abort it."
        )
    if canary.version == route.stable:
        raise conflict(f"{canary} is already the stable version.")
    if route.weights.keys() - {route.stable, canary.version}:
        raise conflict(
            f"A canary is judged against one version, but {', '.join(route.weights)} have weight. "
            f"First set the weight of {route.stable} to 100."
        )
    for version in (canary.version, route.stable):
        if route.is_disabled(version):
            raise conflict(f"{name} {version} is disabled. Enable it first.")
        if version in route.retired:
            raise conflict(f"{name} {version} is retired. Enable it to bring it back.")
