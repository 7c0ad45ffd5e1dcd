"""Finds the skills that a rollout covers, checks that it can work, and starts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.rollout import Starter
from skillway.contracts.route import Action, Route
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access import rules
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity, Patterns
from skillway.gateway.control.changes import conflict, require_revision
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations, Order
from skillway.gateway.rollout import transitions
from skillway.gateway.rollout.options import Request, policy_for
from skillway.gateway.rollout.own_identity import OWN
from skillway.gateway.rollout.transitions import Candidate, is_harmless
from skillway.gateway.upstream.balancer import Balancer

_MOST_STARS = 3


@dataclass(frozen=True, slots=True)
class Starting:
    """Starts rollouts, for operators and for `Automatic`."""

    _operations: Operations
    _editor: RouteEditor
    _catalogue: Catalogue
    _balancer: Balancer
    _access: Access
    _random: Random

    async def candidates(self, by: Identity, pattern: str, version: str) -> list[Candidate]:
        """The matching skills that have the version, sorted by name. `by` must administer all."""
        if "*" not in pattern:
            rules.require_admin(by, pattern)
            route = self._operations.route(pattern)
            found = self._version_of(pattern, version)
            canaries = [found or await self._operations.contract(route.skill, version)]
        elif pattern.count("*") > _MOST_STARS or len(pattern) > 80:
            raise Refusal(
                Code.INVALID_ARGUMENTS, Stage.PARSE, "A pattern is a name with up to three * in it."
            )
        else:
            canaries = self._matching(by, pattern, version)
        routes = [self._operations.route(canary.name) for canary in canaries]
        return [
            Candidate(route, await self._operations.contract(route.skill, route.stable), canary)
            for route, canary in zip(routes, canaries, strict=True)
        ]

    async def start(
        self, order: Order, candidates: Sequence[Candidate], asked: Request
    ) -> Sequence[Route]:
        candidates, request = self.with_policy(candidates, asked)
        self._require_judge(order.by, request.judge)
        await self._balancer.settle(
            [c for each in candidates for c in (each.stable, each.canary)], 1
        )
        change = self._operations.change_by(
            order, Action.ROLLOUT, _announcement(candidates, request)
        )
        rollout_id, by = f"{self._random.getrandbits(48):012x}", order.by
        starter = None if by is OWN else Starter(by.caller, by.user, by.grants.roles)

        def revise(routes: Mapping[str, Route]) -> list[Route]:
            latest = [replace(each, route=routes[each.route.skill]) for each in candidates]
            require_revision(latest[0].route, order.revision)
            for each in latest:
                if each.route.stable != each.stable.version:
                    raise conflict(
                        f"The stable version of {each.route.skill} has just changed. Try again."
                    )
                if by is OWN and each.canary.version in (*each.route.withdrawn, *each.route.former):
                    raise conflict(f"{each.canary} has had its rollout.")
            started = transitions.started(rollout_id, latest, request, change, starter)
            for each in latest:
                self._require_serving(by, each, request)
            return started

        return await self._editor.edit_many([each.route.skill for each in candidates], revise)

    def check(self, by: Identity, candidates: Sequence[Candidate], asked: Request) -> None:
        """Raises what `start` would, except that a rollout under way is no obstacle."""
        candidates, request = self.with_policy(candidates, asked)
        self._require_judge(by, request.judge)
        for each in candidates:
            self._require_serving(by, each, request)

    def with_policy(
        self, candidates: Sequence[Candidate], asked: Request
    ) -> tuple[list[Candidate], Request]:
        """Fills in the config file's defaults that can apply, and takes the judge out."""
        policy = policy_for(candidates[0].route.skill, self._access.config.rollouts)
        request = asked.with_defaults(policy).checked()
        judged = [each for each in candidates if each.route.skill != request.judge]
        if not judged and asked.judge:
            raise conflict(f"{request.judge} cannot judge its own rollout. Name another judge.")
        if not judged:
            judged, request = list(candidates), replace(request, judge=None)
        if not any(is_harmless(each.stable, each.canary) for each in judged):
            request = replace(request, replay=asked.replay, shadow=asked.shadow)
        return judged, request

    def _matching(self, by: Identity, pattern: str, version: str) -> list[Contract]:
        wanted, routes = Patterns([pattern]), self._catalogue.routes
        found = (self._version_of(skill, version) for skill in sorted(routes) if skill in wanted)
        canaries = [each for each in found if each and each.version != routes[each.name].stable]
        if (
            any(canary.name not in by.grants.admin for canary in canaries)
            or not by.grants.admin.patterns
        ):
            raise rules.forbidden(
                f"{by.caller} is not an admin of every skill that {pattern} matches."
            )
        if not canaries:
            message = (
                f"No skill that {pattern} matches has a version "
                f"{version[:80]} beside its stable one."
            )
            raise Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)
        return canaries

    def _version_of(self, skill: str, version: str) -> Contract | None:
        view = self._catalogue.snapshot.get(skill)
        if view and version.startswith("+"):
            return next(
                (c for c in reversed(list(view.contracts.values())) if c.version.endswith(version)),
                None,
            )
        return view.contracts.get(version) if view else None

    def _require_judge(self, by: Identity, name: str | None) -> None:
        if not name:
            return
        if name not in by.grants.skills:
            raise rules.forbidden(
                f"{by.caller} may not call {name[:80]}, and so cannot make it a judge."
            )
        view = self._catalogue.snapshot.get(name)
        if view is None or view.route is None:
            raise conflict(f"There is no skill {name[:80]!r} to be the judge. Start it first.")
        judge = view.stable
        if any(
            view.contracts[v].effect != Effect.READ
            for v in view.route.weights
            if v in view.contracts
        ):
            raise conflict(f"A judge must be a read skill, and {name} is not.")
        if judge.confirm:
            raise conflict(f"{name} needs a person's yes for each call, so it cannot be a judge.")
        question: dict[str, object] = {"skill": "", "arguments": {}, "data": None}
        if unfit := [p for p in judge.input_problems(question) if not p.path]:
            raise conflict(f"A judge takes skill, arguments and data. {name} does not: {unfit[0]}.")

    def require_healthy(self, each: Candidate) -> None:
        for contract in (each.stable, each.canary):
            if not self._balancer.healthy(contract) or each.route.is_disabled(contract.version):
                raise conflict(
                    f"{contract} is disabled, or has no healthy instance. Start one first."
                )

    def _require_serving(self, by: Identity, each: Candidate, request: Request) -> None:
        self._operations.check_may_serve(by, each.route, each.canary, request.allow_breaking)
        if not self._balancer.healthy(each.stable):
            raise conflict(
                f"{each.stable} has no healthy instance, so there is "
                "nothing to compare with. Start one, or set the weight of "
                f"{each.canary.version} to 100."
            )


def _announcement(candidates: Sequence[Candidate], request: Request) -> str:
    what = (
        candidates[0].canary.version
        if len(candidates) == 1
        else f"{request.version} for {len(candidates)} skills"
    )
    steps = ",".join(f"{step:g}" for step in request.steps or ())
    before = [
        name
        for name, asked in (("a replay", request.replay), ("a shadow", request.shadow))
        if asked
    ]
    return (
        f"Started a rollout of {what} in steps of "
        f"{steps}{', after ' if before else ''}{' and '.join(before)}."
    )
