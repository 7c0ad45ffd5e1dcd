"""Runs the examples of the pages on rollouts, against two builds of a process."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.snippets import blocks, snippet
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

PAGE = "rollouts.md"
OLD, NEW, EXAMPLE_ID = "9b1e07d", "4f2a9c1", "7c1e5a90b3d2"
HR = '''
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    async def hr_pay(hours: int) -> dict[str, int]:
        """A pay slip."""
        return {"rate": 20, "total": hours * 20}

    @skill(version="1.0.0", effect="write")
    async def hr_leave() -> str:
        """Books leave."""
        return "booked"
'''


def deploy_the_old_build(mesh, *options):
    mesh.serve(mesh.write("hr.py", HR), "--build", OLD, wait=False)
    gateway = mesh.gateway(*options)
    for name in ("hr_pay", "hr_leave"):
        gateway.wait_for(name)
    gateway.invoke("hr_pay", {"hours": 8})
    return gateway


def deploy_the_new_build(mesh, gateway):
    mesh.skillway(*shlex.split(blocks(PAGE, "sh")[0])[1:])
    for name in ("hr_pay", "hr_leave"):
        gateway.wait_for(name, f"1.0.0+{NEW}")


@pytest.fixture(scope="module")
def gateway(module_mesh):
    gateway = deploy_the_old_build(module_mesh)
    deploy_the_new_build(module_mesh, gateway)
    module_mesh.write("judge.py", blocks(PAGE, "python")[0])
    module_mesh.serve("judge.py")
    gateway.wait_for("hr_judge")
    return gateway


@pytest.fixture
def at_rest(gateway):
    yield
    for name in ("hr_pay", "hr_leave"):
        gateway.request("POST", f"/v1/skills/{name}/rollout/abort")
        if f"1.0.0+{NEW}" in gateway.weights(name):
            gateway.request("POST", f"/v1/skills/{name}/undo")


def status(gateway):
    return gateway.get("/v1/skills/hr_pay/rollout").json


def start(gateway, **body):
    return gateway.request("POST", "/v1/skills/hr_*/rollout", {"version": f"+{NEW}", **body}).json


def shape(document):
    """The names of its fields, at every depth. A list goes by its first item."""
    if isinstance(document, list):
        return [shape(item) for item in document[:1] if isinstance(item, dict)]
    return {k: shape(v) for k, v in document.items()} if isinstance(document, dict) else None


def test_with_auto_a_build_needs_no_command(mesh):
    config = mesh.write("gateway.yaml", blocks(PAGE, "yaml")[0])
    gateway = deploy_the_old_build(mesh, "--config", config)
    deploy_the_new_build(mesh, gateway)
    assert eventually(lambda: status(gateway).get("skills")) == ["hr_leave", "hr_pay"]


def test_the_whole_policy_loads(mesh):
    config = mesh.write("gateway.yaml", snippet(PAGE, "Keep the policy in git"))
    assert mesh.gateway("--config", config).is_ready()


@pytest.mark.parametrize("block", blocks(PAGE, "sh")[1:], ids=lambda block: block.split("\n")[0])
def test_the_commands_succeed(gateway, module_mesh, at_rest, block):
    if "rollout start" not in block:
        block = block.replace(EXAMPLE_ID, start(gateway)["id"])
        block = block.replace("--revision 12", f"--revision {status(gateway)['revision']}")
    for line in block.splitlines():
        _, *arguments = shlex.split(line)
        if "--wait" in arguments:
            waiting = module_mesh.skillway(*arguments, "--url", gateway.url)
            waiting.wait_until(lambda waiting=waiting: "running at 5%" in waiting.log)
            gateway.request("POST", "/v1/skills/hr_pay/rollout/promote")
            assert waiting.popen.wait(60) == 0
        elif arguments != ["serve", "judge.py"]:
            done = gateway.cli(*arguments)
            assert done.returncode == 0, done.stderr


def scores(gateway):
    signals = status(gateway)["evidence"]["signals"]
    return [s[arm] for s in signals if s["name"] == "score" for arm in ("canary", "stable")]


def test_the_judge_scores_a_right_answer_1(gateway, at_rest):
    start(gateway, judge="hr_judge")
    gateway.invoke("hr_pay", {"hours": 8})
    eventually(lambda: {"bad": 0, "total": 1, "rate": 0} in scores(gateway))


def test_the_feedback_counts(gateway, at_rest):
    start(gateway)
    code = snippet(PAGE, "Send feedback").replace("127.0.0.1:50051", gateway.grpc)
    subprocess.run([sys.executable, "-c", code], check=True)
    eventually(lambda: {"bad": 1, "total": 1, "rate": 1} in scores(gateway))


def test_the_reference_has_the_fields_of_a_real_status(gateway, at_rest):
    request, shown, reports = map(json.loads, blocks("rollout-reference.md", "json"))
    assert shape(start(gateway)) == shape(shown)
    gateway.request("POST", "/v1/skills/hr_pay/rollout/abort")
    start(gateway, **request)
    eventually(lambda: status(gateway)["shadowing"])
    reports["replay"]["fields"] = []
    assert shape({name: status(gateway)[name] for name in reports}) == shape(reports)


def test_an_mcp_call_names_its_session(mesh):
    mesh.serve("skillway.skill_services.examples.calculator", wait=False)
    gateway = mesh.gateway()
    gateway.wait_for("calculator")
    params = json.loads(snippet("mcp.md", "Versions and changes"))
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    assert "391" in gateway.request("POST", "/mcp", message).text
    [record] = eventually(lambda: gateway.get("/v1/audit?kind=call").json["records"])
    assert record["session"] == "chat-42"
