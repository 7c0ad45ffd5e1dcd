"""An operator's commands, with the checks that keep them from breaking callers."""

from collections.abc import Callable
from dataclasses import dataclass

from skillway.clock import Clock
from skillway.contracts.compatibility import breaking_changes
from skillway.contracts.contract import NAME, Contract
from skillway.contracts.documents import Unreadable
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Action, Change, Route, Weights
from skillway.contracts.times import iso_time
from skillway.contracts.versions import is_version, major_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.discovery.contract_store import ContractStore
from skillway.gateway.access.identity import Identity
from skillway.gateway.control import changes
from skillway.gateway.control.editing import RouteEditor, consul_down
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.jobs import JobRecords
from skillway.gateway.upstream.balancer import Balancer


@dataclass(frozen=True, slots=True)
class Order:
    """Who asks for a change and why, and optionally the revision that they last saw."""

    by: Identity
    reason: str = ""
    revision: int | None = None


class Operations:
    """Changes routes for operators. The caller must already have checked for an admin's role."""

    def __init__(
        self,
        editor: RouteEditor,
        catalogue: Catalogue,
        balancer: Balancer,
        contracts: ContractStore,
        audit: AuditLog,
        jobs: JobRecords,
        clock: Clock,
    ) -> None:
        self._editor = editor
        self._catalogue = catalogue
        self._balancer = balancer
        self._contracts = contracts
        self._audit = audit
        self._jobs = jobs
        self._clock = clock

    def change_by(self, order: Order, action: Action, usual_reason: str) -> Change:
        by, reason = order.by, order.reason or usual_reason
        return Change(action, by.caller, reason, self._clock.time(), user=by.user)

    def route(self, skill: str) -> Route:
        return self._existing(skill, self._catalogue.routes.get(skill))

    async def contract(self, skill: str, version: str) -> Contract:
        """The contract of any version that was ever registered."""
        contract = self._catalogue.contract(skill, version)
        if contract is None and NAME.fullmatch(skill) and is_version(version):
            try:
                contract = await self._contracts.fetch(skill, version)
            except ConsulError as error:
                raise consul_down(error) from None
            except Unreadable as error:
                raise changes.conflict(f"Cannot read {skill} {version}: {error}.") from None
        if contract is None:
            raise self._unknown(skill, version)
        return contract

    async def split(
        self, order: Order, skill: str, weights: Weights, allow_breaking: bool
    ) -> Route:
        changes.check_weights(weights)
        await self._balancer.settle([self._live(skill, version) for version in weights], 1)
        spelled = " ".join(f"{version}={weight:g}" for version, weight in weights.items())
        change = self.change_by(order, Action.SPLIT, spelled)

        def revise(route: Route | None) -> Route:
            changes.require_revision(route, order.revision)
            for version in filter(weights.get, weights):
                self.check_may_serve(order.by, route, self._live(skill, version), allow_breaking)
            return (
                changes.split(route, weights, change)
                if route
                else Route.first(skill, weights, change)
            )

        return await self._editor.edit(skill, revise)

    def check_may_serve(
        self, by: Identity, route: Route | None, contract: Contract, allow_breaking: bool
    ) -> None:
        """Refuses to give weight to a version that is off, unhealthy or breaking."""
        if route and route.is_disabled(contract.version):
            raise changes.conflict(f"{contract} is disabled. Enable it first.")
        if not self._balancer.healthy(contract):
            raise changes.conflict(f"{contract} has no healthy instance. Start one first.")
        if route is None or allow_breaking or contract.version in route.weights:
            return
        stable = self._catalogue.contract(route.skill, route.stable)
        if stable and (breaks := breaking_changes(stable, contract)):
            dependants = self.dependants(by, route.skill, major_of(stable.version))
            raise Refusal(
                Code.CONFLICT,
                Stage.ROUTE,
                f"{contract} would break callers of {stable.version}: "
                f"{'; '.join(map(str, breaks[:10]))}."
                + (f" Skills that depend on it: {', '.join(dependants)}." if dependants else "")
                + " If you allow a breaking version, only sessions that are shown it and callers "
                f"that ask for it get it while {stable.version} has weight.",
                details={"override": "allow_breaking"},
            )

    async def undo(self, order: Order, skill: str) -> Route:
        change = self.change_by(
            order, Action.UNDO, "Back to the route before the last split, rollout or deploy."
        )

        def revise(route: Route) -> Route:
            for point in route.undo_points[-1:]:
                if point.drained and not self._balancer.serves(skill, point.stable):
                    raise changes.conflict(
                        f"Undo would go back to {skill} {point.stable}, which was shut down in a "
                        "deploy and has no healthy instance. Start one first."
                    )
                if point.stable != route.stable and point.stable in route.disabled:
                    raise changes.conflict(
                        f"Undo would go back to {skill} {point.stable}, which is disabled. "
                        "Enable it first."
                    )
            for other in self.undone_with(route):
                target = (point := other.undo_points[-1]).stable
                gone = point.drained and not self._balancer.serves(other.skill, target)
                if target != other.stable and (gone or target in other.disabled | other.retired):
                    raise changes.conflict(
                        f"Undo takes back a whole rollout, and {other.skill} {target} is disabled, "
                        "retired or shut down. Bring it back first, or use split."
                    )
            return changes.undo(route, change)

        return await self._revise(order, skill, revise)

    def undone_with(self, route: Route) -> list[Route]:
        """The other routes that an undo of this one would change."""
        return changes.undone_with(route, self._catalogue.routes)

    async def disable(self, order: Order, skill: str, version: str | None) -> Route:
        if version:
            await self.contract(skill, version)
        change = self.change_by(order, Action.DISABLE, f"Disabled {version or 'every version'}.")
        return await self._revise(
            order, skill, lambda route: changes.disable(route, version, change)
        )

    async def enable(self, order: Order, skill: str, version: str | None) -> Route:
        if version:
            await self.contract(skill, version)
        change = self.change_by(order, Action.ENABLE, f"Enabled {version or 'every version'}.")
        return await self._revise(
            order, skill, lambda route: changes.enable(route, version, change)
        )

    async def retire(
        self, order: Order, skill: str, version: str | None, force: bool, since: float = 0
    ) -> Route:
        """Without `force`, this refuses a version with dependants, jobs or calls after `since`."""
        route = self.route(skill)
        if version:
            await self.contract(skill, version)
        if not force and version not in route.weights:
            await self._refuse_if_in_use(order.by, route, version, since)
        change = self.change_by(order, Action.RETIRE, f"Retired {version or 'every version'}.")

        def revise(route: Route) -> Route:
            if version in route.weights:
                raise changes.conflict(
                    f"{skill} {version} has weight. Split its traffic away first."
                )
            if version and version == route.canary:
                raise changes.conflict(f"{skill} {version} is in a rollout. Abort that first.")
            known = {*route.weights, *route.former, *self._catalogue.registered_versions(skill)}
            return changes.retire(route, [version] if version else known, change)

        return await self._revise(order, skill, revise)

    def dependants(self, by: Identity, skill: str, major: str | None) -> list[str]:
        """The live versions that depend on the skill. Those hidden from `by` are only counted."""
        found = [
            contract
            for view in self._catalogue.snapshot.values()
            for contract in view.contracts.values()
            if skill in contract.depends_on
            and major in (None, contract.depends_on[skill])
            and (view.instances[contract.version] or view.stable is contract)
        ]
        named = sorted(str(contract) for contract in found if contract.name in by.grants.skills)
        hidden = len(found) - len(named)
        return [*named, f"{hidden} that you may not see"] if hidden else named

    async def _refuse_if_in_use(
        self, by: Identity, route: Route, version: str | None, since: float
    ) -> None:
        major = major_of(version) if version else None
        replaced = any(major_of(weighted) == major for weighted in route.weights)
        dependants = [] if replaced else self.dependants(by, route.skill, major)
        since = max(since, self._audit.kept_since)
        callers = await self._audit.callers_of(route.skill, version, since)
        jobs = await self._jobs.unfinished(route.skill, version)
        if dependants or callers or jobs:
            raise Refusal(
                Code.CONFLICT,
                Stage.ROUTE,
                f"{route.skill} {version or ''}".rstrip() + " is still in use. "
                f"Skills that depend on it: {', '.join(dependants) or 'none'}. "
                f"Callers since {iso_time(since)[:16]} UTC: {', '.join(callers) or 'none'}. "
                f"Unfinished jobs: {jobs or 'none'}.",
                details={
                    "dependants": dependants,
                    "callers": callers,
                    "jobs": jobs,
                    "override": "force",
                },
            )

    async def _revise(self, order: Order, skill: str, revise: Callable[[Route], Route]) -> Route:
        def checked(route: Route | None) -> Route:
            changes.require_revision(route, order.revision)
            return revise(self._existing(skill, route))

        self.route(skill)
        return await self._editor.edit(skill, checked)

    def _existing(self, skill: str, route: Route | None) -> Route:
        if route:
            return route
        if skill in self._catalogue.snapshot:
            raise changes.conflict(f"{skill} has no route yet. Choose a version with a split.")
        raise self._unknown(skill, None)

    def _live(self, skill: str, version: str) -> Contract:
        view = self._catalogue.snapshot.get(skill)
        contract = self._catalogue.contract(skill, version)
        if view is None or contract is None:
            raise self._unknown(skill, version)
        if view.route and version in view.route.retired:
            raise changes.conflict(f"{contract} is retired. Enable it to bring it back.")
        return contract

    def _unknown(self, skill: str, version: str | None) -> Refusal:
        if view := self._catalogue.snapshot.get(skill):
            message = f"{skill} has no version {version!r}. It has {', '.join(view.contracts)}."
        else:
            message = f"There is no skill {skill[:80]!r}. Check its spelling."
        return Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)
