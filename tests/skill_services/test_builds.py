"""`--build` on `serve`, `register` and `check`, with real processes."""

import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc

from skillway import Contract
from skillway.protos import skill_pb2, skill_pb2_grpc
from skillway.transport import wire
from tools.harness.gateway import run_skillway

HASH = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
SKILL = '''
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    def {name}({parameters}) -> str:
        """{description}"""
        return "sunny"
'''


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return module_mesh.gateway()


def source(mesh, name, parameters="", description="Forecast."):
    return mesh.write(f"{name}_{len(mesh.processes)}.py", SKILL.format(**locals()))


def refusal_of(mesh, *arguments):
    process = mesh.serve(*arguments, wait=False)
    assert process.popen.wait(90) == 1
    assert "Traceback" not in process.log
    return process.log


@pytest.mark.slow
def test_a_build_is_a_version_of_its_own_in_every_command(module_mesh, gateway):
    mesh, build = module_mesh, f"1.0.0+{HASH}"
    mesh.serve(source(mesh, "rain"), "--only", "rain@1.0.0+z", "--build", "z")
    gateway.wait_for("rain", "1.0.0+z")
    reworded = source(mesh, "rain", description="Tomorrow's forecast.")
    assert "or pass another ID with --build" in refusal_of(mesh, reworded, "--build", "z")
    mesh.serve(reworded, "--only", "rain@1.0.0", env={"SKILLWAY_BUILD": HASH})
    gateway.wait_for("rain", build)

    assert list(gateway.versions("rain")) == ["1.0.0+z", build]
    assert gateway.invoke("rain", version=build).json["version"] == build
    for spelled in (build, build.replace("+", "%2B")):
        assert gateway.get(f"/v1/skills/rain/versions/{spelled}").json["version"] == build
    for command in (
        ("diff", "rain", "1.0.0+z", build),
        ("split", "rain", f"{build}=100"),
        ("disable", "rain", "1.0.0+z"),
        ("enable", "rain", "1.0.0+z"),
        ("retire", "rain", "1.0.0+z"),
    ):
        done = gateway.cli(*command)
        assert done.returncode == 0, done.stderr
    assert list(gateway.versions("rain")) == [build]


@pytest.mark.slow
def test_a_build_may_not_break_an_earlier_one_which_can_always_restart(module_mesh, gateway):
    mesh = module_mesh

    def checked(path, build):
        done = gateway.cli("check", path, "--build", build, "--allow-breaking")
        return done.returncode, done.stdout.splitlines()[0]

    first = source(mesh, "snow", "city: str")
    unnamed = mesh.serve(first)
    gateway.wait_for("snow")
    wider = source(mesh, "snow", "city: str, day: int = 0")
    assert "raise it to 1.0.1, or pass --build ID" in refusal_of(mesh, wider)
    assert checked(wider, "b") == (0, "snow 1.0.0+b is compatible with 1.0.0.")
    mesh.serve(wider, "--build", "b")
    gateway.wait_for("snow", "1.0.0+b")

    refused = "snow 1.0.0+c would break callers of 1.0.0+b"
    assert refused in refusal_of(mesh, first, "--build", "c")
    code, verdict = checked(first, "c")
    assert (code, verdict.startswith(refused)) == (1, True)

    unnamed.stop()
    mesh.serve(first)
    assert gateway.cli("check", first).returncode == 0

    assert gateway.cli("retire", "snow", "1.0.0+b").returncode == 0
    assert checked(first, "c")[0] == 0
    mesh.serve(first, "--build", "c")
    renamed = source(mesh, "snow", "town: str")
    assert "raise the version to 2.0.0" in refusal_of(mesh, renamed, "--build", "d")


@pytest.mark.slow
def test_a_bad_or_empty_id_is_explained(module_mesh, gateway):
    path = source(module_mesh, "hail")
    for command in (("serve", path), ("register", "127.0.0.1:1"), ("check", path)):
        done = run_skillway(*command, "--build", "feature/x")
        assert (done.returncode, "Use feature-x" in done.stderr) == (1, True)
    assert "--build is empty" in gateway.cli("check", path, "--build", "").stderr
    done = gateway.cli("check", path, env={"SKILLWAY_BUILD": ""})
    assert done.stdout.startswith("hail 1.0.0 is new")
    assert "SKILLWAY_BUILD is empty" in done.stderr


class Foreign(skill_pb2_grpc.SkillServiceServicer):
    """A skill behind a sidecar, which answers with the contract that it was called under."""

    contract = Contract("foreign", "1.0.0", "Names its contract.", {}, effect="read")

    def Describe(self, request, context):
        contracts = [wire.contract_to_proto(self.contract)]
        return skill_pb2.SkillServiceDescribeResponse(contracts=contracts)

    def Invoke(self, request, context):
        meant = json.dumps([request.version, request.digest])
        return skill_pb2.SkillServiceInvokeResponse(data_json=meant)


def test_a_sidecar_calls_its_process_under_the_contract_that_it_described(module_mesh, gateway):
    server = grpc.server(ThreadPoolExecutor(2))
    skill_pb2_grpc.add_SkillServiceServicer_to_server(Foreign(), server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        module_mesh.skillway("register", f"127.0.0.1:{port}", "--build", "abc")
        gateway.wait_for("foreign")
        reply = gateway.invoke("foreign")
        assert reply.data == ["1.0.0", Foreign.contract.digest]
        assert reply.json["version"] == "1.0.0+abc"
    finally:
        server.stop(None).wait()


@pytest.mark.slow
def test_both_adapters_serve_builds(module_mesh, gateway):
    mesh, common = module_mesh, ("--version", "1.0.0", "--build", "abc")
    tool = {"name": "reply", "inputSchema": {"type": "object"}}
    server = Path(__file__).with_name("adapters") / "wrapped_server.py"
    command = [sys.executable, str(server), str(mesh.write("tools.json", json.dumps([tool])))]
    mesh.serve("--mcp", shlex.join(command), "--only", "reply@1.0.0", *common)
    operation = {"operationId": "alive", "summary": "Is it up?", "responses": {}}
    document = {"openapi": "3.1.0", "paths": {"/readyz": {"get": operation}}}
    api = mesh.write("api.json", json.dumps(document))
    mesh.serve("--openapi", api, "--base-url", gateway.url, *common)
    for name, arguments in (("reply", {"content": []}), ("alive", {})):
        gateway.wait_for(name, "1.0.0+abc")
        reply = gateway.invoke(name, arguments)
        assert (reply.code, reply.json["version"]) == ("success", "1.0.0+abc")
