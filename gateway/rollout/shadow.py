"""Sends a copy of live calls to a candidate, and compares the two answers. No caller sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Refusal
from skillway.contracts.rollout import Rollout
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.plan import AcceptedCall, Plan, accepts
from skillway.gateway.calls.record import CallRecord, new_id
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.control.changes import conflict
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.rollout.comparison import compare, differing_paths
from skillway.gateway.rollout.counts import Tally
from skillway.gateway.rollout.observation import count_trial, is_fresh_draw
from skillway.gateway.rollout.transitions import is_harmless
from skillway.gateway.telemetry.auditing import Auditor
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

_MOST_COPIES = 64


@dataclass(slots=True)
class Shadow:
    _attempts: Attempts
    _policy: Policy
    _auditor: Auditor
    _tracing: Tracing
    _tasks: Tasks
    _clock: Clock
    _random: Random
    _copies: dict[str, int] = field(default_factory=dict)

    def copy(
        self, tallies: Sequence[Tally], rollout: Rollout, candidate: Contract, live: CallRecord
    ) -> None:
        if not is_fresh_draw(rollout, live) or not live.attempts or live.abandoned:
            return
        if not (live.plan and is_harmless(live.plan.contract, candidate)):
            return
        arguments, events = live.arguments_json or "{}", tallies[0].events
        with live.call.requester.allowance.separate() as allowance:
            room = allowance.try_take(COPIES * len(arguments) + len(live.result.data_json))
            if not room or self._copies.get(candidate.name, 0) >= _MOST_COPIES:
                events["skipped"] += 1
            elif not self._policy.may_run_on(live.call, candidate, arguments):
                events["skipped" if accepts(candidate, arguments) else "refused"] += 1
            else:
                self._copies[candidate.name] = self._copies.get(candidate.name, 0) + 1
                comparing = self._compare(tallies, rollout, candidate, live, allowance)
                allowance.hold_for(self._tasks.spawn(comparing))

    async def _compare(
        self,
        tallies: Sequence[Tally],
        rollout: Rollout,
        candidate: Contract,
        live: CallRecord,
        allowance: Allowance,
    ) -> None:
        assert live.plan
        try:
            copy = again = await self._run(rollout, candidate, live, allowance)
            for record in (live, copy):
                count_trial(tallies, rollout, record)
            if live.result.error or copy.result.error:
                return
            await allowance.turn(len(live.result.data_json))
            # The stable version is asked again only where that can tell noise from change.
            if differing_paths(live.result, copy.result):
                again = await self._run(None, live.plan.contract, live, allowance)
                await allowance.turn(len(live.result.data_json))
            tallies[0].add_comparison(
                compare(live.result, copy.result, again.result, live.plan.contract, candidate)
            )
        except Refusal:
            # The user's token has expired, or the candidate cannot use one.
            tallies[0].events["skipped"] += 1
        finally:
            self._copies[candidate.name] -= 1

    async def _run(
        self, rollout: Rollout | None, candidate: Contract, live: CallRecord, allowance: Allowance
    ) -> CallRecord:
        """Runs a copy and audits it, as evidence for the rollout if one is given."""
        requester = replace(
            live.call.requester, deadline=None, allowance=allowance, on_progress=None
        )
        call = structs.replace(
            live.call,
            requester=requester,
            idempotency_key=None,
            job=None,
            own_purpose=Purpose.SHADOW,
        )
        plan, now = structs.replace(Plan.only(candidate), rollout=rollout), self._clock.time()
        call_id, text = new_id(now, self._random), live.arguments_json
        token = await self._policy.access_token(requester.identity, candidate.name)
        with self._tracing.span(f"shadow {candidate.name}", None) as span:
            accepted = AcceptedCall(call_id, call, span, now, plan, text or "{}", token)
            loop = self._attempts.loop(accepted, lambda same, _: same, _refuse_to_change)
            await loop.run()
        outcomes = loop.outcomes()
        result = failures.result_of(call, span.trace_id, outcomes, False, lambda _: False)
        seconds = self._clock.time() - now
        record = CallRecord(
            call_id,
            span.trace_id,
            call,
            result,
            now,
            seconds,
            plan,
            text,
            outcomes,
            loop.no_instance,
        )
        self._auditor.call(record)
        return record


async def _refuse_to_change(contract: Contract) -> None:
    raise conflict(f"{contract} is not a read, so no copy may run on it.")
