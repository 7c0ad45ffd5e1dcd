"""Writes that share commits, through real SQLite, PostgreSQL and PgBouncer."""

import asyncio
import contextlib
import threading

import pytest
from sqlalchemy import event, select
from sqlalchemy.exc import OperationalError

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.contract import Effect
from skillway.gateway.store import group_commit
from skillway.gateway.store.audit import AuditLog
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.database import Database, StoreDown
from skillway.gateway.store.engine import open_engine
from skillway.gateway.store.group_commit import MOST_BYTES, MOST_WRITES, GroupCommit, Step
from skillway.gateway.store.idempotency import EarlierCall, IdempotencyRecords
from skillway.gateway.store.tables import audit, idempotency_keys
from skillway.tasks import Tasks
from tests.support.system_programs import system_program
from tools.harness.pgbouncer import pgbouncer

BOUNCED = pytest.param("pgbouncer", marks=pytest.mark.slow)
on_postgresql = pytest.mark.parametrize("location", ["postgresql", BOUNCED], indirect=True)
on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


class Writer:
    """One gateway's side of the store, without its upkeep."""

    def __init__(self, location):
        self.engine, self.tasks = open_engine(location), Tasks()
        self.database = Database(self.engine, SYSTEM_CLOCK)
        self.commits = GroupCommit(self.database, self.tasks)
        self.log = AuditLog(self.database, self.commits, 90)
        self.keys = IdempotencyRecords(self.database, self.commits)
        self.committed = []
        event.listen(self.engine, "commit", self.committed.append)

    async def aclose(self):
        await self.tasks.close()
        self.database.close()

    def stored(self, column=audit.c.id):
        with self.engine.connect() as sql:
            return sorted(sql.scalars(select(column)))

    def intents(self, *names):
        return [asyncio.create_task(self.log.write_now(row(name))) for name in names]

    @contextlib.asynccontextmanager
    async def busy(self):
        """A commit is under way until the block ends."""
        began, ended = threading.Event(), threading.Event()
        commit = self.commits.write(Step(lambda *_: [began.set() or ended.wait(60)]), None)
        await asyncio.to_thread(began.wait, 60)
        try:
            yield
        finally:
            ended.set()
        await commit


def row(name, **changes):
    return AuditRow(name, 1, "call", "c", "s", "started", "", None, None, "{}")._replace(**changes)


def outcomes(*work):
    return asyncio.gather(*work, return_exceptions=True)


