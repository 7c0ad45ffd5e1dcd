"""A real catalogue of 1,088 tools, and the 823 calls that go with it."""

import pytest

from skillway import Client
from tests.support.data import DATA, ROOT, rows
from tests.support.probes import tool_call
from tests.support.providers import refusals
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


def test_every_public_contract_is_listed_and_every_call_arrives_unchanged(mesh):
    catalogue, requests = rows("catalogue.jsonl"), rows("requests.jsonl")
    gateway = mesh.gateway()
    mesh.serve(
        ROOT / "tools" / "harness" / "echo_skills.py",
        env={"ECHO_CATALOGUE": str(DATA / "catalogue.jsonl")},
    )
    eventually(lambda: len(gateway.get("/v1/tools").json["tools"]) == len(catalogue), 120)
    tools = [tool["function"] for tool in gateway.get("/v1/tools").json["tools"]]
    # A schema is shown as it is, unless a provider would refuse it.
    shown = {tool["name"]: tool["parameters"] for tool in tools}
    for row in catalogue:
        assert (shown[row["name"]] == row["input_schema"]) == (not refusals(row["input_schema"]))

    expected = [{"skill": r["skill"], "arguments": r["arguments"]} for r in requests]
    by_http = []
    for start in range(0, len(requests), 100):
        calls = [tool_call(r["skill"], r["arguments"]) for r in requests[start : start + 100]]
        results = gateway.request("POST", "/v1/tool_calls", {"tool_calls": calls}).json["results"]
        by_http += [result["error"] or result["data"] for result in results]
    assert by_http == expected
    with Client(gateway.grpc) as client:
        assert [client.invoke(r["skill"], r["arguments"]).unwrap() for r in requests] == expected
