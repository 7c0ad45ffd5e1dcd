"""Consul as teams have it: with default limits, shared, or behind one balanced address."""

import asyncio
import socket
from contextlib import ExitStack

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.discovery.connection import Connection, ConsulError
from skillway.discovery.consul_settings import ConsulSettings
from skillway.discovery.mesh import Mesh as MeshName
from tests.discovery.simulated import simulated_process, until
from tests.support.probes import ask_consul, metric, probed_gateway, serve_probes, wait_for_probes
from tools.harness.cluster import ConsulCluster
from tools.harness.consul_proxy import by_connection, by_request
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually


@pytest.fixture
def own_mesh(tmp_path):
    with Mesh(tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ConsulCluster(tmp_path_factory.mktemp("cluster")) as started:
        eventually(lambda: len(ask_consul(started.client, "catalog/nodes")) == 4)
        yield started


def entries(consul, mesh, state="any"):
    checks = ask_consul(consul, f"health/state/{state}")
    return [check for check in checks if check["ServiceName"].startswith(f"{mesh}-")]


@pytest.mark.slow
async def test_fifty_processes_of_twenty_skills_and_two_gateways_fit_on_one_host(own_mesh):
    consul = own_mesh.consul
    assert ask_consul(consul, "agent/self")["DebugConfig"]["HTTPMaxConnsPerClient"] == 200
    checked = asyncio.Event()

    async def process(name):
        async with simulated_process(proxy.address, name, 20):
            await checked.wait()

    async with by_connection([consul.address]) as proxy, asyncio.TaskGroup() as processes:
        env = {"CONSUL_HTTP_ADDR": str(proxy.address)}
        gateways = [await asyncio.to_thread(own_mesh.gateway, env=env) for _ in range(2)]
        for number in range(50):
            processes.create_task(process(f"team{number}"))
        await until(lambda: len(entries(consul, "skillway", "passing")) == 1000, timeout=120)
        for gateway in gateways:
            await until(lambda g=gateway: len(g.get("/v1/skills").json["skills"]) == 1000)
            await until(lambda g=gateway: metric(g, "skillway_consul_up") == 1)
        await until(lambda: len(proxy.connections) <= 50 * 2 + 2 * 8)
        # An idle connection and the one that replaces it overlap for a moment.
        assert proxy.most_connections <= 50 * 3 + 2 * 8
        checked.set()
    eventually(lambda: entries(consul, "skillway") == [])


async def test_a_request_whose_connection_breaks_fails_and_is_not_sent_again(mesh):
    async with (
        by_connection([mesh.consul.address]) as proxy,
        Connection(ConsulSettings(proxy.address), MeshName(mesh.name)) as connection,
    ):
        query = connection.api.kv.get(mesh.name, index=10**9, wait="5s")
        watch = asyncio.create_task(connection.ask("watch", query))
        await until(lambda: proxy.connections)
        proxy.cut()
        with pytest.raises(ConsulError, match="Cannot reach Consul"):
            await watch


async def test_a_host_past_the_connection_limit_is_told_the_limit(own_mesh):
    address = own_mesh.consul.address
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection((address.host, address.port)))
        async with Connection(ConsulSettings(address), MeshName()) as connection:
            with pytest.raises(ConsulError, match=r"http_max_conns_per_client|too many concurrent"):
                await connection.get("key")


@pytest.mark.slow
async def test_a_gateway_reads_none_of_ten_thousand_foreign_checks(own_mesh):
    for node in range(20):
        checks = [{"CheckID": f"c{n}", "Name": "foreign", "ServiceID": "web"} for n in range(500)]
        service = {"ID": "web", "Service": "web"}
        body = {"Node": f"n{node}", "Address": "127.0.0.1", "Service": service, "Checks": checks}
        ask_consul(own_mesh.consul, "catalog/register", body)
    assert len(ask_consul(own_mesh.consul, "health/state/any")) > 10_000
    async with by_connection([own_mesh.consul.address]) as proxy:
        env = {"CONSUL_HTTP_ADDR": str(proxy.address)}
        gateway = await asyncio.to_thread(own_mesh.gateway, env=env)
        serve_probes(own_mesh, wait=False)
        await asyncio.to_thread(wait_for_probes, gateway)
        # Consul compresses its answers, so a single list of all checks is only about this large.
        assert proxy.bytes_answered < 60_000


def test_an_instance_on_a_node_in_maintenance_gets_no_call(own_mesh):
    gateway, _ = probed_gateway(own_mesh)
    for enable, code in (("true", "unavailable"), ("false", "success")):
        ask_consul(own_mesh.consul, f"agent/maintenance?enable={enable}", method="PUT")
        eventually(lambda code=code: gateway.invoke("look").code == code)


@pytest.mark.slow
async def test_behind_a_balanced_address_each_instance_has_one_entry_until_it_stops(cluster):
    async with by_connection([agent.address for agent in cluster.agents[:3]]) as proxy:
        async with simulated_process(proxy.address, "six", 6, "pinned") as registration:
            for _ in range(10):
                await registration.heartbeat({})
            await until(lambda: len(entries(cluster.client, "pinned")) == 6)
            # A stop in the middle of a heartbeat must not lose the connection.
            heartbeat = asyncio.create_task(registration.heartbeat({}))
            for _ in range(3):
                await asyncio.sleep(0)
            heartbeat.cancel()
        await until(lambda: entries(cluster.client, "pinned") == [], timeout=20)


@pytest.mark.slow
async def test_a_process_whose_connection_moves_to_another_agent_keeps_serving(cluster, tmp_path):
    async with by_connection([agent.address for agent in cluster.agents[:3]]) as proxy:
        with Mesh(tmp_path, "moved", cluster.client) as mesh:
            env = {"CONSUL_HTTP_ADDR": str(proxy.address)}
            gateway = await asyncio.to_thread(mesh.gateway)
            process = await asyncio.to_thread(serve_probes, mesh, "--only", "look", **env)
            await asyncio.to_thread(gateway.wait_for, "look")
            async with asyncio.timeout(60):
                while len(entries(cluster.client, "moved")) == 1:
                    proxy.cut()
                    await asyncio.sleep(0.5)
            await until(lambda: "Registered in Consul again" in process.log)
            await until(lambda: entries(cluster.client, "moved", "critical"))
            assert gateway.healthy("look") == 1
            assert gateway.invoke("look").code == "success"


@pytest.mark.slow
async def test_a_proxy_that_spreads_single_requests_is_refused_and_nothing_stays(cluster):
    async with by_request([agent.address for agent in cluster.agents[:3]]) as address:
        with pytest.raises(SkillwayError, match=r"client\.enabled=true"):
            async with simulated_process(address, "six", 6, "spread"):
                pass
    await until(lambda: entries(cluster.client, "spread") == [], timeout=20)
