"""What each of an operator's commands does to a route. No I/O."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.route import (
    EVERY_VERSION,
    Action,
    Change,
    Route,
    UndoPoint,
    Weights,
    members_of,
)


def check_weights(weights: Weights) -> None:
    if not all(0 <= weight <= 100 for weight in weights.values()):
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.ROUTE, "A weight is from 0 to 100 per cent.")
    if not math.isclose(total := sum(weights.values()), 100):
        message = f"The weights add up to {total:g}. Name every version, so that they make 100."
        raise Refusal(Code.INVALID_ARGUMENTS, Stage.ROUTE, message)


def split(route: Route, weights: Weights, change: Change) -> Route:
    # During a rollout, add no undo point. The rollout has its own, and `undo` must not restore a
    # step's weights after the rollout has ended.
    moved = (route if route.canary else route.with_undo_point()).with_weights(weights)
    zeroed = weights.keys() - moved.weights.keys()
    return _by_hand(moved, change, withdrawn=_withdrawn(route, moved.weights) | zeroed)


def undo_point(route: Route) -> UndoPoint:
    if not route.undo_points:
        raise conflict(
            f"{route.skill} has no split, rollout or deploy left to undo. A stand-in needs no "
            "undo: start the stable version again, and that takes its calls back."
        )
    return route.undo_points[-1]


def undo(route: Route, change: Change) -> Route:
    point = undo_point(route)
    if (
        (rollout := route.rollout)
        and rollout.state is RolloutState.PROMOTED
        and point.rollout == rollout.id != ""
    ):
        undone = rollout.ended(RolloutState.ROLLED_BACK, f"Undone by {change.by}. {change.reason}")
    else:
        undone = None
    return _by_hand(
        route.with_weights(point.weights, point.stable),
        change,
        withdrawn=_withdrawn(route, point.weights),
        retired=route.retired - point.weights.keys(),
        undo_points=route.undo_points[:-1],
        **({"rollout": undone} if undone else {}),
    )


def disable(route: Route, version: str | None, change: Change) -> Route:
    return route.revised(change, disabled=route.disabled | {version or EVERY_VERSION})


def enable(route: Route, version: str | None, change: Change) -> Route:
    """Enabling also takes back a retirement."""
    if version is None:
        retired = route.retired - route.weights.keys()
        # A version that was disabled for its own faults must not come back with the skill.
        lifted = {EVERY_VERSION} & route.disabled or route.disabled
        return route.revised(change, disabled=route.disabled - lifted, retired=retired)
    if EVERY_VERSION in route.disabled:
        raise conflict(f"All of {route.skill} is disabled. Enable it without naming a version.")
    only = {version}
    return route.revised(change, disabled=route.disabled - only, retired=route.retired - only)


def retire(route: Route, versions: Collection[str], change: Change) -> Route:
    retired = route.retired | set(versions)
    if not retired.isdisjoint(route.weights):
        return _by_hand(route, change, retired=retired)
    return route.revised(change, retired=retired)


def deploy(route: Route, weights: Weights, version: str, change: Change) -> Route:
    """`version` has stood in for the stable one, and now takes its place."""
    rollout = route.rollout
    if rollout and rollout.active:
        state = RolloutState.PROMOTED if version == rollout.canary else RolloutState.ABORTED
        rollout = rollout.ended(state, change.reason)
        route = replace(route, withdrawn=(route.withdrawn | {rollout.canary}) - {version})
    else:
        route = route.with_undo_point()
    points = tuple(replace(point, drained=True) for point in route.undo_points)
    return route.with_weights(weights, version).revised(change, rollout=rollout, undo_points=points)


def withdraw(route: Route, ended: Rollout, change: Change) -> Route:
    """Ends a rollout, and gives all calls to the stable version.

    The rollout's undo point stays, so that an `undo` right afterwards changes no weight.
    """
    return route.with_weights({ended.stable: 100}).revised(
        change, rollout=ended, withdrawn=route.withdrawn | {ended.canary}
    )


def with_members(before: Route | None, after: Route, routes: Mapping[str, Route]) -> list[Route]:
    """The changed route, then any other routes of its rollout that must change with it."""
    if before and after.change.action is Action.UNDO and not before.canary:
        return [after, *(undo(route, after.change) for route in undone_with(before, routes))]
    if before is None or before.rollout is None or after.rollout == before.rollout:
        return [after]
    was, now, change = before.rollout, after.rollout, after.change
    assert now
    others = [route for route in members_of(before, routes) if route.skill != before.skill]
    if was.active:
        reason = f"{now.reason.removesuffix('.')} on {after.skill}."
        return [
            after,
            *(
                withdraw(r, r.rollout.ended(RolloutState.ABORTED, reason), change)
                for r in others
                if r.rollout
            ),
        ]
    return [after, *(r.revised(change) for r in others if r.rollout and r.rollout.watch_until)]


def undone_with(route: Route, routes: Mapping[str, Route]) -> list[Route]:
    """The other routes whose latest undo point belongs to the same rollout as this route's."""
    rollout_id = route.undo_points[-1].rollout if route.undo_points and not route.canary else ""
    return [
        other
        for other in (routes.values() if rollout_id else ())
        if other is not route and other.undo_points and other.undo_points[-1].rollout == rollout_id
    ]


def require_revision(route: Route | None, revision: int | None) -> None:
    """Revision 0 stands for a skill that has no route yet."""
    if route and revision not in (None, route.revision):
        change = route.change
        raise conflict(
            f"The route of {route.skill} has moved on from revision {revision} to {route.revision} "
            f"({change.action} by {change.user or change.by}: {change.reason.removesuffix('.')}). "
            "Nothing was changed. Look at it again."
        )


def conflict(message: str) -> Refusal:
    return Refusal(Code.CONFLICT, Stage.ROUTE, message)


def _withdrawn(route: Route, weights: Weights) -> frozenset[str]:
    """Losing its weight by hand withdraws a version, and getting weight again ends that."""
    return route.withdrawn.union(route.weights).difference(weights)


def _by_hand(route: Route, change: Change, **fields: object) -> Route:
    """Revises the route for an operator, which aborts any rollout under way."""
    if route.rollout and route.rollout.active:
        reason = f"Ended by a {change.action} from {change.by}."
        fields["rollout"] = route.rollout.ended(RolloutState.ABORTED, reason)
    return route.revised(change, **fields)
