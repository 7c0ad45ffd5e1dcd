"""The commands around a rollout, against a gateway and two builds of each family of skills."""

import json

import pytest

from skillway import AsyncClient, CallError, Client
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

CONFIG = """
    rollouts:
      - {skills: ["policy_*"], steps: [10, 60], soak: 900, within: 7d, shadow: true,
         first: ["user:ada"], judge: grader}
"""
SOURCE = """
    import os
    import uuid

    from skillway import skill

    NEW = os.environ["SKILLWAY_BUILD"] == "new"

    def make(name, effect):
        @skill(version="1.0.0", effect=effect, name=name, description="Quotes a price.")
        async def quote(units: int = 1) -> dict:
            wrong = NEW and name in ("shop_quote", "piped_quote")
            return {"total": units * (9 if wrong else 10), "id": uuid.uuid4().hex}
        return quote

    skills = [
        make(name, "write" if name.endswith("_order") else "read")
        for name in os.environ["NAMES"].split()
    ]
"""
GRADER = '''
    from typing import Any

    from skillway import skill

    @skill(version="1.0.0", effect="read")
    async def grader(skill: str, arguments: dict, data: Any) -> float:
        """Likes everything."""
        return 1
'''
LOOKS_LIKE_AN_ID = "facadefacade"
NAMES = (
    *("policy_a", "shop_quote", "shop_list", "shop_order", "quiet", "edited", "scored"),
    LOOKS_LIKE_AN_ID,
)


def serve(mesh, build, names):
    return mesh.serve("quotes.py", env={"SKILLWAY_BUILD": build, "NAMES": " ".join(names)})


@pytest.fixture(scope="module")
def gateway(module_mesh):
    mesh = module_mesh
    mesh.write("quotes.py", SOURCE)
    mesh.serve(mesh.write("grader.py", GRADER), wait=False)
    gateway = mesh.gateway("--config", mesh.write("gateway.yaml", CONFIG))
    for build, names in (("old", (*NAMES, "piped_quote", "piped_list")), ("new", NAMES)):
        serve(mesh, build, names)
        for name in (*names, "grader"):
            gateway.wait_for(name, None if name == "grader" else f"1.0.0+{build}")
    for units in range(1, 13):
        for name in ("shop_quote", "piped_quote"):
            assert gateway.invoke(name, {"units": units}).data["total"] == units * 10
    return gateway


def run(gateway, *arguments):
    done = gateway.cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def document(gateway, *arguments):
    return json.loads(run(gateway, *arguments, "--json"))


def refusal(gateway, *arguments):
    done = gateway.cli(*arguments)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_options_that_are_left_out_come_from_the_config(gateway):
    start = ("rollout", "start", "policy_a", "+new")
    status = document(gateway, *start)
    assert (status["steps"], status["soak"]) == ([0, 0, 10, 60, 100], 900)
    shown = run(gateway, "rollout", "pause", status["id"])
    for text in ("paused in the shadow", "[shadow], first, 10%", "Deadline:", "user:ada", "grader"):
        assert text in shown
    run(gateway, "rollout", "abort", status["id"])

    status = document(gateway, *start, "--no-shadow", "--first", "", "--judge", "", "--soak", "5")
    assert (status["steps"], status["soak"], status["judge"]) == ([10, 60, 100], 5, None)


def test_a_replay_fails_on_a_change_unless_it_is_accepted(gateway):
    found = gateway.cli("replay", "shop_*", "+new")
    assert found.returncode == 1
    assert "differently in shop_quote output.total. " in found.stderr
    assert "Left out, since it is not a read: shop_order." in found.stdout
    accepting = ("--accept", "output.total", "--calls", "8")
    assert document(gateway, "replay", "shop_quote", "1.0.0+new", *accepting)["replayed"] == 8
    records = document(gateway, "audit", "--kind", "replay")["records"]
    assert {record["kind"] for record in records} == {"replay"}


def test_a_replay_of_nothing_fails(gateway):
    assert "nothing to replay" in refusal(gateway, "replay", "quiet", "+new")


