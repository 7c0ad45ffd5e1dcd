import asyncio

import pytest
from sqlalchemy import func, select

from skillway.gateway.store.database import Database
from skillway.gateway.store.engine import open_engine
from skillway.gateway.store.outbox import KEPT_SECONDS, Notification, Outbox, Subscription
from skillway.gateway.store.tables import deliveries, notifications, notify_targets
from tools.harness.postgres import Postgres

START = 1_000_000_000.0
EVERYTHING = Subscription(["*"], None)


class Clock:
    now = START

    def time(self):
        return self.now

    monotonic = time


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
async def database(request, tmp_path, clock):
    sqlite = request.param == "sqlite"
    location = str(tmp_path / "store.db") if sqlite else request.getfixturevalue("postgres").url
    database = Database(open_engine(location), clock)
    for table in (deliveries, notifications, notify_targets):
        await database.write(lambda sql, table=table: sql.execute(table.delete()).close())
    yield database
    database.close()


@pytest.fixture
async def outbox(database):
    await (outbox := Outbox(database)).subscribe({"all": EVERYTHING})
    return outbox


def event(name, kind="rollout.started", skills=("hr_pay",)):
    return Notification(name, kind, START, skills, {})


async def sent(outbox, target="all"):
    found = []
    while lease := await outbox.lease(target, 20):
        found.append(lease.notification)
        await outbox.delivered(lease)
    return found


async def test_an_event_that_many_gateways_put_is_sent_once(outbox):
    await asyncio.gather(*(outbox.put(event("a")) for _ in range(8)))
    assert len(await sent(outbox)) == 1
    await outbox.put(event("a"))
    assert not await sent(outbox)


async def test_a_target_gets_only_its_events_and_is_shown_only_its_skills(outbox):
    await outbox.subscribe({"hr": Subscription(["rollout.*"], ["hr_*"])})
    await outbox.put(event("c", skills=["hr_pay", "refund"]))
    await outbox.put(event("b", skills=["refund", "HR_pay"]))
    await outbox.put(event("a", "approval.requested"))
    assert [(n.id, n.skills) for n in await sent(outbox, "hr")] == [("c", ["hr_pay"])]
    assert [n.id for n in await sent(outbox)] == ["c", "b", "a"]


async def test_a_new_target_gets_no_old_event_even_if_it_is_put_again(outbox):
    await outbox.put(event("a"))
    await outbox.subscribe({"new": EVERYTHING})
    await outbox.put(event("a"))
    assert not await sent(outbox, "new")


async def test_one_gateway_gets_the_lease_and_another_once_it_lapses(outbox, clock):
    await outbox.put(event("a"))
    [first] = filter(None, await asyncio.gather(*(outbox.lease("all", 20) for _ in range(8))))
    await outbox.subscribe({"all": EVERYTHING})
    assert not await outbox.lease("all", 20)
    clock.now += 20
    assert (await outbox.lease("all", 20)).notification == first.notification
    await outbox.failed(first, 0)
    assert not await outbox.lease("all", 20)


async def test_later_events_wait_behind_one_that_failed(outbox, clock):
    for name in "ab":
        await outbox.put(event(name))
    await outbox.failed(await outbox.lease("all", 20), 60)
    clock.now += 59
    assert not await sent(outbox)
    clock.now += 1
    lease = await outbox.lease("all", 20)
    assert (lease.notification.id, lease.failures) == ("a", 1)
    await outbox.delivered(lease)
    assert (await outbox.lease("all", 20)).failures == 0


async def test_an_event_is_kept_for_a_week_and_then_leaves_nothing(outbox, database, clock):
    await outbox.put(event("a"))
    clock.now += KEPT_SECONDS
    await outbox.prune()
    assert (await outbox.backlogs(["all"]))["all"].count == 1
    clock.now += 1
    await outbox.prune()
    await outbox.put(event("a"))
    counts = [
        select(func.count()).select_from(t) for t in (deliveries, notifications, notify_targets)
    ]
    assert await database.read(lambda sql: [sql.scalar(count) for count in counts]) == [0, 0, 0]
