"""Runs the examples of the pages on rollouts, against two builds of a process."""

import json

import pytest

from skillway.gateway.access.config_file import read_config
from tests.docs.reader import Reader, swap
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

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
LENIENT_JUDGE = '''
    from typing import Any

    from skillway import skill

    @skill(version="1.0.0", effect="read")
    async def lenient(skill: str, arguments: dict[str, Any], data: Any) -> float:
        """Scores every answer 1."""
        return 1
'''


def deploy(reader, build):
    reader.mesh.serve(reader.mesh.write("hr.py", HR), "--build", build, wait=False)
    wait_for(reader.gateway, build)


def wait_for(gateway, build):
    for name in ("hr_pay", "hr_leave"):
        gateway.wait_for(name, f"1.0.0+{build}")


@pytest.fixture(scope="module")
def two_builds(module_mesh):
    reader = Reader(module_mesh)
    reader.shell("skillway gateway\n")
    deploy(reader, OLD)
    deploy(reader, NEW)
    reader.gateway.invoke("hr_pay", {"hours": 8})
    yield reader
    reader.close()


@pytest.fixture
def operator(two_builds):
    """A reader whose mesh has both builds, and all calls on the old one."""
    yield two_builds
    gateway = two_builds.gateway
    for name in ("hr_pay", "hr_leave"):
        gateway.request("POST", f"/v1/skills/{name}/rollout/abort")
        if f"1.0.0+{NEW}" in gateway.weights(name):
            gateway.request("POST", f"/v1/skills/{name}/undo")


def status(reader, name="hr_pay"):
    return reader.gateway.get(f"/v1/skills/{name}/rollout").json


def start(reader, **body):
    body = {"version": f"+{NEW}", **body}
    return reader.gateway.request("POST", "/v1/skills/hr_*/rollout", body).json


def steer(reader, action):
    return reader.gateway.request("POST", f"/v1/skills/hr_pay/rollout/{action}")


def scores(reader):
    signals = status(reader)["evidence"]["signals"]
    return [s[arm] for s in signals if s["name"] == "score" for arm in ("canary", "stable")]


def shape(document):
    """The names of its fields, at every depth. A list goes by its first item."""
    if isinstance(document, list):
        return [shape(item) for item in document[:1] if isinstance(item, dict)]
    return {k: shape(v) for k, v in document.items()} if isinstance(document, dict) else None


@pytest.mark.manual("rollouts.md", "Deploy a build")
def test_a_build_gets_five_per_cent_until_it_is_aborted(reader, manual):
    serve, begin, abort = manual.take("sh")
    reader.shell("skillway gateway\n")
    deploy(reader, OLD)
    reader.shell(serve)
    wait_for(reader.gateway, NEW)
    assert "running at 5%" in reader.shell(begin)
    assert reader.gateway.weights("hr_pay") == {f"1.0.0+{OLD}": 95, f"1.0.0+{NEW}": 5}
    reader.shell(abort)
    assert reader.gateway.weights("hr_pay") == {f"1.0.0+{OLD}": 100}


@pytest.mark.manual("rollouts.md", "Keep the policy in git")
def test_the_policy_starts_a_rollout_with_its_defaults(reader, manual):
    [policy] = manual.take("yaml")
    reader.mesh.write("gateway.yaml", swap(policy, {"judge: hr_judge, ": ""}))
    reader.shell("skillway gateway --config gateway.yaml\n")
    deploy(reader, OLD)
    deploy(reader, NEW)
    assert eventually(lambda: status(reader).get("skills")) == ["hr_leave", "hr_pay"]
    assert status(reader)["sources"][:3] == ["replay", "first", "live"]
    assert read_config(reader.mesh.write("whole.yaml", policy)).config.rollouts[0].judge


@pytest.mark.manual("rollouts.md", "Roll out many skills as one")
def test_wait_exits_0_once_all_skills_are_promoted(operator, manual):
    waiting = operator.mesh.start(["sh", "-ec", *manual.take("sh")])
    waiting.wait_until(lambda: "running at 5%" in waiting.log)
    steer(operator, "promote")
    assert waiting.popen.wait(60) == 0
    assert operator.gateway.weights("hr_leave") == {f"1.0.0+{NEW}": 100}


@pytest.mark.manual("rollouts.md", "Roll out a quiet skill")
def test_within_sets_a_deadline(operator, manual):
    operator.shell(*manual.take("sh"))
    assert status(operator, "hr_leave")["deadline"]


