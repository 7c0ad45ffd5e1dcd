"""The explainer over a catalogue in memory, for states that real processes are slow to reach."""

import time
from contextlib import asynccontextmanager
from random import Random
from types import SimpleNamespace

from skillway import Contract
from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.instances import Instance
from skillway.gateway.access.identity import Grants, Identity, Patterns
from skillway.gateway.agent.explain.dry_run import dry_pinning
from skillway.gateway.agent.explain.explainer import Explainer
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.memory import Memory
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.session_context import SessionContext
from skillway.gateway.routing.router import Router
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.store import open_store
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing

ANYONE = Identity("anyone", None, Grants(skills=Patterns(["*"])))
CHANGE = Change(Action.CREATE, "gateway", "", 0)


@asynccontextmanager
async def explaining(folder, contracts, routes):
    catalogue = Catalogue(SYSTEM_CLOCK)
    catalogue.add(routes, contracts)
    instances = [
        Instance(str(c), c.name, c.version, c.digest, "127.0.0.1:1", "p") for c in contracts
    ]
    catalogue.set_listed({instance.id: instance for instance in instances})
    balancer = SimpleNamespace(revision=0, drains=SimpleNamespace(of=lambda _: None))
    stable = [view.stable for view in catalogue.snapshot.values()]
    index = LiveIndex(lambda: stable)
    async with open_store(str(folder / "store.db"), 1) as store, Tasks() as tasks:
        # The router has no pinning of its own, so any use of the real one would fail.
        router = Router(catalogue, balancer, None, SYSTEM_CLOCK, Random())
        pinning = dry_pinning(store.database, store.sent_back, tasks)
        finder = Finder(router, SessionContext(store.sessions, router), index, Tracing(), pinning)
        explainer = Explainer(
            finder, Memory(store.chat_notes), catalogue, ChatSettings(), lambda: None
        )

        async def explain(text, limit=20):
            return await explainer.explain(Requester(ANYONE), ANYONE, "one", text, None, limit)

        yield explain, store
    await index.close()


async def test_ten_thousand_matches_that_lack_context_take_little_time(tmp_path):
    contracts = [
        Contract(f"s{n}", "1.0.0", "Books.", {}, requires=[f"id{n}", "id"], provides=["id"])
        for n in range(10_000)
    ]
    routes = [Route.first(contract.name, {"1.0.0": 100}, CHANGE) for contract in contracts]
    async with explaining(tmp_path, contracts, routes) as (explain, _):
        await explain("book")
        started = time.thread_time()
        found = await explain("book", 1000)
        seconds = time.thread_time() - started
    # Work that grows with the square of the catalogue takes ten seconds here.
    assert seconds < 1
    assert {row.reason for row in found.skills} == {"missing_context"}
    assert (len(found.skills), found.omitted) == (1000, 9000)


async def test_skill_split_over_a_breaking_change_needs_the_store(tmp_path, monkeypatch):
    contracts = [
        Contract("book", f"{n}.0.0", "Books.", {"type": "object", "required": [f"field{n}"]})
        for n in (1, 2)
    ]
    route = Route.first("book", {"1.0.0": 50, "2.0.0": 50}, CHANGE)

    def down():
        raise StoreDown(tried=False)

    async with explaining(tmp_path, contracts, [route]) as (explain, store):
        assert (await explain("book")).skills[0].offered
        with monkeypatch.context() as patch:
            patch.setattr(store.database, "require_up", down)
            (row,) = (await explain("book")).skills
    assert (row.offered, row.reason) == (False, "store_down")
