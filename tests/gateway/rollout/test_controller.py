"""Rollouts on real processes: a Consul, two gateways, and skills."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from tools.harness.mesh import Mesh, local_consul
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SKILLS = Path(__file__).with_name("rollout_skills.py")
NUMBERS = count()


def weigh_stable(gateways, name):
    for gateway in gateways:
        eventually(lambda: gateway.healthy(name) == 2)  # noqa: B023
    gateways[0].split(name, {"1.0.0": 100})
    eventually(lambda: gateways[-1].weights(name) == {"1.0.0": 100})


def start(gateways, name, version="1.1.0", **options):
    weigh_stable(gateways, name)
    body = {"version": version, "steps": [25, 50, 100], "soak": 0, **options}
    reply = gateways[0].request("POST", f"/v1/skills/{name}/rollout", body)
    assert reply.status == 200, reply.text
    eventually(lambda: status(gateways[-1], name).get("state") == "running")


def status(gateway, name):
    return gateway.get(f"/v1/skills/{name}/rollout").json


def send(gateways, name, calls, call=None):
    def one(number):
        gateway = gateways[number % len(gateways)]
        return call(gateway, name) if call else gateway.invoke(name)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(one, range(calls)))


def send_until_it_ends(gateways, name, call=None):
    replies = []

    def ended():
        replies.extend(send(gateways, name, 40, call))
        found = status(gateways[0], name)
        return found["state"] not in ("running", "paused") and found

    return eventually(ended, 180, "the rollout's end"), replies


def shown_to(gateway, name, session):
    tools = gateway.get(f"/v1/tools?session={session}").json["tools"]
    return next(tool["function"] for tool in tools if tool["function"]["name"] == name)


def call_as_a_model(gateway, name):
    """It takes the unit's spelling from the description that it is shown."""
    session = f"s{next(NUMBERS)}"
    arguments = json.dumps({"unit": shown_to(gateway, name, session)["description"]})
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return gateway.request("POST", "/v1/tool_calls", {"tool_calls": [call], "session": session})


@pytest.fixture(scope="module")
def gateways(module_mesh):
    # One process for both versions, so that a busy machine slows them alike.
    module_mesh.serve(SKILLS, wait=False)
    return [module_mesh.gateway(), module_mesh.gateway()]


@pytest.mark.parametrize(
    ("name", "words", "unnoticed"),
    [
        ("crashing", "faults", True),
        ("incomplete", "invalid output", True),
        ("slow", "slower", True),
        ("declining", "skill errors", False),
    ],
)
def test_a_bad_canary_is_rolled_back_for_the_right_reason(gateways, name, words, unnoticed):
    start(gateways, name, steps=[5, 25, 50, 100])
    ended, replies = send_until_it_ends(gateways, name)
    assert (ended["state"], ended["weight"]) == ("rolled_back", 0)
    assert words in ended["reason"]
    assert all(reply.code == "success" for reply in replies) == unnoticed
    last = gateways[1].get(f"/v1/skills/{name}/history").json["history"][-1]
    assert (last["by"], last["reason"]) == ("gateway", ended["reason"])
    assert last["weights"] == {"1.0.0": 100}
    assert last["figures"]["evidence"] == ended["evidence"]


def test_a_description_that_misleads_the_model_is_rolled_back(gateways):
    start(gateways, "misleading")
    ended, _ = send_until_it_ends(gateways, "misleading", call_as_a_model)
    assert ended["state"] == "rolled_back"
    assert "invalid arguments from the model" in ended["reason"]
    assert ended["evidence"]["stable"]["pick_rate"] > 0.5


def test_a_canary_that_fails_while_paused_is_still_rolled_back(gateways):
    start(gateways, "paused")
    assert gateways[1].request("POST", "/v1/skills/paused/rollout/pause").json["state"] == "paused"
    assert send_until_it_ends(gateways, "paused")[0]["state"] == "rolled_back"


