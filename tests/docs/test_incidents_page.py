"""Works through docs/incidents.md, on a mesh with a bad build."""

import json

import pytest

from tests.docs.reader import swap
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

OLD, NEW = "1.0.0+9b1e07d", "1.0.0+4f2a9c1"
EXAMPLE_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
HR = '''
    import asyncio
    import os

    from skillway import skill

    @skill(version="1.0.0", effect="write")
    async def hr_pay(then: str = "answer") -> str:
        """Pays a salary."""
        assert os.environ["SKILLWAY_BUILD"] == "9b1e07d"
        if then == "die":
            os._exit(1)
        if then == "hang":
            await asyncio.Event().wait()
        return "paid"
'''
CALLERS = """\
callers:
  helpdesk: {key_env: HELPDESK_KEY, roles: [staff]}
  ops: {key_env: OPS_KEY, roles: [operator]}
roles:
  staff: {skills: ["hr_*"]}
  operator: {skills: ["*"], admin: true}
"""


def deploy(reader, version):
    build = {"SKILLWAY_BUILD": version.partition("+")[2]}
    reader.mesh.serve(reader.mesh.write("hr.py", HR), env=build, wait=False)
    reader.gateway.wait_for("hr_pay", version)


@pytest.fixture
def gateway(reader):
    reader.mesh.write("gateway.yaml", CALLERS)
    reader.mesh.environment["SKILLWAY_API_KEY"] = reader.gateway.key = "ops-key"
    keys = {"HELPDESK_KEY": "helpdesk-key", "OPS_KEY": "ops-key"}
    reader.shell("skillway gateway --config gateway.yaml\n", **keys)
    deploy(reader, OLD)
    return reader.gateway


@pytest.mark.manual(
    "incidents.md", "Handle an incident", "Stop a skill at once", "Find the stage that failed"
)
def test_a_bad_build_is_found_undone_and_disabled(reader, gateway, manual):
    look, undo, disable, enable, trace = manual.take("sh")
    deploy(reader, NEW)
    gateway.split("hr_pay", {NEW: 100})
    failed = gateway.invoke("hr_pay").json["trace_id"]
    eventually(lambda: "skill_crashed" in reader.shell(look))
    assert "skill_crashed at execute" in reader.shell(swap(trace, {EXAMPLE_TRACE: failed}))

    reader.shell(undo)
    assert gateway.invoke("hr_pay").code == "success"
    assert gateway.invoke("hr_pay", version=NEW).code == "skill_crashed"
    reader.shell(disable)
    assert gateway.invoke("hr_pay", version=NEW).code == "unavailable"
    reader.shell(enable)
    assert gateway.invoke("hr_pay", version=NEW).code == "skill_crashed"


@pytest.mark.manual("incidents.md", "A write may have run")
def test_uncertain_writes_are_listed_with_their_arguments(reader, gateway, manual):
    def arguments(command):
        return [record["arguments"] for record in json.loads(reader.shell(command))["records"]]

    unknown, started = manual.take("sh")[0].splitlines()
    reader.mesh.skillway("call", "hr_pay", '{"then": "hang"}')
    eventually(lambda: arguments(started) == [{"then": "hang"}])
    assert gateway.invoke("hr_pay", {"then": "die"}).code == "outcome_unknown"
    eventually(lambda: {"then": "die"} in arguments(unknown))


@pytest.mark.manual("incidents.md", "A caller misbehaves")
def test_a_rule_blocks_one_caller_until_it_is_removed(reader, gateway, manual):
    def configure(text):
        reader.mesh.write("new.yaml", text).replace(reader.mesh.folder / "gateway.yaml")

    configure(CALLERS + manual.take("yaml")[0])
    eventually(lambda: gateway.invoke("hr_pay", key="helpdesk-key").code == "forbidden")
    assert gateway.invoke("hr_pay").code == "success"
    configure(CALLERS)
    eventually(lambda: gateway.invoke("hr_pay", key="helpdesk-key").code == "success")
