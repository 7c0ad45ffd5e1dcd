"""Starts the rollouts that `auto` asks for. Every gateway tries, and compare-and-set picks one."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skillway.clock import Clock
from skillway.contracts.contract import Contract, contract_order
from skillway.contracts.errors import Refusal
from skillway.contracts.route import GATEWAY, Action, Change, Route, members_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.snapshot import SkillView, compatible
from skillway.gateway.access.access import Access
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Order
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.options import Request, policy_for
from skillway.gateway.rollout.own_identity import OWN
from skillway.gateway.rollout.starting import Starting
from skillway.gateway.rollout.transitions import Candidate
from skillway.gateway.upstream.balancer import Balancer

log = logging.getLogger(__name__)

# A process registers its skills one by one. Wait this long after the last, so that they share one
# rollout.
_SETTLE_SECONDS = 2


@dataclass(slots=True)
class Automatic:
    """Looks for new versions under an `auto` policy, and starts their rollouts."""

    _starting: Starting
    _editor: RouteEditor
    _catalogue: Catalogue
    _balancer: Balancer
    _access: Access
    _clock: Clock
    # By skill, why the rollout of its new version cannot start.
    blocked: dict[str, str] = field(default_factory=dict)

    async def check(self) -> None:
        """Call about every second."""
        blocked: dict[str, str] = {}
        for found in self._ready():
            # A skill that was added by a build which has since stopped has no healthy stable
            # version to compare with.
            candidates = [each for each in found if self._balancer.healthy(each.stable)]
            for each in (each for each in found if each not in candidates):
                blocked[each.route.skill] = (
                    f"{each.stable} has no healthy instance to compare {each.canary.version} with. "
                    f"To go on without a rollout, set the weight of {each.canary.version} to 100."
                )
            if not candidates:
                continue
            try:
                await self._start(candidates)
            except Refusal as refusal:
                first = candidates[0]
                # The refusal is no problem if another gateway has just started this rollout.
                if self._catalogue.routes[first.route.skill].canary != first.canary.version:
                    problem = f"The rollout of {first.canary} cannot start by itself: {refusal}"
                    blocked |= {each.route.skill: problem for each in candidates}
        for problem in sorted({*blocked.values()} - {*self.blocked.values()}):
            log.warning("%s", problem)
        self.blocked = blocked

    def _ready(self) -> list[list[Candidate]]:
        """The new versions that are ready, grouped by policy entry and by process."""
        policies, groups = self._access.config.rollouts, defaultdict(list)
        if not any(policy.auto for policy in policies):
            return []
        registering: set[str] = set()
        for name, view in self._catalogue.snapshot.items():
            for version, gained_at in view.gained_at.items():
                if self._clock.time() - gained_at < _SETTLE_SECONDS:
                    registering.update(instance.process for instance in view.instances[version])
            if (
                view.route
                and len(view.contracts) > 1
                and (canary := self._newest(view, view.route))
            ):
                policy = policy_for(name, policies)
                if policy and policy.auto:
                    process = min(instance.process for instance in view.instances[canary.version])
                    groups[id(policy), process].append(Candidate(view.route, view.stable, canary))
        return [
            sorted(found, key=lambda each: each.route.skill)
            for (_, process), found in groups.items()
            if process not in registering
            and all(self._balancer.healthy(each.canary) for each in found)
            and any(self._balancer.healthy(each.stable) for each in found)
        ]

    def _newest(self, view: SkillView, route: Route) -> Contract | None:
        """The latest version that is running, if it has had no rollout and may have one."""
        # A canary that is restarting still counts, or an older version would replace it.
        running = [c for v, c in view.contracts.items() if view.instances[v] or v == route.canary]
        newest = max([view.stable, *running], key=_registration)
        tried = (*route.weights, *route.withdrawn, *route.former, route.canary)
        if newest.version in tried or route.is_disabled(newest.version):
            return None
        return newest if compatible(view.stable, newest) else None

    async def _start(self, candidates: Sequence[Candidate]) -> None:
        versions = {each.canary.version for each in candidates}
        builds = {"+" + version.partition("+")[2] for version in versions}
        name = next(
            (min(same) for same in (versions, builds) if len(same) == 1 and same != {"+"}),
            "the new versions",
        )
        change = Change(
            Action.ROLLOUT, GATEWAY, f"Replaced by {name}, which is newer.", self._clock.time()
        )

        def make_way(routes: Mapping[str, Route]) -> list[Route]:
            older = {
                route.rollout_id: route
                for each in candidates
                if (route := routes[each.route.skill]).canary and route.canary == each.route.canary
            }
            return [
                r
                for route in older.values()
                for r in transitions.aborted(members_of(route, routes), change)
            ]

        self._starting.check(OWN, candidates, Request(name))
        if any(each.route.canary for each in candidates):
            await self._editor.edit_many([each.route.skill for each in candidates], make_way)
        await self._starting.start(Order(OWN), candidates, Request(name))


def _registration(contract: Contract) -> tuple[float, object]:
    return contract.registered_at, contract_order(contract)
