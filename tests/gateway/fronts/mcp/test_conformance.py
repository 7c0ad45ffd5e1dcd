import json
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.support.mcp_clients import PROTOCOLS
from tests.support.npm import node, node_modules
from tests.support.snippets import page
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SUITE = "@modelcontextprotocol/conformance"
RELEASE = re.search(rf"`{SUITE}` (\S+),", page("mcp.md"))[1]
TABLE = page("mcp.md").partition("| Scenario or check |")[2]
NOT_APPLICABLE = re.findall(r"`([a-z0-9*-]+)`", TABLE)


@pytest.fixture(scope="module")
def gateway(module_mesh):
    gateway = module_mesh.gateway()
    skills = Path(__file__).with_name("conformance_skills.py")
    module_mesh.serve(skills, env={"GATEWAY_URL": gateway.url})
    for name in re.findall(r'"(test_\w+|json_schema_\w+)"', skills.read_text()):
        gateway.wait_for(name)
    # The first request loads the SDK, and some of the suite's checks are impatient.
    gateway.get("/mcp")
    return gateway


def checks(gateway, folder, *options):
    """The scenario, id and status of each check that applies."""
    program = node_modules(f"{SUITE}@{RELEASE}") / SUITE / "dist" / "index.js"
    command = [node(), program, "server", "--url", f"{gateway.url}/mcp", "-o", folder, *options]
    subprocess.run(command, capture_output=True)
    found = [
        (re.fullmatch(r"server-(.*)-\d{4}-.*", report.parent.name)[1], check["id"], check["status"])
        for report in folder.glob("*/checks.json")
        for check in json.loads(report.read_text())
    ]
    assert found
    return [c for c in found if not any(fnmatchcase(n, p) for n in c[:2] for p in NOT_APPLICABLE)]


def failed(found):
    return [check for check in found if check[2] in ("FAILURE", "WARNING")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_scenario_passes_unless_the_docs_rule_it_out(gateway, tmp_path_factory, protocol):
    def run(*options):
        folder = tmp_path_factory.mktemp("reports")
        return checks(gateway, folder, "--spec-version", protocol, *options)

    found = run("--suite", "all")
    passed = {scenario for scenario, _, status in found if status == "SUCCESS"}
    assert passed > {"tools-list", "tools-call-mixed-content", "dns-rebinding-protection"}
    assert "tools-call-with-progress" in passed
    # This scenario gives a notice about a second to arrive, which a busy machine can miss.
    if any(scenario == "server-stateless" for scenario, _, _ in failed(found)):
        eventually(lambda: not failed(run("--scenario", "server-stateless")), what="it to pass")
    assert not [check for check in failed(found) if check[0] != "server-stateless"]
