"""The past builds of a skill, with a real Consul and store, and clocks that can be set forward."""

import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from skillway import Contract
from skillway.contracts.route import Action, Change, Route, UndoPoint
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.connection import Connection, ConsulSettings
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.instances import Instance
from skillway.discovery.mesh import Mesh
from skillway.discovery.registration import Registration
from skillway.discovery.route_store import RouteStore
from skillway.discovery.synchronizer import Synchronizer
from skillway.gateway.control.editing import RouteEditor
from skillway.gateway.control.forgetting import Forgetting, without_builds
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.store.store import open_store
from skillway.gateway.upstream.drains import Drains
from skillway.tasks import Tasks
from skillway.transport.network import Address
from tests.discovery.simulated import until
from tests.support.probes import ask_consul
from tools.harness.ports import reserved_port

DAY = 24 * 3600
CHANGE = Change(Action.SPLIT, "operator", "", 0)


def contract(version):
    return Contract("weather", version, "Forecast.", {})


def route(stable, **fields):
    return replace(Route.first("weather", {stable: 100}, CHANGE), **fields)


class Clock:
    ahead = 0.0
    monotonic = staticmethod(time.monotonic)

    def time(self):
        return time.time() + self.ahead


@dataclass
class Gateway:
    """The parts of a gateway that hold contracts."""

    clock: Clock
    catalogue: Catalogue
    keeper: SnapshotKeeper
    editor: RouteEditor
    forgetting: Forgetting
    tasks: Tasks

    def versions(self):
        return {known.version for known in self.catalogue.contracts()}

    async def check(self, rounds=2):
        for _ in range(rounds):
            await self.forgetting.check()
        await self.keeper.save()


class World:
    def __init__(self, mesh, connection, store, stack):
        self.mesh, self.connection, self.store, self.stack = mesh, connection, store, stack
        self.contracts = ContractStore(connection)

    async def gateway(self, days=0):
        clock, tasks = Clock(), await self.stack.enter_async_context(Tasks())
        clock.ahead = days * DAY
        catalogue = Catalogue(clock)
        keeper = SnapshotKeeper(catalogue, Drains(), self.store.snapshot)
        await keeper.restore()
        auditor = SimpleNamespace(route=lambda _: None)
        editor = RouteEditor(RouteStore(self.connection), catalogue, keeper, auditor, tasks)
        synchronizer = Synchronizer(self.connection, catalogue, bytes(32), auditor.route)
        synchronizer.start(tasks)
        await until(lambda: synchronizer.has_read)
        forgetting = Forgetting(editor, catalogue, self.contracts, clock)
        return Gateway(clock, catalogue, keeper, editor, forgetting, tasks)

    async def publish(self, *versions):
        for version in versions:
            await self.contracts.publish([contract(version)])

    async def run(self, built):
        address = Address("127.0.0.1", reserved_port())
        instance = Instance.of(self.connection.mesh, built, address, "process")
        registration = Registration(self.connection, {instance: built})
        self.stack.push_async_callback(registration.stop)
        await registration.start({})

    def in_consul(self):
        keys = ask_consul(self.mesh.consul, "kv/?keys")
        ours = (key for key in keys if key.startswith(self.contracts.prefix))
        return {self.contracts.name_of(key)[1] for key in ours}

    async def in_store(self):
        return {saved.version for saved in (await self.store.snapshot.load())[1]}


@pytest.fixture
async def world(mesh):
    settings = ConsulSettings.from_environment(mesh.environment)
    async with AsyncExitStack() as stack:
        connection = await stack.enter_async_context(Connection(settings, Mesh(mesh.name)))
        store = await stack.enter_async_context(open_store(str(mesh.folder / "store.db"), 1))
        yield World(mesh, connection, store, stack)


