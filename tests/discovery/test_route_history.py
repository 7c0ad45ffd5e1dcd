import pytest

from skillway.discovery.route_store import HISTORY_REVISIONS
from tests.support.probes import ask_consul, probed_gateway
from tools.harness.processes import eventually


@pytest.mark.slow
def test_history_keeps_the_latest_revisions_and_the_audit_log_all(mesh):
    gateway, _ = probed_gateway(mesh)
    prefix = f"kv/{mesh.name}/v1/history/look/"

    def revisions():
        return [r["revision"] for r in gateway.get("/v1/skills/look/history").json["history"]]

    for _ in range(HISTORY_REVISIONS + 20):
        latest = gateway.split("look", {"1.0.0": 100})["revision"]
    kept = list(range(latest - HISTORY_REVISIONS + 1, latest + 1))
    assert revisions() == kept
    assert len(ask_consul(mesh.consul, f"{prefix}?keys")) == HISTORY_REVISIONS
    audit = "/v1/audit?kind=route&skill=look&limit=1000"
    eventually(lambda: len(gateway.get(audit).json["records"]) == latest)

    # A backlog that takes several transactions is not shown, and goes with the next change.
    for number in range(150):
        ask_consul(mesh.consul, f"{prefix}0000000000-{number}", b"{}")
    assert revisions() == kept
    gateway.split("look", {"1.0.0": 100})
    assert len(ask_consul(mesh.consul, f"{prefix}?keys")) == HISTORY_REVISIONS
    assert revisions() == [*kept[1:], latest + 1]
