"""Sends a copy of live calls to a candidate, and compares the two answers. No caller sees it."""

import re
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from msgspec import structs

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.rollout import Rollout
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.plan import AcceptedCall, Plan, accepts
from skillway.gateway.calls.record import CallRecord, new_id
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.control.changes import conflict
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.attempts import Attempts
from skillway.gateway.rollout.counts import Tally
from skillway.gateway.rollout.observation import is_fresh_draw, outcome_of
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

_MOST_COPIES = 64
_MOST_COMPARED = 10_000
# Other keys are likelier to be data, such as an address or an id, than the name of a field.
_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_LONGEST_PATH = 200
_ABSENT = object()


@dataclass(slots=True)
class Shadow:
    _attempts: Attempts
    _tracing: Tracing
    _tasks: Tasks
    _clock: Clock
    _random: Random
    _copies: dict[str, int] = field(default_factory=dict)

    def copy(self, tally: Tally, rollout: Rollout, candidate: Contract, live: CallRecord) -> None:
        if not is_fresh_draw(rollout, live) or not live.attempts or live.abandoned:
            return
        arguments = live.arguments_json or "{}"
        with live.call.requester.allowance.separate() as allowance:
            room = allowance.try_take(COPIES * len(arguments) + len(live.result.data_json))
            if not room or self._copies.get(candidate.name, 0) >= _MOST_COPIES:
                tally.events["skipped"] += 1
            elif not accepts(candidate, arguments):
                tally.events["refused"] += 1
            else:
                self._copies[candidate.name] = self._copies.get(candidate.name, 0) + 1
                comparing = self._compare(tally, rollout, candidate, live, allowance)
                allowance.hold_for(self._tasks.spawn(comparing))

    async def _compare(
        self,
        tally: Tally,
        rollout: Rollout,
        candidate: Contract,
        live: CallRecord,
        allowance: Allowance,
    ) -> None:
        try:
            copy = await self._run(candidate, live, allowance)
        finally:
            self._copies[candidate.name] -= 1
        for record in (live, copy):
            if outcome := outcome_of(rollout, record):
                tally.add(outcome._replace(by_model=False))
        if not live.result.error and not copy.result.error:
            await allowance.turn(len(live.result.data_json))
            paths = differing_fields(live.result.data_json, copy.result.data_json)
            tally.events.update(compared=1, differing=int(bool(paths)))
            tally.add_differing(paths)

    async def _run(self, candidate: Contract, live: CallRecord, allowance: Allowance) -> CallRecord:
        requester = replace(live.call.requester, deadline=None, allowance=allowance)
        call = structs.replace(
            live.call, requester=requester, idempotency_key=None, own_purpose=Purpose.SHADOW
        )
        plan, now = Plan.only(candidate), self._clock.time()
        call_id, text = new_id(now, self._random), live.arguments_json
        with self._tracing.span(f"shadow {candidate.name}", None) as span:
            accepted = AcceptedCall(call_id, call, span, now, plan, text or "{}")
            loop = self._attempts.loop(accepted, lambda same, _: same, _refuse_to_change)
            await loop.run()
        outcomes = loop.outcomes()
        result = failures.result_of(call, span.trace_id, outcomes, False, lambda _: False)
        seconds = self._clock.time() - now
        return CallRecord(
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


async def _refuse_to_change(contract: Contract) -> None:
    raise conflict(f"{contract} is not a read, so no copy may run on it.")


def differing_fields(live_json: str, copy_json: str) -> set[str]:
    """Paths such as `output.days[].high`, never values."""
    if live_json == copy_json:
        return set()
    paths = set()
    waiting: list[tuple[str, Any, Any]] = [
        ("output", json_text.loads(live_json), json_text.loads(copy_json))
    ]
    for path, one, other in waiting:
        room = len(waiting) < _MOST_COMPARED and len(path) < _LONGEST_PATH
        if room and isinstance(one, dict) and isinstance(other, dict):
            for key in one | other:
                step = key if _FIELD_NAME.fullmatch(key) else "*"
                waiting.append((f"{path}.{step}", one.get(key, _ABSENT), other.get(key, _ABSENT)))
        elif room and isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            waiting += [(f"{path}[]", *pair) for pair in zip(one, other, strict=True)]
        elif one != other or isinstance(one, bool) != isinstance(other, bool):
            paths.add(path)
    return paths