async def turns(count=5):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A slow machine must not split a batch or end a wait."""
    monkeypatch.setattr(group_commit, "_STALL_SECONDS", 60)
    monkeypatch.setattr(group_commit, "TIMEOUT_SECONDS", 60)


@pytest.fixture(scope="module")
def bouncer(postgres):
    with pgbouncer(system_program("pgbouncer", "pgbouncer"), postgres.url) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql", BOUNCED])
def location(request, tmp_path):
    if request.param == "pgbouncer":
        return request.getfixturevalue("bouncer")
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").url
    return str(tmp_path / "store.db")


@pytest.fixture
async def writer(location):
    async with contextlib.aclosing(Writer(location)) as opened:
        with opened.engine.begin() as sql:
            sql.execute(audit.delete())
            sql.execute(idempotency_keys.delete())
        opened.committed.clear()
        yield opened


@pytest.fixture
async def other(location):
    async with contextlib.aclosing(Writer(location)) as opened:
        yield opened


async def test_a_write_is_committed_when_it_returns(writer, other):
    await writer.log.write_now(row("a"))
    assert other.stored() == ["a"]
    assert await writer.keys.claim("key", "same", "first") is Effect.READ
    assert other.stored(idempotency_keys.c.owner) == ["first"]
    assert await writer.keys.begin("key", "first", Effect.WRITE, row("b"))
    assert (other.stored(), other.stored(idempotency_keys.c.effect)) == (["a", "b"], ["write"])


async def test_all_that_queues_during_a_commit_shares_the_next(writer):
    keys = writer.keys
    for name in ("begun", "ended"):
        await keys.claim(name, "same", name)
    writer.committed.clear()
    async with writer.busy():
        intents = writer.intents(*map(str, range(100)))
        await turns()
        steps = outcomes(
            keys.claim("new", "same", "new"),
            keys.begin("begun", "begun", Effect.WRITE, row("begun")),
            keys.begin("ended", "a stranger", Effect.WRITE, row("refused")),
            keys.complete("ended", "ended", b"result"),
            keys.claim("ended", "same", "repeat"),
        )
        await turns()
    await asyncio.gather(*intents)
    assert await steps == [Effect.READ, True, False, None, EarlierCall("same", False, b"result")]
    assert len(writer.committed) == 2
    assert writer.stored() == sorted([*map(str, range(100)), "begun"])


@pytest.mark.parametrize("used_before", [False, True])
async def test_of_claims_on_one_key_in_one_batch_exactly_one_wins(writer, used_before):
    if used_before:
        await writer.keys.claim("key", "same", "earlier")
        await writer.keys.release("key", "earlier", Effect.IDEMPOTENT)
    found = await outcomes(*(writer.keys.claim("key", "same", owner) for owner in "cabc"))
    assert [type(each) for each in found].count(EarlierCall) == 3
    winner = found.index(Effect.IDEMPOTENT if used_before else Effect.READ)
    assert writer.stored(idempotency_keys.c.owner) == ["cabc"[winner]]


@pytest.mark.parametrize(
    ("caller", "error"),
    [(None, StoreDown), (object(), StoreDown), ("\ud800", UnicodeEncodeError)],
    ids=["a constraint", "no SQL type", "no UTF-8"],
)
async def test_a_bad_write_fails_alone(writer, caller, error):
    claim, first, bad, last = await outcomes(
        writer.keys.claim("key", "same", "owner"),
        *(writer.log.write_now(each) for each in (row("a"), row("b", caller=caller), row("c"))),
    )
    assert (claim, first, type(bad), last) == (Effect.READ, None, error, None)
    assert (writer.stored(), writer.stored(idempotency_keys.c.owner)) == (["a", "c"], ["owner"])


async def test_a_failed_commit_tells_every_waiter_and_is_not_repeated(writer):
    def fail(_):
        raise OperationalError("COMMIT", None, OSError("disk full"))

    event.listen(writer.engine, "commit", fail)
    found = await outcomes(*writer.intents("a", "b"))
    assert [(type(each), each.tried) for each in found] == [(StoreDown, True)] * 2
    assert (len(writer.committed), writer.stored()) == (1, [])
    assert writer.database.outage.active
    event.remove(writer.engine, "commit", fail)
    await writer.log.write_now(row("later"))
    assert writer.stored() == ["later"]


async def test_a_write_that_is_cancelled_in_the_queue_never_runs(writer):
    async with writer.busy():
        intents = writer.intents("a", "b", "c")
        await turns()
        intents[1].cancel()
    await outcomes(*intents)
    assert writer.stored() == ["a", "c"]


async def test_a_write_that_is_cancelled_in_its_transaction_leaves_the_others_alone(writer):
    loop = asyncio.get_running_loop()
    cancel = Step(lambda *_: [loop.call_soon_threadsafe(intents[0].cancel)])
    intents = writer.intents("a", "b")
    await writer.commits.write(cancel, None)
    await intents[1]
    assert "b" in writer.stored()


@on_sqlite
async def test_writes_that_are_given_up_behind_slow_upkeep_never_run(writer, monkeypatch):
    ended = threading.Event()
    upkeep = asyncio.create_task(writer.database.write(lambda _: ended.wait(60), 60))
    with monkeypatch.context() as briefly:
        briefly.setattr(group_commit, "TIMEOUT_SECONDS", 0.01)
        with pytest.raises(StoreDown):
            await writer.log.write_now(row("timed out"))
    cancelled, kept = writer.intents("cancelled", "kept")
    await turns()
    cancelled.cancel()
    ended.set()
    await asyncio.gather(upkeep, kept)
    assert writer.stored() == ["kept"]


async def test_a_write_whose_time_ends_in_the_queue_was_not_tried(writer, monkeypatch):
    async with writer.busy():
        monkeypatch.setattr(group_commit, "TIMEOUT_SECONDS", 0)
        late = outcomes(*writer.intents("late"))
        await turns()
    assert ([down.tried for down in await late], writer.stored()) == ([False], [])


async def test_closing_refuses_those_that_wait(writer):
    waiter = writer.commits.write(Step(lambda _, items: items), None)
    await writer.tasks.close()
    with pytest.raises(StoreDown) as down:
        await waiter
    assert not down.value.tried


@on_sqlite
@pytest.mark.parametrize(
    ("sizes", "batches"),
    [
        ([0] * (MOST_WRITES + 1), [MOST_WRITES, 1]),
        ([MOST_BYTES // 2] * 3 + [2 * MOST_BYTES, 1], [2, 1, 1, 1]),
    ],
)
async def test_a_batch_is_bounded_in_writes_and_bytes(writer, sizes, batches):
    seen = []
    step = Step(lambda _, items: seen.append(len(items)) or items)
    assert await outcomes(*(writer.commits.write(step, size, size) for size in sizes)) == sizes
    assert seen == batches


async def test_upkeep_gets_its_turn_among_endless_writes(writer):
    async def write(name):
        while True:
            await writer.log.write_now(row(name, at=SYSTEM_CLOCK.time()))

    async with Tasks() as tasks:
        for name in "abcdefgh":
            tasks.spawn(write(name))
        for outcome in ("started", "success"):
            writer.log.write_soon(row("old", outcome=outcome))
        await writer.log.flush()
        assert "success" in writer.stored(audit.c.outcome)
        await writer.log.prune()
        assert await writer.database.erase_deleted()
    assert "old" not in writer.stored()


@on_postgresql
async def test_a_locked_row_holds_up_only_the_write_that_needs_it(writer, other):
    for name in ("locked", "free"):
        await writer.keys.claim(name, "same", name)
    before = writer.stored(idempotency_keys.c.alive_until)
    with other.engine.begin() as sql:
        sql.execute(select(idempotency_keys).filter_by(scope="locked").with_for_update())
        held_up = asyncio.create_task(writer.keys.complete("locked", "locked", b"result"))
        await asyncio.gather(*writer.intents("beside"))
        await asyncio.gather(*writer.intents("after"))
        await writer.keys.renew([("locked", "locked"), ("free", "free")])
        assert not held_up.done()
    await held_up
    locked, renewed = writer.stored(idempotency_keys.c.alive_until)
    assert (locked, renewed > before[1]) == (before[0], True)
    assert (await other.keys.claim("locked", "same", "repeat")).result == b"result"
    assert not writer.database.outage.active


@on_postgresql
async def test_many_writes_that_meet_a_lock_leave_threads_for_others(writer, other, monkeypatch):
    # Each retry keeps its thread for as long as the row is locked.
    monkeypatch.setattr(group_commit, "_BEGIN_RETRY", b"BEGIN")
    await writer.keys.claim("locked", "same", "owner")
    begun, retrying = [], threading.Event()

    def count(_):
        begun.append(None)
        if len(begun) > group_commit._RETRY_THREADS:
            retrying.set()

    event.listen(writer.engine, "begin", count)
    with other.engine.begin() as sql:
        sql.execute(idempotency_keys.update().values(owner="owner"))
        repeats = outcomes(*(writer.keys.claim("locked", "same", str(n)) for n in range(30)))
        assert await asyncio.to_thread(retrying.wait, 60)
        assert await writer.keys.claim("free", "same", "owner") is Effect.READ
        # The batch that met the lock, its retries, and the free key.
        assert len(begun) == 1 + group_commit._RETRY_THREADS + 1
    assert [type(each) for each in await repeats] == [EarlierCall] * 30


@on_postgresql
async def test_a_write_gives_up_on_a_lock_when_its_time_ends(writer, other, monkeypatch):
    await writer.keys.claim("key", "same", "owner")
    monkeypatch.setattr(group_commit, "TIMEOUT_SECONDS", 1)
    with other.engine.begin() as sql:
        sql.execute(select(idempotency_keys).with_for_update())
        with pytest.raises(StoreDown):
            await writer.keys.begin("key", "owner", Effect.WRITE, row("a"))


@on_postgresql
async def test_writes_go_round_a_commit_that_hangs(writer, monkeypatch):
    monkeypatch.setattr(group_commit, "_STALL_SECONDS", 0.01)
    async with writer.busy():
        await writer.log.write_now(row("a"))
        assert writer.stored() == ["a"]


@on_postgresql
async def test_two_gateways_claim_keys_in_opposite_orders_without_deadlock(
    writer, other, monkeypatch
):
    # Without its limit on locks, a deadlock would end in a rollback.
    monkeypatch.setattr(group_commit, "_BEGIN", b"BEGIN")
    rollbacks = []
    for each in (writer, other):
        event.listen(each.engine, "rollback", rollbacks.append)

    async def call(gateway, scope, owner):
        if won := await gateway.keys.claim(scope, "same", owner) is Effect.READ:
            assert await gateway.keys.begin(scope, owner, Effect.WRITE, row(scope))
            await gateway.keys.complete(scope, owner, b"result")
        return won

    async def calls(gateway, scope):
        return [await call(gateway, f"{scope}-{turn}", str(id(gateway))) for turn in range(10)]

    won = await asyncio.gather(
        *(calls(writer, scope) for scope in range(200)),
        *(calls(other, scope) for scope in reversed(range(200))),
    )
    assert rollbacks == []
    assert sum(map(sum, won)) == len(writer.stored()) == 2000
