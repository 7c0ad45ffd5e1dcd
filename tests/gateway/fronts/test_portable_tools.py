"""Every front shows a model the portable form, and programs the real contract."""

import json

from skillway import Client
from tests.support.providers import refusals
from tests.support.scripted_model import ScriptedModel, call, calls

SKILLS = """
    from typing import Annotated
    from pydantic import Field
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    def places(size: Annotated[int, Field(alias="page[size]")], near: tuple[float, str]) -> str:
        "Find places."
        return f"{size} near {near}"
"""


def test_a_tuple_and_a_bracketed_name_work_on_every_front(mesh):
    written, expected = {"page_size": "3", "near": [1.5, "N"]}, "3 near (1.5, 'N')"
    mesh.serve(mesh.write("places.py", SKILLS))
    with ScriptedModel() as model:
        gateway = mesh.gateway("--model-url", model.url, "--model", "scripted")
        gateway.wait_for("places")
        model.script(calls(call("places", written)), "Found.")
        asked = {"messages": [{"role": "user", "content": "Find places."}]}
        assert gateway.request("POST", "/v1/chat/completions", asked).status == 200
        first, second = model.requests
        assert expected in second["messages"][-1]["content"]

    def mcp(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return gateway.request("POST", "/mcp", message).json["result"]

    with Client(gateway.grpc) as client:
        tools = [first["tools"], gateway.get("/v1/tools").json["tools"], client.tools()]
        shown = [listed[0]["function"]["parameters"] for listed in tools]
        shown.append(mcp("tools/list")["tools"][0]["inputSchema"])
        assert all(schema == shown[0] for schema in shown)
        assert refusals(shown[0]) == []
        assert refusals(client.contract("places").input_schema)
        asked = {"id": "1", "function": {"name": "places", "arguments": json.dumps(written)}}
        assert expected in client.run_tool_calls([asked])[0]["content"]
    assert mcp("tools/call", name="places", arguments=written)["content"][0]["text"] == expected
    assert gateway.invoke("places", written).code == "invalid_arguments"
