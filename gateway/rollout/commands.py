"""An operator's rollout commands.

An admin of any of a rollout's skills may look at it, pause it or end it. Starting it, resuming it
or promoting it takes an admin of all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from skillway.clock import Clock
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.route import Action, Route, members_of
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import ConsulError
from skillway.gateway.access import rules
from skillway.gateway.access.identity import Identity
from skillway.gateway.control.changes import conflict, require_revision
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.operations import Operations, Order
from skillway.gateway.rollout import report, transitions
from skillway.gateway.rollout.automatic import Automatic
from skillway.gateway.rollout.changed_fields import changed_fields
from skillway.gateway.rollout.conditions import ConditionsReader
from skillway.gateway.rollout.counts import Tallies
from skillway.gateway.rollout.decision import obstacle
from skillway.gateway.rollout.documents import ReplayResult, RolloutDocument
from skillway.gateway.rollout.evidence import Evidence, evidence_of
from skillway.gateway.rollout.gathering import Gatherer
from skillway.gateway.rollout.options import Request
from skillway.gateway.rollout.replay import Replayer
from skillway.gateway.rollout.starting import Starting
from skillway.gateway.rollout.transitions import rollout_of


class Verb(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    PROMOTE = "promote"
    ABORT = "abort"


_TRANSITIONS = {
    Verb.PAUSE: ("Paused", transitions.paused),
    Verb.RESUME: ("Resumed", transitions.resumed),
    Verb.PROMOTE: ("Promoted", transitions.promoted),
    Verb.ABORT: ("Aborted", transitions.aborted),
}


@dataclass(frozen=True, slots=True)
class Commands:
    """Starts, inspects and steers rollouts on behalf of an operator."""

    _operations: Operations
    _editor: RouteEditor
    _catalogue: Catalogue
    _starting: Starting
    _automatic: Automatic
    _gatherer: Gatherer
    _conditions: ConditionsReader
    _replayer: Replayer
    _clock: Clock

    async def status(self, skill: str) -> RolloutDocument:
        """The status of the skill's latest rollout."""
        route = self._operations.route(skill)
        blocked = self._automatic.blocked.get(skill)
        if route.rollout is None:
            message = blocked or f"{skill} has had no rollout. Start one first."
            raise Refusal(Code.NOT_FOUND, Stage.ROUTE, message)
        members = members_of(route, self._catalogue.routes)
        rollout, evidence = rollout_of(members[0]), await self._evidence(members)
        document = report.status(members, route, evidence, self._clock.time())
        if rollout.active and evidence is None:
            document["reason"] = "Held, since the gateways' counts cannot be read from Consul."
        elif rollout.active and (held := obstacle(rollout, self._conditions.read(members))):
            document["reason"] = held
        if blocked:
            document["reason"] += f" {blocked}"
        return document

    async def options(self, by: Identity, pattern: str, version: str) -> Request:
        """The options that a rollout would get from the config file and the defaults."""
        candidates = await self._starting.candidates(by, pattern, version)
        return self._starting.with_policy(candidates, Request(version))[1]

    async def start(self, order: Order, pattern: str, request: Request) -> str:
        """Returns the name of the rollout's first skill."""
        request.checked()
        candidates = await self._starting.candidates(order.by, pattern, request.version)
        return (await self._starting.start(order, candidates, request))[0].skill

    async def obey(
        self, order: Order, skill: str, verb: Verb, rollout_id: str | None = None
    ) -> None:
        """Applies the verb to the skill's rollout, which must have `rollout_id` if given."""
        known = self._operations.route(skill)
        # An edit that changes nothing, to learn of a rollout that another gateway has just started.
        seen = await self._editor.edit(skill, lambda route: route or known)
        transitions.active_rollout(seen)
        members = members_of(seen, self._catalogue.routes)
        if verb in (Verb.RESUME, Verb.PROMOTE) and any(
            m.skill not in order.by.grants.admin for m in members
        ):
            raise rules.forbidden(f"To {verb} a rollout takes an admin of all of its skills.")
        done, transition = _TRANSITIONS[verb]
        change = self._operations.change_by(order, Action.ROLLOUT, f"{done} by {order.by.caller}.")
        canaries = [await self._operations.contract(m.skill, rollout_of(m).canary) for m in members]
        if evidence := await self._evidence(members):
            change = replace(change, figures=report.figures(evidence.rollout, evidence))

        def revise(routes: Mapping[str, Route]) -> Sequence[Route]:
            require_revision(route := routes[skill], order.revision)
            transitions.active_rollout(route)
            if route.rollout_id != (rollout_id or seen.rollout_id):
                raise conflict(f"Another rollout of {skill} has just started. Look at it first.")
            for canary in canaries if verb is Verb.PROMOTE else ():
                self._operations.check_may_serve(
                    order.by, routes[canary.name], canary, allow_breaking=True
                )
            return transition(members_of(route, routes), change)

        await self._editor.edit_many([member.skill for member in members], revise)

    async def replay(self, by: Identity, pattern: str, request: Request) -> ReplayResult:
        """Runs a replay without a rollout. No route changes."""
        candidates = await self._starting.candidates(by, pattern, request.checked().version)
        change = self._operations.change_by(Order(by), Action.ROLLOUT, "")
        # Build a rollout that is never stored, on fresh routes so that a real rollout is no
        # obstacle.
        fresh = [
            replace(each, route=Route.first(each.route.skill, {each.stable.version: 100}, change))
            for each in candidates
        ]
        members = transitions.started("", fresh, request, change)
        for each in candidates:
            self._starting.require_healthy(each)
        rollout = rollout_of(members[0])
        tallies = Tallies(rollout.window, rollout.size)
        await self._replayer.run(
            [(each.stable, each.canary) for each in candidates], rollout.replay, tallies
        )
        evidence = evidence_of(members, [tallies.counts()])
        return {
            **report.replay(evidence.totals),
            "skills": [member.skill for member in members],
            "changed": [report.field_of(name) for name in changed_fields(rollout, evidence)],
        }

    async def _evidence(self, members: Sequence[Route]) -> Evidence | None:
        try:
            return await self._gatherer.evidence(members) if members[0].canary else None
        except ConsulError:
            return None