def test_a_pipeline_waits_for_a_whole_build_and_through_a_pause(gateway, module_mesh):
    options = ("--replay", "20", "--wait", "--url", gateway.url)
    waiting = module_mesh.skillway("rollout", "start", "piped_*", "+new", *options)
    waiting.wait_until(lambda: "Waiting for a healthy instance of piped_* +new" in waiting.log)
    serve(module_mesh, "new", ("piped_quote", "piped_list"))
    waiting.wait_until(lambda: "Still waiting" in waiting.log)

    shown = run(gateway, "rollout", "status", "piped_quote")
    for line in (
        "Skills:    piped_list, piped_quote",
        "No call:   piped_list",
        "Changed:   piped_quote output.total",
        "Replay: 12 calls.",
    ):
        assert f"{line}\n" in shown
    [listed] = document(gateway, "rollout", "list", "--skill", "piped_list")["rollouts"]
    assert f"skillway rollout resume {listed['id']}" in waiting.log
    run(gateway, "rollout", "resume", listed["id"])
    waiting.wait_until(lambda: "running at 5%" in waiting.log)
    run(gateway, "rollout", "promote", listed["id"], "--reason", "Meant.\x1b[2J")
    assert waiting.popen.wait(60) == 0

    for command in (("list",), ("status", listed["id"])):
        shown = run(gateway, "rollout", *command)
        assert "Meant.\\u001b[2J" in shown
    assert all(event in shown for event in ("started", "paused", "resumed", "advanced"))


def test_an_automatic_promotion_shows_its_watch(gateway):
    start = ("rollout", "start", "shop_list", "+new", "--steps", "50", "--soak", "0")
    run(gateway, *start)

    def promoted():
        for _ in range(50):
            gateway.invoke("shop_list")
        return gateway.get("/v1/skills/shop_list/rollout").json["state"] == "promoted"

    eventually(promoted)
    assert "a read that faults is tried on 1.0.0+old" in run(
        gateway, *start[:1], "status", start[2]
    )


def test_a_skill_whose_name_looks_like_an_id_is_found(gateway):
    run(gateway, "rollout", "start", LOOKS_LIKE_AN_ID, "+new")
    assert document(gateway, "rollout", "abort", LOOKS_LIKE_AN_ID)["state"] == "aborted"
    assert "rollout with this id" in refusal(gateway, "rollout", "status", "abcabcabcabc")
    assert "is a pattern" in refusal(gateway, "rollout", "abort", "shop_*")


@pytest.mark.parametrize(
    ("options", "way_out"),
    [(("--within", "7"), "such as 7d"), (("--first", "ada"), "user:ID"), (("--soak", "nan"), "60")],
)
def test_a_bad_option_names_the_way_out(gateway, options, way_out):
    assert way_out in refusal(gateway, "rollout", "start", "quiet", "+new", *options)


def test_every_change_takes_a_reason_and_refuses_a_stale_revision(gateway):
    for command in (
        ("split", "edited", "1.0.0+old=50", "1.0.0+new=50"),
        ("undo", "edited"),
        ("disable", "edited", "1.0.0+new"),
        ("retire", "edited", "1.0.0+new"),
        ("enable", "edited", "1.0.0+new"),
        ("rollout", "start", "edited", "+new"),
        ("rollout", "abort", "edited"),
    ):
        revision = gateway.get("/v1/skills/edited/route").json["revision"]
        assert "has moved on" in refusal(gateway, *command, "--revision", revision - 1)
        run(gateway, *command, "--revision", revision, "--reason", f"To {command[0]} & see.")
        assert f"To {command[0]} & see." in gateway.get("/v1/skills/edited/route").json["reason"]


async def test_feedback_from_the_command_and_both_clients_is_a_score(gateway):
    run(gateway, "rollout", "start", "scored", "+new", "--steps", "1")
    traces = {
        user: gateway.invoke("scored", {}, {"X-User-Id": user}).json["trace_id"] for user in "abc"
    }
    assert "Scored 1 call." in run(gateway, "feedback", traces["a"], "0.75", "--user", "a")
    assert "from 0 to 1" in refusal(gateway, "feedback", traces["a"], "nan")
    with Client(gateway.grpc) as client:
        assert client.feedback(traces["b"], 0, user="b").counted == 1
        assert client.feedback(traces["b"], 0.75, user="b").counted == 1
        with pytest.raises(CallError, match="from 0 to 1"):
            client.feedback(traces["b"], 2, user="b")
    async with AsyncClient(gateway.grpc) as client:
        assert (await client.feedback(traces["c"], 0.75, user="c")).counted == 1
    eventually(lambda: "0.75 over" in run(gateway, "rollout", "status", "scored"))
