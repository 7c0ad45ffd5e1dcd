"""Idempotency keys: who holds one, whether they are still alive, and what came of the call.

The writes of `claim`, `begin` and `complete` share transactions, which must not deadlock between
gateways. So a transaction first inserts its new keys, sorted by scope, and then changes only rows
that its own calls hold. Taking over a used key locks another call's row, and therefore has a
transaction to itself. A renewal skips the rows that are locked.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from skillway.contracts.contract import Effect
from skillway.gateway.store import bulk
from skillway.gateway.store.audit import insert_intents
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.database import Database
from skillway.gateway.store.group_commit import GroupCommit, Step
from skillway.gateway.store.tables import idempotency_keys as keys

KEPT_SECONDS = 24 * 3600
# A holder that has not renewed its claim for this long is taken to be dead.
LEASE_SECONDS = 5
# The owner of a key that was given back.
NO_OWNER = ""
# The `created_at` of a key that a job holds, so that it neither lapses nor expires.
_NEVER = 1e15


@dataclass(frozen=True, slots=True)
class EarlierCall:
    """What a repeat learns of the call that holds its key, or has used it up."""

    fingerprint: str
    running: bool
    result: bytes | None


@dataclass(frozen=True, slots=True)
class KeyRow:
    fingerprint: str
    owner: str
    created_at: float
    alive_until: float
    result: bytes | None
    # The riskiest effect that may have started under this key.
    effect: str

    def check(self, fingerprint: str, now: float, since_outage: float) -> Effect | EarlierCall:
        """What a new call finds: the earlier one, or a free key and what has started under it.

        `since_outage` is the seconds since the store last failed. Holders could not renew their
        claims meanwhile, so they get one more lease's time before they are taken to be dead.
        """
        if self.created_at < now - KEPT_SECONDS:
            return Effect.READ
        if self.result is not None:
            return EarlierCall(self.fingerprint, False, self.result)
        if self.owner == NO_OWNER:
            same = self.fingerprint == fingerprint
            return Effect(self.effect) if same else EarlierCall(self.fingerprint, False, None)
        if self.alive_until <= now and self.effect == Effect.READ:
            return Effect.READ
        running = max(self.alive_until, self.created_at) > now or since_outage < LEASE_SECONDS
        return EarlierCall(self.fingerprint, running, None)


_ROW = [keys.c[name] for name in KeyRow.__slots__]

_INSERT = (
    "INSERT INTO idempotency_keys (scope, fingerprint, owner, created_at, alive_until, effect) "
    "VALUES {rows} ON CONFLICT DO NOTHING"
)
_FIND = (
    f"SELECT scope, {', '.join(KeyRow.__slots__)} FROM (VALUES {{rows}}) AS given "
    "CROSS JOIN idempotency_keys WHERE scope = column1"
)
_IF_OWNED = "FROM (VALUES {rows}) AS given WHERE scope = column1 AND owner = column2"
_BEGIN = f"UPDATE idempotency_keys SET alive_until = column3, effect = column4 {_IF_OWNED}"
_COMPLETE = f"UPDATE idempotency_keys SET result = column3 {_IF_OWNED}"


class _Claim(NamedTuple):
    scope: str
    fingerprint: str
    owner: str


class _Beginning(NamedTuple):
    scope: str
    owner: str
    effect: Effect
    intent: AuditRow | None


class IdempotencyRecords:
    """The rows of the keys. Its methods return once committed, or raise `StoreDown`."""

    def __init__(self, database: Database, commits: GroupCommit) -> None:
        self._database = database
        self._commits = commits
        self._claims = Step(self._insert_all, rank=-1)
        self._beginnings = Step(self._begin_all)
        self._results = Step(_complete_all)

    async def claim(self, scope: str, fingerprint: str, owner: str) -> Effect | EarlierCall:
        """Takes a free key and returns the effect started under it, or else the earlier call."""
        found = await self._commits.write(self._claims, _Claim(scope, fingerprint, owner))
        return found or await self._take_over(scope, fingerprint, owner)

    async def _take_over(self, scope: str, fingerprint: str, owner: str) -> Effect | EarlierCall:
        insert = self._database.insert(keys).on_conflict_do_nothing().returning(keys.c.scope)
        query = select(*_ROW).where(keys.c.scope == scope)

        def claim(sql: Connection) -> Effect | EarlierCall:
            now = self._database.now()
            held = {"fingerprint": fingerprint, "owner": owner, "result": None}
            row = {**held, "created_at": now, "alive_until": now + LEASE_SECONDS}
            while not sql.execute(insert, {**row, "scope": scope, "effect": Effect.READ}).first():
                # The earlier row may have been deleted since the insert met it.
                if earlier := sql.execute(query.with_for_update()).first():
                    found = KeyRow(*earlier).check(fingerprint, now, self._database.since_outage)
                    if isinstance(found, Effect):
                        take = keys.update().where(keys.c.scope == scope)
                        sql.execute(take.values(**row, effect=found))
                    return found
            return Effect.READ

        return await self._database.write(claim)

    async def peek(self, scope: str, fingerprint: str, owner: str) -> EarlierCall | None:
        """The earlier call that `claim` would find. It takes no lock."""
        query = select(*_ROW).where(keys.c.scope == scope, keys.c.owner != owner)
        row = await self._database.read(lambda sql: sql.execute(query).first())
        now, since_outage = self._database.now(), self._database.since_outage
        found = KeyRow(*row).check(fingerprint, now, since_outage) if row else None
        return found if isinstance(found, EarlierCall) else None

    async def begin(self, scope: str, owner: str, effect: Effect, intent: AuditRow | None) -> bool:
        """Notes the effect and the audit log's intent together, if the key is still the owner's."""
        beginning = _Beginning(scope, owner, effect, intent)
        size = len(intent.details) if intent else 0
        return await self._commits.write(self._beginnings, beginning, size)

    async def renew(self, claims: Collection[tuple[str, str]]) -> None:
        """Takes pairs of scope and owner."""
        scopes, owners = zip(*sorted(claims), strict=True)
        held = select(keys.c.scope).where(keys.c.scope.in_(scopes), keys.c.owner.in_(owners))
        renewal = keys.update().where(keys.c.scope.in_(held.with_for_update(skip_locked=True)))
        await self._database.write(
            lambda sql: sql.execute(
                renewal.values(alive_until=self._database.now() + LEASE_SECONDS)
            ).close()
        )

    async def complete(self, scope: str, owner: str, result: bytes) -> None:
        await self._commits.write(self._results, (scope, owner, result), len(result))

    async def release(self, scope: str, owner: str, effect: Effect | None) -> None:
        """Frees the key, with `effect` on record. None keeps the effect that the row has."""
        await self._database.write(lambda sql: _release(sql, scope, owner, effect))

    async def prune(self) -> None:
        await self._database.prune(keys, keys.c.created_at < self._database.now() - KEPT_SECONDS)

    def _insert_all(
        self, sql: Connection, claims: list[_Claim]
    ) -> Iterable[Effect | EarlierCall | None]:
        """Answers each claim as `claim` does, or with None if the key must be taken over."""
        now = self._database.now()
        first = {claim.scope: claim for claim in reversed(claims)}
        new = now, now + LEASE_SECONDS, Effect.READ.value
        inserted = bulk.change(sql, _INSERT, sorted(claim + new for claim in first.values()))
        if inserted == len(claims):
            return [Effect.READ] * len(claims)

        # A generator runs at the batch's end, so a repeat sees a result that this batch stores.
        def answers() -> Iterator[Effect | EarlierCall | None]:
            rows, since_outage = _find(sql, first), self._database.since_outage
            for claim in claims:
                row, is_first = rows.get(claim.scope), claim is first[claim.scope]
                if row is None:
                    yield None
                elif is_first and row.owner == claim.owner and row.created_at == now:
                    yield Effect.READ
                else:
                    found = row.check(claim.fingerprint, now, since_outage)
                    yield found if isinstance(found, EarlierCall) else None

        return answers()

    def _begin_all(self, sql: Connection, beginnings: list[_Beginning]) -> list[bool]:
        until = self._database.now() + LEASE_SECONDS
        rows = [(each.scope, each.owner, until, str(each.effect)) for each in beginnings]
        owned = [True] * len(rows)
        if bulk.change(sql, _BEGIN, rows) < len(rows):
            found = _find(sql, {each.scope for each in beginnings})
            held = {(scope, row.owner) for scope, row in found.items()}
            owned = [(each.scope, each.owner) in held for each in beginnings]
        if intents := [
            b.intent for b, own in zip(beginnings, owned, strict=True) if own and b.intent
        ]:
            insert_intents(sql, intents)
        return owned


def lend(sql: Connection, scope: str, job_id: str) -> bool:
    """Keeps a key for a job, with no lease, until `take_back`. False if another call has it."""
    update = keys.update().where(_own(scope, job_id))
    return sql.execute(update.values(effect=Effect.WRITE, created_at=_NEVER)).rowcount == 1


def take_back(sql: Connection, scope: str, job_id: str, ending: bytes | Effect, now: float) -> None:
    """Keeps the job's result under the key, or gives the key back with the effect that started."""
    result = ending if isinstance(ending, bytes) else None
    sql.execute(keys.update().where(_own(scope, job_id)).values(created_at=now, result=result))
    if isinstance(ending, Effect):
        _release(sql, scope, job_id, ending)


def _release(sql: Connection, scope: str, owner: str, effect: Effect | None) -> None:
    own = _own(scope, owner)
    if effect:
        sql.execute(keys.update().where(own).values(effect=effect))
    sql.execute(keys.delete().where(own, keys.c.effect == Effect.READ))
    sql.execute(keys.update().where(own).values(owner=NO_OWNER, alive_until=0))


def _complete_all(sql: Connection, results: list[tuple[str, str, bytes]]) -> list[None]:
    bulk.change(sql, _COMPLETE, results)
    return [None] * len(results)


def _find(sql: Connection, scopes: Iterable[str]) -> dict[str, KeyRow]:
    return {row[0]: KeyRow(*row[1:]) for row in bulk.fetch(sql, _FIND, zip(scopes))}


def _own(scope: str, owner: str) -> ColumnElement[bool]:
    return (keys.c.scope == scope) & (keys.c.owner == owner)
