import asyncio
import contextlib
import sqlite3
import stat
import threading
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from skillway.contracts.errors import SkillwayError
from skillway.gateway.store.audit_query import AuditQuery
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.engine import open_engine
from skillway.gateway.store.sessions import Pin
from skillway.gateway.store.store import open_store
from skillway.gateway.store.tables import metadata
from tools.harness.postgres import Postgres


@pytest.fixture
async def store(tmp_path):
    async with open_store(str(tmp_path / "store.db"), audit_days=90) as opened:
        yield opened


@pytest.fixture
def pass_time(monkeypatch):
    def forward(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return forward


def test_the_migrations_make_todays_tables_in_a_private_file(tmp_path):
    with open_engine(f"sqlite:///{tmp_path}/new/store.db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert stat.S_IMODE((tmp_path / "new" / "store.db").stat().st_mode) == 0o600


def test_a_store_from_a_later_release_is_left_alone(tmp_path):
    open_engine(str(tmp_path / "db")).dispose()
    with sqlite3.connect(tmp_path / "db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SkillwayError, match="later release"):
        open_engine(str(tmp_path / "db"))


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@127.0.0.1/d", "postgresql://u:hunter2@127.0.0.1:1/d", "sqlite://"]
)
def test_a_store_that_cannot_be_opened_is_named_without_its_password(url):
    with pytest.raises(SkillwayError) as refused:
        open_engine(url)
    assert "hunter2" not in str(refused.value)


async def test_a_pin_lasts_until_its_session_idles_for_thirty_minutes(store, pass_time):
    for session in ("busy", "idle"):
        await store.sessions.set_pins(session, {"s": Pin("1.0.0", 2)})
    pass_time(20 * 60)
    store.sessions.touch("busy")
    await store.sessions.save_touches()
    pass_time(20 * 60)
    asked = (("busy", "s"), ("idle", "s"), ("busy", "other"))
    found = await asyncio.gather(*(store.sessions.pin(*each) for each in asked))
    assert found == [Pin("1.0.0", 2), None, None]


async def test_only_a_call_that_needs_its_pin_waits_for_a_slow_store(store):
    await store.sessions.set_pins("session", {"s": Pin("1.0.0", 2)})
    release = threading.Event()
    reads = asyncio.gather(*(store.database.read(lambda _: release.wait(60)) for _ in range(2)))
    cancelled, needed, hasty = (
        asyncio.create_task(store.sessions.pin("session", "s", needed=each))
        for each in (True, True, False)
    )
    with pytest.raises(StoreDown):
        await hasty
    cancelled.cancel()
    release.set()
    await reads
    assert await needed == Pin("1.0.0", 2)


async def test_a_key_is_kept_for_a_day(store, pass_time):
    assert await store.idempotency.claim("key", "arguments", "first") == "read"
    await store.idempotency.complete("key", "first", b"result")
    pass_time(23 * 3600)
    assert (await store.idempotency.claim("key", "arguments", "second")).result == b"result"
    pass_time(2 * 3600)
    assert await store.idempotency.claim("key", "other", "third") == "read"


async def test_old_records_are_pruned_and_recent_ones_stay(store, pass_time, tmp_path):
    async def fill(name):
        await store.sessions.set_pins(name, {"s": Pin("1.0.0", 2)})
        await store.sessions.provide(name, ["ticket"])
        await store.idempotency.claim(name, "arguments", name)
        await store.audit.write_now(
            AuditRow(name, time.time(), "call", "c", "s", "success", "", None, None, "{}")
        )

    await fill("old")
    pass_time(91 * 24 * 3600)
    await fill("new")
    await store.prune()
    with sqlite3.connect(tmp_path / "store.db") as connection:
        for table in ("pins", "session_context", "idempotency_keys", "audit"):
            assert [row[0] for row in connection.execute(f"SELECT * FROM {table}")] == ["new"]
    assert len((await store.audit.find(AuditQuery(["*"])))[0]) == 1


async def test_long_searches_hold_up_neither_calls_nor_the_probe(store):
    release = threading.Event()
    scans = asyncio.gather(*(store.database.scan(lambda _: release.wait(60)) for _ in range(4)))
    await store.database.probe()
    await store.sessions.set_pins("session", {"s": Pin("1.0.0", 2)})
    assert await store.sessions.pin("session", "s")
    release.set()
    assert await scans == [True] * 4


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_a_pattern_finds_exactly_its_own_skills(kind, tmp_path):
    with Postgres() if kind == "postgresql" else contextlib.nullcontext() as postgres:
        async with open_store(postgres.url if postgres else str(tmp_path / "db"), 90) as store:
            for name in ("mail_send", "Mail_send", "mailXsend", "email_send", "pay", "payroll"):
                store.audit.write_soon(AuditRow(name, 1, "call", "", name, "", "", None, None, ""))
            found, _ = await store.audit.find(AuditQuery(["mail_*", "pay"]))
            assert {row.skill for row in found} == {"mail_send", "pay"}
            assert await store.audit.find(AuditQuery([])) == ([], None)