@pytest.mark.manual("rollouts.md", "Replay recorded calls")
def test_a_replay_reruns_a_recorded_call(operator, manual):
    in_a_rollout, alone = manual.take("sh")
    manual.take("text")
    eventually(lambda: operator.gateway.get("/v1/audit?kind=call").json["records"])
    assert "Replay: 1 call" in operator.shell(alone)
    operator.shell(in_a_rollout)
    eventually(lambda: status(operator)["weight"] == 5)
    assert status(operator)["replay"]["replayed"] == 1


@pytest.mark.manual("rollouts.md", "Shadow live calls")
def test_a_shadow_copies_a_live_call(operator, manual):
    operator.shell(*manual.take("sh"))
    assert operator.gateway.invoke("hr_pay", {"hours": 8}).json["version"] == f"1.0.0+{OLD}"
    eventually(lambda: status(operator)["shadow"]["compared"] == 1)


@pytest.mark.manual("rollouts.md", "Let a judge score answers")
def test_the_judge_scores_a_right_answer_1(operator, manual):
    operator.python(*manual.take("python"))
    serve, begin = manual.take("sh")[0].splitlines()
    operator.shell(serve)
    operator.gateway.wait_for("hr_judge")
    operator.shell(begin)
    operator.gateway.invoke("hr_pay", {"hours": 8})
    eventually(lambda: {"bad": 0, "total": 1, "rate": 0} in scores(operator))


@pytest.mark.manual("rollouts.md", "Send feedback")
def test_the_feedback_counts(operator, manual):
    start(operator)
    operator.python(*manual.take("python"))
    eventually(lambda: {"bad": 1, "total": 1, "rate": 1} in scores(operator))


@pytest.mark.manual("rollouts.md", "Let some users go first")
def test_only_testers_get_the_canary_until_resume(operator, manual):
    def version_for(user):
        return operator.gateway.invoke("hr_pay", {"hours": 8}, {"X-User-Id": user}).json["version"]

    begin, resume = manual.take("sh")[0].splitlines()
    operator.shell(begin)
    assert (version_for("ada"), version_for("bob")) == (f"1.0.0+{NEW}", f"1.0.0+{OLD}")
    operator.shell(resume)
    assert status(operator)["weight"] == 5


@pytest.mark.manual("rollouts.md", "After promotion", "Guard against stale edits")
def test_a_promotion_needs_the_current_revision_and_undo_takes_it_back(operator, manual):
    undo, promote = manual.take("sh")
    start(operator)
    revision = status(operator)["revision"]
    with pytest.raises(AssertionError, match="revision"):
        operator.shell(swap(promote, {"12": revision - 1}))
    operator.shell(swap(promote, {"12": revision}))
    assert operator.gateway.weights("hr_leave") == {f"1.0.0+{NEW}": 100}
    operator.shell(undo)
    assert operator.gateway.weights("hr_leave") == {f"1.0.0+{OLD}": 100}


@pytest.mark.manual("rollouts.md", "Read the record")
def test_an_ended_rollout_is_listed_with_its_history(operator, manual):
    rollout = start(operator, reason="New overtime rates.")["id"]
    steer(operator, "abort")
    listing, showing = manual.take("sh")[0].splitlines()
    eventually(lambda: rollout in operator.shell(listing))
    eventually(lambda: "overtime" in operator.shell(swap(showing, {EXAMPLE_ID: rollout})))


@pytest.mark.manual("rollout-reference.md", "Rollout reference")
@pytest.mark.manual("judging.md", "Judging a canary")
def test_the_status_lists_the_signals_of_a_rollout_with_its_own_steps(operator, manual):
    begin, look = manual.take("sh")
    started = json.loads(operator.shell(begin))
    assert (started["steps"], started["soak"]) == ([10, 50, 100], 300)
    operator.gateway.invoke("hr_pay", {"hours": 8})
    eventually(lambda: "faults" in operator.shell(look).lower())


@pytest.mark.manual("rollout-reference.md", "Over HTTP", "The status", "Replay and shadow reports")
def test_the_reference_has_the_fields_of_a_real_status(operator, manual):
    request, shown, reports = map(json.loads, manual.take("json"))
    assert shape(start(operator)) == shape(shown)
    steer(operator, "abort")
    operator.mesh.serve(operator.mesh.write("lenient.py", LENIENT_JUDGE))
    operator.gateway.wait_for("lenient")
    start(operator, **request | {"judge": "lenient"})
    eventually(lambda: status(operator)["shadowing"])
    reports["replay"]["fields"] = []
    assert shape({name: status(operator)[name] for name in reports}) == shape(reports)