def test_calls_that_a_person_approves_are_evidence_too(gateways):
    def call_and_approve(gateway, name):
        reply = gateway.invoke(name)
        if approval := (reply.json["error"] or {}).get("approval_id"):
            gateway.request("POST", f"/v1/approvals/{approval}", {"approve": True})

    start(gateways, "held_write")
    ended, _ = send_until_it_ends(gateways, "held_write", call_and_approve)
    assert (ended["state"], "faults" in ended["reason"]) == ("rolled_back", True)


def test_a_healthy_canary_holds_without_calls_and_reaches_100_with_them(gateways):
    start(gateways, "healthy", steps=[5, 25, 50, 100])
    for _ in range(200):
        gateways[0].invoke("healthy", version="1.1.0")
    idle = status(gateways[0], "healthy")
    assert (idle["weight"], idle["evidence"]["canary"]["count"]) == (5, 0)
    assert f"{idle['needs']['more']} more calls" in idle["reason"]
    ended, _ = send_until_it_ends(gateways, "healthy")
    assert (ended["state"], ended["weight"]) == ("promoted", 100), ended["reason"]
    history = gateways[0].get("/v1/skills/healthy/history").json["history"]
    assert [route["weights"]["1.1.0"] for route in history[-4:]] == [5, 25, 50, 100]
    metrics = gateways[0].get("/metrics").text
    assert 'skillway_rollout_state{skill="healthy",state="promoted",version="1.1.0"} 1' in metrics


def test_a_shadow_is_unseen_and_reports_the_fields_that_differ(gateways):
    start(gateways, "shadowed", shadow=True, soak=3600)
    assert {reply.data["version"] for reply in send(gateways, "shadowed", 40)} == {"1.0.0"}
    eventually(lambda: status(gateways[0], "shadowed")["shadow"]["compared"] == 40)
    aborted = gateways[0].cli("rollout", "abort", "shadowed")
    assert "output.version: 40" in aborted.stdout
    report = status(gateways[0], "shadowed")["shadow"]
    assert [(field["path"], field["count"]) for field in report["fields"]] == [
        ("output.version", 40)
    ]
    assert (report["canary"]["failures"], report["differing"]) == (0, 40)


def test_a_candidate_that_fails_in_the_shadow_never_gets_a_caller(gateways):
    start(gateways, "shadowed_crashing", shadow=True)
    ended, replies = send_until_it_ends(gateways, "shadowed_crashing")
    assert ended["state"] == "rolled_back"
    assert ended["shadow"]["canary"]["failures"] > 0
    assert {reply.data["version"] for reply in replies} == {"1.0.0"}


def test_an_operator_wins_over_the_controller(gateways):
    start(gateways, "overruled")
    gateways[1].split("overruled", {"1.0.0": 70, "1.1.0": 30})
    eventually(lambda: status(gateways[0], "overruled")["state"] == "aborted")
    assert gateways[0].weights("overruled") == {"1.0.0": 70, "1.1.0": 30}
    start(gateways, "overruled")
    gateways[1].request("POST", "/v1/skills/overruled/disable", {"version": "1.1.0"})
    eventually(lambda: status(gateways[0], "overruled")["reason"] == "1.1.0 was disabled.")
    assert gateways[0].weights("overruled") == {"1.0.0": 100}


def test_the_commands_steer_a_rollout(gateways):
    def run(*arguments):
        done = gateways[0].cli("rollout", *arguments, "--json")
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        return found["state"], found["weight"]

    weigh_stable(gateways, "steered")
    assert "has had no rollout" in gateways[0].cli("rollout", "status", "steered").stderr
    assert run("start", "steered", "1.1.0", "--steps", "10%, 60%") == ("running", 10)
    assert run("pause", "steered") == ("paused", 10)
    assert run("resume", "steered") == ("running", 10)
    assert run("promote", "steered") == ("promoted", 100)
    assert run("status", "steered", "--watch") == ("promoted", 100)
    late = gateways[0].cli("rollout", "abort", "steered")
    assert (late.returncode, "No rollout of steered is under way" in late.stderr) == (1, True)


