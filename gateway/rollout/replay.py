"""Runs recent calls again, twice on the stable version and once on the canary."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Stage
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.contracts.secrets import MASK
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity, is_oidc_caller
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.outcome import Ending
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.capacity.allowance import Allowance, Capacity
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.rollout.comparison import compare
from skillway.gateway.rollout.counts import Tallies
from skillway.gateway.rollout.decision import ABSENCE_SECONDS
from skillway.gateway.rollout.observation import count_trial
from skillway.gateway.rollout.transitions import is_harmless
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.audit_query import AuditQuery
from skillway.gateway.store.audit_rows import AuditRow, Kind

_PAUSE_SECONDS = 0.1
_MOST_AT_ONCE = 32
# The retries outlast the time after which an absent canary is rolled back.
_TRIES_FOR_AN_INSTANCE, _RETRY_SECONDS = ABSENCE_SECONDS + 5, 1
_TURNED_AWAY = (Ending.REFUSED, Ending.BUSY, Ending.LOST)
# Bounds the audit rows read for each call wanted, in case most calls are duplicates.
_ROWS_FOR_A_CALL = 50
# Only calls that the skill itself answered are replayed.
_OUTCOMES = ("success", Code.SKILL_ERROR)


class _Details(msgspec.Struct):
    arguments: msgspec.Raw = msgspec.Raw(b"null")
    roles: tuple[str, ...] = ()
    claims: dict[str, Any] = {}
    roles_cut: bool = False
    parent: str | None = None
    purpose: str | None = None


@dataclass(frozen=True, slots=True)
class _Recorded:
    identity: Identity
    arguments_json: str


@dataclass(frozen=True, slots=True)
class Replayer:
    """Replays calls from the audit log, and adds the comparisons to a rollout's tallies."""

    _audit: AuditLog
    _dispatcher: Dispatcher
    _access: Access
    _policy: Policy
    _capacity: Capacity

    async def run(
        self, pairs: Sequence[tuple[Contract, Contract]], calls: int, tallies: Tallies
    ) -> None:
        """Each pair is a stable version and its canary. Raises `Refusal` if the store fails."""
        slots = asyncio.Semaphore(_MOST_AT_ONCE)
        for stable, canary in (pair for pair in pairs if pair[0].name not in tallies.replayed):
            if not is_harmless(stable, canary):
                why = (
                    "it needs an approval"
                    if stable.confirm or canary.confirm
                    else "it is not a read"
                )
                tallies.pooled.left_out[f"{stable.name} {why}"] += 0
                continue
            if self._policy.needs_token(stable.name):
                tallies.pooled.left_out[f"{stable.name} it needs its user's token"] += 0
                continue
            recent = await self._recent(stable, canary, calls, tallies)
            async with asyncio.TaskGroup() as group:
                for recorded in recent:
                    await slots.acquire()
                    replaying = group.create_task(self._replay(recorded, stable, canary, tallies))
                    replaying.add_done_callback(lambda _: slots.release())
                    await asyncio.sleep(_PAUSE_SECONDS)
            tallies.replayed.add(stable.name)
        tallies.pooled.events["replay_done"] = 1

    async def _recent(
        self, stable: Contract, canary: Contract, calls: int, tallies: Tallies
    ) -> list[_Recorded]:
        """Up to `calls` distinct calls that can be replayed, the newest first."""
        query = AuditQuery(["*"], [("skill", stable.name), ("kind", Kind.CALL)], limit=500)
        found: dict[tuple[Any, ...], _Recorded] = {}
        left = calls * _ROWS_FOR_A_CALL
        while left > 0 and len(found) < calls:
            rows, before = await self._audit.find(query)
            for row in (row for row in rows if row.outcome in _OUTCOMES and len(found) < calls):
                details = msgspec.json.decode(row.details, type=_Details)
                text = str(details.arguments, "utf-8")
                if details.purpose:
                    continue
                if why := _unusable(text, stable, canary) or self._unrecorded(row, details):
                    tallies.pooled.left_out[f"{stable.name} {why}"] += 1
                    continue
                key = row.caller, row.user, json_text.canonical(json_text.loads_exactly(text))
                found.setdefault(key, _Recorded(self._identity(row, details), text))
            if before is None:
                break
            query, left = replace(query, before=before), left - len(rows)
        return list(found.values())

    def _unrecorded(self, row: AuditRow, details: _Details) -> str | None:
        rules = self._access.rules.of(row.skill)
        lacks = is_oidc_caller(row.caller) and rules.unrecorded(
            details.claims, not details.roles_cut
        )
        return "a rule reads a part of its token that was not recorded" if lacks else None

    def _identity(self, row: AuditRow, details: _Details) -> Identity:
        claims = {name: value for name, value in details.claims.items() if value is not None}
        identity = self._access.recall(row.caller, row.user, details.roles, claims)
        return replace(identity, grants=identity.grants.in_workflow) if details.parent else identity

    async def _replay(
        self, recorded: _Recorded, stable: Contract, canary: Contract, tallies: Tallies
    ) -> None:
        with Allowance(self._capacity, recorded.identity.caller) as allowance:
            requester = Requester(recorded.identity, allowance=allowance)

            async def run_on(contract: Contract) -> CallRecord:
                call = Call(
                    requester,
                    contract.name,
                    recorded.arguments_json,
                    version=contract.version,
                    own_purpose=Purpose.REPLAY,
                )
                return await self._run(call)

            first = await run_on(stable)
            if not first.ran and (error := first.result.error):
                why = _refusal(first) or f"the stable version gave {error.code}"
                tallies.pooled.left_out[f"{stable.name} {why}"] += 1
                return
            tried = await run_on(canary)
            away = "the canary had no instance" if _found_no_instance(tried) else None
            if unrun := away or _refusal(tried):
                tallies.pooled.left_out[f"{stable.name} {unrun}"] += 1
                return
            second = await run_on(stable)
            rollout = Rollout(canary.version, RolloutState.RUNNING, "", stable.version)
            for record in (first, tried):
                # Ignore latency, since the stable version may have cached these answers.
                count_trial(tallies.of(stable.name), rollout, record, timed=False)
            await allowance.turn(len(first.result.data_json))
            tallies.pooled.add_comparison(
                compare(first.result, tried.result, second.result, stable, canary)
            )
            tallies.of(stable.name)[-1].events["replayed"] += 1

    async def _run(self, call: Call) -> CallRecord:
        """Waits out a restart, which is neither a changed answer nor a reason to skip a call."""
        record = await self._dispatcher.record_of(call)
        for _ in range(_TRIES_FOR_AN_INSTANCE):
            if not _found_no_instance(record):
                break
            await asyncio.sleep(_RETRY_SECONDS)
            record = await self._dispatcher.record_of(call)
        return record


def _refusal(record: CallRecord) -> str | None:
    error = None if record.ran else record.result.error
    if error and error.stage is Stage.CONFIRM:
        return "it needs an approval"
    return "today's roles or rules refuse it" if error and error.stage is Stage.AUTHORIZE else None


def _found_no_instance(record: CallRecord) -> bool:
    """Whether no instance was healthy, or all that were tried refused before running the call."""
    if not record.attempts:
        return record.no_instance
    return not record.ran and all(attempt.ending in _TURNED_AWAY for attempt in record.attempts)


def _unusable(arguments_json: str, *contracts: Contract) -> str | None:
    if not arguments_json.startswith("{"):
        return "its arguments were cut"
    if any(contract.has_secrets for contract in contracts) and f'"{MASK}"' in arguments_json:
        return "its arguments are masked"
    return None
