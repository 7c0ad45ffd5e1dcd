"""Sends the answers of both versions to a rollout's judge, without saying which gave them."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from skillway.clock import Clock
from skillway.contracts import json_text
from skillway.contracts.errors import Code
from skillway.contracts.result import Result
from skillway.contracts.rollout import Rollout
from skillway.contracts.secrets import masked
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import COPIES, Allowance
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.rollout.own_identity import OWN
from skillway.gateway.rollout.stats import StatsCollector
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.scores import Score, Scores
from skillway.gateway.telemetry.auditing import shown_arguments
from skillway.gateway.telemetry.trials import Trial, trial_of
from skillway.tasks import Tasks

# Both limits apply to each side. A step needs scores from both sides, so the busier side must not
# crowd out the other.
_CALLS_PER_SECOND = 5
_MOST_UNDER_WAY = 100


@dataclass(slots=True)
class _Pace:
    """A token bucket, with a cap on the calls under way."""

    tokens: float = _CALLS_PER_SECOND
    counted_at: float = 0
    under_way: int = 0

    def take(self, now: float) -> bool:
        self.tokens = min(
            self.tokens + (now - self.counted_at) * _CALLS_PER_SECOND, _CALLS_PER_SECOND
        )
        self.counted_at = now
        if self.tokens < 1 or self.under_way >= _MOST_UNDER_WAY:
            return False
        self.tokens -= 1
        return True


@dataclass(frozen=True, slots=True)
class Judging:
    """Calls the judge in the background for a sample of successes, and stores its scores."""

    _dispatcher: Dispatcher
    _access: Access
    _catalogue: Catalogue
    _stats: StatsCollector
    _scores: Scores
    _tasks: Tasks
    _clock: Clock
    # Keyed by rollout and side, so that a busy rollout cannot crowd out a quiet one.
    _paces: LRUCache[tuple[str, bool], _Pace] = field(default_factory=lambda: LRUCache(10_000))

    def observe(self, record: CallRecord) -> None:
        rollout = record.plan.rollout if record.plan else None
        if not (rollout and rollout.judge) or record.result.error or record.replayed:
            return
        followed, trial = self._stats.of_skill(record.call.skill), trial_of(record)
        size = len(record.arguments_json or "") + len(record.result.data_json)
        if not (followed and trial) or size > self._access.limits.arguments_bytes - 1000:
            return
        pace = self._paces.setdefault((rollout.id, trial.canary), _Pace())
        with record.call.requester.allowance.separate() as allowance:
            if pace.take(self._clock.monotonic()) and allowance.try_take(COPIES * size):
                pace.under_way += 1
                events = followed.tallies.pooled.events
                task = self._tasks.spawn(self._judge(rollout, record, trial, events, allowance))
                task.add_done_callback(lambda _: setattr(pace, "under_way", pace.under_way - 1))
                allowance.hold_for(task)

    async def _judge(
        self,
        rollout: Rollout,
        record: CallRecord,
        trial: Trial,
        events: Counter[str],
        allowance: Allowance,
    ) -> None:
        assert record.plan and rollout.judge
        by = rollout.started_by
        identity = self._access.recall(by.caller, by.user, by.roles) if by else OWN
        await allowance.turn(len(record.result.data_json))
        call = Call(
            Requester(identity, allowance=allowance),
            rollout.judge,
            self._question(record),
            own_purpose=Purpose.JUDGE,
        )
        result = await self._dispatcher.dispatch(call)
        if result.error and result.error.code is Code.TOO_LARGE:
            return
        score, arm = _score_in(result), "canary" if trial.canary else "stable"
        events[f"unjudged_{arm}" if score is None else f"judged_{arm}"] += 1
        if score is not None:
            unit = record.plan.draw.unit or record.id
            given = Score(
                trial.id, record.id, record.call.skill, trial.step, trial.canary, unit, score
            )
            with contextlib.suppress(StoreDown):
                await self._scores.add([given], replacing=False)

    def _question(self, record: CallRecord) -> str:
        """The judge's arguments. Both versions' secrets are masked, so masks reveal no side."""
        skill, data = record.call.skill, json_text.loads_exactly(record.result.data_json)
        view = self._catalogue.snapshot.get(skill)
        for contract in view.contracts.values() if view else ():
            data = masked(data, contract.output_schema or {})
            if contract.has_secrets:
                data = contract.secrets.scrubbed(
                    data, json_text.loads(record.arguments_json or "{}")
                )
        arguments = json_text.Raw(shown_arguments(self._catalogue, record, valid=True))
        return json_text.dumps({"skill": skill, "arguments": arguments, "data": data})


def _score_in(result: Result) -> float | None:
    """A judge returns a number, or an object with the number in `score`."""
    data: Any = None if result.error else result.data
    score = data.get("score") if isinstance(data, dict) else data
    return float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None