async def test_an_idle_build_is_forgotten_everywhere_and_no_gateway_restores_it(world):
    kept = {"1.0.0", "1.0.0+fallback", "2.0.0", "2.0.0+stable"}
    idle = {"1.0.0+old", "2.0.0+old", "2.0.0+bad"}
    await world.publish(*kept, *idle)
    await world.run(contract("2.0.0+running"))
    kept.add("2.0.0+running")
    first, second = await world.gateway(), await world.gateway()
    former = ("1.0.0", "1.0.0+old", "1.0.0+fallback", "2.0.0", "2.0.0+old")
    bad = frozenset({"2.0.0+bad"})
    routed = route("2.0.0+stable", revision=5, former=former, withdrawn=bad, disabled=bad)
    await first.editor.edit("weather", lambda _: replace(routed, retired=bad))
    await until(lambda: second.catalogue.routes["weather"].revision == 5)

    first.clock.ahead = second.clock.ahead = 29.9 * DAY
    await first.check()
    assert world.in_consul() == first.versions() == await world.in_store() == kept | idle

    first.clock.ahead = 30 * DAY
    await first.check()
    # The second gateway restores this one only after it has seen that the others are gone too.
    await first.tasks.close()
    await world.contracts.forget("weather", "1.0.0")
    await until(lambda: "1.0.0" in world.in_consul())
    assert world.in_consul() == first.versions() == await world.in_store() == kept

    second.clock.ahead = 30 * DAY
    await second.check()
    assert second.versions() == await world.in_store() == kept
    left = second.catalogue.routes["weather"]
    assert (left.revision, left.former) == (6, ("1.0.0", "1.0.0+fallback", "2.0.0"))
    assert not left.withdrawn | left.disabled | left.retired


async def test_a_restart_does_not_begin_the_count_anew(world):
    await world.publish("1.0.0", "1.0.0+old")
    first = await world.gateway()
    await first.check()
    await first.tasks.close()
    later = await world.gateway(days=30)
    await later.check()
    assert world.in_consul() == later.versions() == await world.in_store() == {"1.0.0"}
    await world.run(contract("1.0.0+old"))
    await until(lambda: "1.0.0+old" in later.versions())


async def test_a_build_that_starts_while_it_is_being_forgotten_stays(world):
    await world.publish("1.0.0", "1.0.0+old")
    gateway = await world.gateway()
    gateway.clock.ahead = 30 * DAY
    await gateway.check(rounds=1)
    assert world.in_consul() == {"1.0.0"}
    # This process found its contract in Consul a moment ago, so it only registers its instance.
    instance = Instance.of(world.connection.mesh, contract("1.0.0+old"), "127.0.0.1:1", "process")
    labels = instance.labels(world.connection.mesh)
    service = {
        "ID": instance.id,
        "Name": world.connection.mesh.service("weather"),
        "Tags": [f"{name}={value}" for name, value in labels.items()],
        "Check": {"TTL": "5m", "Status": "passing"},
    }
    ask_consul(world.mesh.consul, "agent/service/register", service)
    await until(lambda: "1.0.0+old" in world.in_consul())
    await gateway.check()
    assert gateway.versions() == world.in_consul() == {"1.0.0", "1.0.0+old"}
    ask_consul(world.mesh.consul, f"agent/service/deregister/{instance.id}", method="PUT")


async def test_the_order_of_builds_survives_the_loss_of_consuls_data(world):
    await world.publish("1.0.0+b", "1.0.0+a")
    first = await world.gateway()
    times = {known.version: known.registered_at for known in first.catalogue.contracts()}
    assert 0 < times["1.0.0+b"] < times["1.0.0+a"]
    await first.check()
    await first.tasks.close()
    await world.contracts.forget("weather", *times)
    await world.publish("1.0.0+a", "1.0.0+b")
    await world.gateway()
    for version, at in times.items():
        assert (await world.contracts.fetch("weather", version)).registered_at == at


async def test_a_host_whose_clock_is_behind_still_registers_the_later_build(world):
    ahead = time.time() + DAY
    await world.contracts.put(contract("1.0.0+b").registered(ahead), 0)
    [later] = await world.contracts.publish([contract("1.0.0+a")])
    assert later.registered_at > ahead


def test_undo_cannot_go_back_to_or_past_a_forgotten_build():
    points = tuple(UndoPoint({v: 100}, v) for v in ("1.0.0", "1.0.0+a", "1.0.0+b"))
    before = route("1.0.0+c", undo_points=points)
    assert without_builds(before, {"1.0.0+a"}, CHANGE).undo_points == points[2:]
    assert without_builds(before, {"1.0.0+other"}, CHANGE) is before


def test_of_hundreds_of_past_builds_a_view_shows_the_last_of_each_version():
    former = ("1.0.0", *(f"{base}+{n}" for base in ("1.0.0", "1.1.0") for n in range(200)))
    catalogue = Catalogue(Clock())
    contracts = [contract(v).registered(at) for at, v in enumerate((*former, "1.1.0+0new"))]
    catalogue.add([route("1.1.0+0new", former=former)], contracts)
    shown = list(catalogue.snapshot["weather"].contracts)
    assert shown == ["1.0.0", "1.0.0+199", "1.1.0+199", "1.1.0+0new"]
