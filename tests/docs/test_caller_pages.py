"""Follows the pages on calling skills, as a reader would."""

import json
import re
from string import Template

import pytest

from tests.support.mcp_clients import call_tool
from tests.support.programs import program
from tests.support.scripted_model import call, calls
from tests.support.snippets import page
from tools.harness.processes import eventually

OLLAMA = "http://127.0.0.1:11434/v1"
PRODUCT = {"expression": "17 * 23"}


@pytest.fixture
def examples(mesh, reader):
    """The reader, with a gateway and three example services running."""
    names = ("calculator", "weather_v1", "meetings")
    mesh.serve(*(f"skillway.skill_services.examples.{name}" for name in names), wait=False)
    reader.shell("skillway gateway --store store.db")
    for name in ("calculator", "get_weather", "meeting_query"):
        reader.gateway.wait_for(name)
    return reader


@pytest.mark.slow
@pytest.mark.manual("connect-an-agent.md")
def test_each_way_to_connect_calls_the_calculator(mesh, reader, model, manual):
    dev, dev_with_model, curl = manual.take("sh")
    chat, own_loop, direct = manual.take("python")
    mesh.environment |= {"SKILLWAY_API_KEY": "any", "MODEL": "m"}
    mesh.environment |= {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": model.url}

    def assert_the_model_answers(block):
        model.script(calls(call("calculator", PRODUCT)), "It is 391.")
        assert reader.python(block) == "It is 391.\n"
        assert model.offered(0)[0] == "calculator"
        assert json.loads(*model.results())["result"] == 391

    reader.shell(dev)
    reader.gateway.wait_for("calculator")
    config = json.loads(Template(*manual.take("json")).substitute(mesh.environment))
    server = config["mcpServers"]["skillway"]
    assert server["url"] == "http://127.0.0.1:8080/mcp"
    by_mcp = call_tool(reader.gateway, "calculator", PRODUCT, server["headers"], key="")
    assert by_mcp["structuredContent"]["result"] == 391

    reader.shell(dev_with_model.replace(OLLAMA, model.url))
    reader.gateway.wait_for("calculator")
    assert_the_model_answers(chat)
    assert_the_model_answers(own_loop)
    assert json.loads(reader.shell(curl))["data"]["result"] == 391
    assert reader.python(direct) == "391\n"


@pytest.mark.slow
@pytest.mark.manual("chat.md", "Chat")
def test_chat_answers_with_a_skill_and_asks_before_a_write(reader, model, manual):
    dev, ask = manual.take("sh")
    reader.shell(dev.replace(OLLAMA, model.url))
    reader.gateway.wait_for("get_weather")
    model.script(calls(call("get_weather", {"city": "Beijing"})), "It is fine.")
    assert "It is fine." in reader.shell(ask)
    assert json.loads(*model.results())["city"] == "Beijing"

    reader.gateway.wait_for("mail_send")
    mail = {"to": ["li@example.com"], "subject": "Review", "body": "At three."}
    model.script(calls(call("mail_send", mail)))
    request = {"model": "qwen3", "messages": [{"role": "user", "content": "Send Li a mail."}]}
    reply = reader.gateway.request("POST", "/v1/chat/completions", request).json
    asked = reply["choices"][0]["message"]["content"]
    shown = "\n".join(re.findall(r"^> (.*)", page("chat.md"), re.M))
    assert asked.partition("(ref ")[0] == shown.partition("(ref ")[0]


@pytest.mark.slow
@pytest.mark.manual("api.md")
def test_http_grpc_and_python_give_the_result_that_is_shown(examples, manual):
    curl, grpcurl = manual.take("sh")
    shown = json.loads(*manual.take("json"))
    varying = {"instance": "...", "trace_id": "..."}
    result = json.loads(examples.shell(curl))
    assert result.keys() == shown.keys()
    assert result | varying == shown

    reply = json.loads(examples.shell(grpcurl.replace("grpcurl", str(program("grpcurl")))))
    assert json.loads(reply["data_json"]) == shown["data"]
    examples.python(*manual.take("python"))


@pytest.mark.manual("shortlist.md", "The shortlist")
def test_the_best_match_leads_the_shortlist(examples, manual):
    tools = json.loads(examples.shell(*manual.take("sh")))["tools"]
    assert len(tools) <= 5
    assert tools[0]["function"]["name"] == "get_weather"


@pytest.mark.manual("arguments.md")
def test_a_models_syntax_is_repaired(examples, manual):
    assert json.loads(examples.python(*manual.take("python")))["result"] == 42


@pytest.mark.manual("mcp.md")
def test_tools_are_listed_by_hand_and_called_in_a_named_session(examples, manual):
    [curl], [params] = manual.take("sh"), manual.take("json")
    tools = json.loads(examples.shell(curl))["result"]["tools"]
    assert "calculator" in [tool["name"] for tool in tools]

    calling = curl.replace('"tools/list"', f'"tools/call", "params": {params}')
    assert json.loads(examples.shell(calling))["result"]["structuredContent"]["result"] == 391
    [record] = eventually(lambda: examples.gateway.get("/v1/audit?kind=call").json["records"])
    assert record["session"] == "chat-42"