@pytest.mark.parametrize(("order", "exit_code"), [("abort", 1), ("promote", 0)])
def test_a_pipeline_passes_only_on_promotion(gateways, module_mesh, order, exit_code):
    weigh_stable(gateways, "piped")
    url = gateways[1].url
    waiting = module_mesh.skillway("rollout", "start", "piped", "1.1.0", "--wait", "--url", url)
    waiting.wait_until(lambda: "running at 5%" in waiting.log)
    assert gateways[0].request("POST", f"/v1/skills/piped/rollout/{order}").status == 200
    assert waiting.popen.wait(60) == exit_code


def test_a_breaking_version_reaches_only_those_who_know_it(gateways):
    gateway = gateways[0]
    weigh_stable(gateways, "renamed")
    for command in (("rollout", "start", "renamed", "2.0.0"), ("split", "renamed", "2.0.0=100")):
        refused = gateway.cli(*command)
        assert refused.returncode == 1
        assert all(s in refused.stderr for s in ('"scale" is now required', "report 1.0.0"))

    start(gateways, "renamed", "2.0.0", allow_breaking=True, soak=3600)
    assert {reply.data["version"] for reply in send(gateways, "renamed", 60)} == {"1.0.0"}
    assert "distinct sessions" in status(gateway, "renamed")["reason"]
    assert gateway.invoke("renamed", {"scale": 1}, version="2").data["version"] == "2.0.0"
    sessions = (f"b{number}" for number in range(200))
    session = next(
        s for s in sessions if shown_to(gateway, "renamed", s)["parameters"].get("required")
    )
    assert gateways[1].invoke("renamed", {"scale": 1}, session=session).data["version"] == "2.0.0"

    gateway.request("POST", "/v1/skills/renamed/rollout/promote")
    assert gateway.invoke("renamed", {"scale": 1}).data["version"] == "2.0.0"
    assert gateway.invoke("renamed", {"unit": "c"}, version="1").data["version"] == "1.0.0"
    assert gateway.cli("undo", "renamed").returncode == 0
    assert gateway.invoke("renamed", {"unit": "c"}).data["version"] == "1.0.0"
    error = gateway.invoke("renamed", {"scale": 1}, session=session).json["error"]
    assert "unit" in error["details"]["input_schema"]["properties"]


def deciding(gateways):
    return [g for g in gateways if "skillway_rollout_deciding 1" in g.get("/metrics").text]


def counted(gateway, name):
    evidence = status(gateway, name)["evidence"]
    return evidence and evidence["canary"]["count"] + evidence["stable"]["count"]


def test_a_rollout_outlives_its_gateway_and_an_empty_consul(tmp_path):
    with local_consul(tmp_path / "consul") as consul, Mesh(tmp_path, consul=consul) as mesh:
        mesh.serve(SKILLS, "--only", "healthy", wait=False)
        gateways = [mesh.gateway(), mesh.gateway()]
        start(gateways, "healthy")
        for _ in range(2):
            for number in range(30):
                gateways[0].invoke("healthy", session=f"both{number}")
            gateways.reverse()
        send(gateways, "healthy", 50)
        eventually(lambda: [counted(gateway, "healthy") for gateway in gateways] == [80, 80])

        [leader] = eventually(lambda: deciding(gateways))
        leader.process.kill()
        gateways.remove(leader)
        eventually(lambda: deciding(gateways))
        assert counted(gateways[0], "healthy") == 80

        consul.stop()
        assert "Consul" in status(gateways[0], "healthy")["reason"]
        consul.start()
        consul.wait_for_leader()
        ended, _ = send_until_it_ends(gateways, "healthy")
        assert ended["state"] == "promoted", ended["reason"]


def test_a_pipeline_waits_for_the_canary_and_fails_when_it_dies(mesh):
    mesh.serve(SKILLS, "--only", "healthy@1.0.0", wait=False)
    gateway = mesh.gateway()
    gateway.wait_for("healthy")
    waiting = mesh.skillway("rollout", "start", "healthy", "1.1.0", "--wait", "--url", gateway.url)
    waiting.wait_until(lambda: "Waiting for a healthy instance" in waiting.log)
    canary = mesh.serve(SKILLS, "--only", "healthy@1.1.0")
    waiting.wait_until(lambda: "running at 5%" in waiting.log)
    canary.kill()
    assert waiting.popen.wait(90) == 1
    assert "rolled back. 1.1.0 has had no healthy instance" in waiting.log
