"""A stuck skill gets no calls, says why, fails its probe and ends. A busy one does none of that."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skillway.skill_services.probe import problem
from skillway.skill_services.threads import THREADS_PER_CALLER
from tests.upgrade.releases import RELEASES, extract
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SKILLS = Path(__file__).with_name("stuck_skills.py")
PRIVATE = "an argument's value"
CALLERS = """
callers:
  heavy: {key_env: HEAVY_KEY, roles: [user]}
  light: {key_env: LIGHT_KEY, roles: [user]}
roles:
  user: {skills: ["*"], admin: true}
"""
KEYS = {"HEAVY_KEY": "heavy-" + "0" * 26, "LIGHT_KEY": "light-" + "0" * 26}
FOREIGN = """
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from stuck_skills import blocking, hold

from skillway.protos import skill_pb2, skill_pb2_grpc
from skillway.transport.wire import contract_to_proto

class Service(skill_pb2_grpc.SkillServiceServicer):
    def Describe(self, request, context):
        contracts = [contract_to_proto(blocking.contract)]
        return skill_pb2.SkillServiceDescribeResponse(contracts=contracts)

    def Invoke(self, request, context):
        return skill_pb2.SkillServiceInvokeResponse(data_json=str(hold("until_go")))

# With one thread, a handler that blocks stops everything, as it does in Node.js.
server = grpc.server(ThreadPoolExecutor(1))
skill_pb2_grpc.add_SkillServiceServicer_to_server(Service(), server)
health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
"""


@pytest.fixture
def gateway(mesh):
    return mesh.gateway()


@pytest.fixture
def background(mesh):
    with ThreadPoolExecutor(300) as threads:
        yield threads
        mesh.write("go", "")


def serve(mesh, gateway, **env):
    process = mesh.serve(SKILLS, env=env)
    for name in ("blocking", "threaded", "offloading", "stubborn", "sound"):
        gateway.wait_for(name, env.get("VERSION", "1.0.0"))
    return process


def address_of(gateway):
    return gateway.versions("blocking")["1.0.0"]["instances"][0]["address"]


def runs(mesh, how="until_go"):
    path = mesh.folder / "runs"
    return path.read_text().split().count(how) if path.exists() else 0


def hang_threads(gateway, background, name="threaded"):
    """Until the gateway finds the skill unhealthy. Some calls time out before they get a thread."""

    def send_more():
        arguments = {"how": "until_go", "note": PRIVATE}
        list(background.map(lambda _: gateway.invoke(name, arguments), range(THREADS_PER_CALLER)))
        return not gateway.healthy(name, "1.0.0")

    eventually(send_more)


@pytest.mark.parametrize("how", ["until_go", "regex"])
def test_a_blocked_loop_gets_no_calls_says_where_and_ends_on_sigterm(mesh, gateway, how):
    stuck = serve(mesh, gateway)
    address = address_of(gateway)
    assert problem(address) is None
    assert gateway.invoke("blocking", {"how": how, "note": PRIVATE}).code == "outcome_unknown"
    eventually(lambda: not gateway.healthy("sound"))
    assert "is stuck" in gateway.process.log
    eventually(lambda: "in hold" in stuck.log)
    assert "in blocking" in stuck.log
    assert PRIVATE not in stuck.log
    assert "does not answer" in problem(address)
    other = serve(mesh, gateway)
    assert {gateway.invoke("blocking").data for _ in range(20)} == {other.pid}
    assert stuck.stop() in (1, -signal.SIGALRM)


def test_a_process_that_cannot_see_signals_ends_by_itself(mesh, gateway):
    stuck = serve(mesh, gateway)
    gateway.invoke("blocking", {"how": "c_call"})
    try:
        eventually(lambda: not gateway.healthy("sound") and "in hold" in stuck.log)
        assert stuck.popen.wait(90) == -signal.SIGALRM
    finally:
        # Its `sleep` outlives it.
        os.killpg(stuck.pid, signal.SIGKILL)


def test_a_write_that_blocks_for_a_while_is_confirmed_and_calls_resume(mesh, gateway, background):
    process = serve(mesh, gateway, TIMEOUT="60")
    write = background.submit(gateway.invoke, "blocking", {"how": "until_go"})
    eventually(lambda: not gateway.healthy("blocking"))
    # The probe's three seconds make it six in all.
    assert problem(address_of(gateway))
    mesh.write("go", "")
    assert write.result().data == process.pid
    assert eventually(lambda: gateway.invoke("blocking").data) == process.pid
    eventually(lambda: "runs again" in process.log)
    assert problem(address_of(gateway)) is None
    assert process.stop() == 0


@pytest.mark.parametrize("name", ["threaded", "offloading"])
def test_hung_threads_take_out_their_skill_alone_until_they_end(mesh, gateway, background, name):
    process = serve(mesh, gateway)
    hang_threads(gateway, background, name)
    assert f"{name} 1.0.0 is stuck" in process.log
    assert "in hold" in process.log
    assert PRIVATE not in process.log
    assert "is stuck" in problem(address_of(gateway))
    assert gateway.invoke(name).code == "unavailable"
    assert gateway.invoke("sound").data == process.pid
    mesh.write("go", "")
    assert eventually(lambda: gateway.invoke(name).data) == process.pid
    assert problem(address_of(gateway)) is None
    assert process.stop() == 0


@pytest.mark.parametrize("name", ["threaded", "offloading"])
def test_hung_threads_end_on_sigterm_and_wake_no_stand_in(mesh, gateway, background, name):
    stuck = serve(mesh, gateway)
    serve(mesh, gateway, VERSION="1.0.1")
    hang_threads(gateway, background, name)
    assert gateway.invoke(name).code == "unavailable"
    assert stuck.stop() == 1
    assert "are not waited for" in stuck.log
    assert {gateway.invoke(each).code for each in (name, "sound")} == {"unavailable"}


def test_a_process_whose_threads_stay_hung_ends_by_itself(mesh, gateway, background):
    stuck = serve(mesh, gateway)
    hang_threads(gateway, background)
    assert stuck.popen.wait(120) == 1
    assert "to be restarted" in stuck.log


def test_a_handler_that_ignores_cancellation_cannot_hold_up_the_exit(mesh, gateway):
    process = serve(mesh, gateway)
    assert gateway.invoke("stubborn").code == "timeout"
    assert process.stop() == 1
    assert "did not end in 31 s" in process.log


def test_a_drain_does_not_fail_the_probe(mesh, gateway, background):
    process = serve(mesh, gateway, TIMEOUT="60")
    address = address_of(gateway)
    call = background.submit(gateway.invoke, "threaded", {"how": "until_go"})
    eventually(lambda: runs(mesh))
    process.signal(signal.SIGTERM)
    eventually(lambda: not gateway.healthy("threaded"))
    probe = mesh.start([sys.executable, "-m", "skillway.skill_services.probe", address])
    assert probe.popen.wait(60) == 0
    mesh.write("go", "")
    assert call.result().data == process.pid
    assert process.popen.wait(60) == 0


def test_one_callers_slow_calls_queue_and_leave_threads_for_another(mesh, background):
    config = mesh.write("config.yaml", CALLERS)
    gateway = mesh.gateway("--config", config, key=KEYS["HEAVY_KEY"], env=KEYS)
    process = serve(mesh, gateway, TIMEOUT="120")
    slow = [background.submit(gateway.invoke, "threaded", {"how": "until_go"}) for _ in range(200)]
    eventually(lambda: runs(mesh) == THREADS_PER_CALLER)
    assert gateway.invoke("threaded", key=KEYS["LIGHT_KEY"]).data == process.pid
    assert runs(mesh) == THREADS_PER_CALLER
    mesh.write("go", "")
    assert {call.result().code for call in slow} == {"success"}


def test_a_sidecar_reports_the_process_behind_it(mesh, gateway, background):
    behind = f"127.0.0.1:{reserved_port()}"
    env = {"PYTHONPATH": str(SKILLS.parent), "TIMEOUT": "60"}
    foreign = mesh.start([sys.executable, mesh.write("foreign.py", FOREIGN), behind], env)
    sidecar = mesh.skillway("register", behind)
    gateway.wait_for("blocking")
    write = background.submit(gateway.invoke, "blocking")
    eventually(lambda: not gateway.healthy("blocking") and problem(address_of(gateway)))
    assert "health check unanswered" in sidecar.log
    mesh.write("go", "")
    assert write.result().data == foreign.pid
    assert eventually(lambda: gateway.invoke("blocking").data) == foreign.pid


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.commit)
def test_a_gateway_finds_a_released_process_stuck_by_asking(
    mesh, gateway, release, tmp_path_factory
):
    source = extract(release, tmp_path_factory.mktemp("release"))
    process = serve(mesh, gateway, **source.environment)
    gateway.invoke("blocking", {"how": "until_go"})
    eventually(lambda: not gateway.healthy("sound") and "is stuck" in gateway.process.log)
    mesh.write("go", "")
    assert eventually(lambda: gateway.invoke("sound").data) == process.pid
