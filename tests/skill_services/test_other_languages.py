"""A skill in Node.js behind its sidecar, called by grpcurl."""

import json
import subprocess

import pytest

from tests.support.data import ROOT
from tests.support.npm import node, node_modules
from tests.support.programs import program
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

EXAMPLE = ROOT / "skill_services" / "examples" / "node"


def grpcurl(*arguments):
    done = subprocess.run(
        [program("grpcurl"), "-plaintext", *arguments], capture_output=True, text=True
    )
    return done.stdout + done.stderr


@pytest.mark.slow
def test_grpcurl_calls_the_node_skill_through_the_gateway_by_reflection_alone(mesh):
    pins = json.loads((EXAMPLE / "package.json").read_text())["dependencies"]
    modules, port = node_modules(*(f"{name}@{pin}" for name, pin in pins.items())), reserved_port()
    process = mesh.start([node(), EXAMPLE / "server.js", port], {"NODE_PATH": str(modules)})
    mesh.skillway("register", f"127.0.0.1:{port}")
    gateway = mesh.gateway()
    gateway.wait_for("word_count")

    def invoke(arguments):
        request = json.dumps({"skill": "word_count", "arguments_json": json.dumps(arguments)})
        return grpcurl("-d", request, gateway.grpc, "skillway.v1.GatewayService/Invoke")

    assert json.loads(json.loads(invoke({"text": "one two three"}))["data_json"])["words"] == 3
    assert '"code": "invalid_arguments"' in invoke({})
    sidecar = gateway.versions("word_count")["1.0.0"]["instances"][0]["address"]
    assert "word_count" in grpcurl(sidecar, "skillway.v1.SkillService/Describe")
    assert "Unauthenticated" in grpcurl(sidecar, "skillway.v1.SkillService/Invoke")

    process.kill()
    eventually(lambda: not gateway.healthy("word_count"))
    process.start()
    eventually(lambda: gateway.invoke("word_count", {"text": "again"}).code == "success")


def test_the_protos_pass_buf_lint():
    done = subprocess.run([program("buf"), "lint"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
