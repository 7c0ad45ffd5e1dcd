"""Progress and durable skills, when a model makes the calls."""

import json

import grpc
import pytest

from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from tests.jobs.conftest import Shop, invoke
from tests.support.probes import tool_call
from tests.support.scripted_model import call, calls

SKILLS = r'''
from skillway import Context, skill

@skill(version="1.0.0", effect="read")
async def report(context: Context) -> str:
    """Write a report."""
    context.progress("one\n\ndata: two\r\u2028three", 1, 3)
    return "written"

@skill(version="1.0.0", durable=True, confirm=True, depends_on={"charge": "1"})
async def buy(mark: str, context: Context) -> str:
    """Buy something."""
    return await context.invoke("charge", {"mark": mark})
'''
NOTICE = "report: one  data: two  three (1 of 3)"


@pytest.fixture(scope="module")
def shop(module_mesh, model):
    module_mesh.serve(module_mesh.write("chat_skills.py", SKILLS), wait=False)
    shop = Shop(module_mesh, "--model-url", model.url, "--model", "scripted")
    for name in ("report", "buy"):
        shop.gateway.wait_for(name)
    return shop


def say(shop, messages, text, **more):
    messages.append({"role": "user", "content": text})
    reply = shop.gateway.request("POST", "/v1/chat/completions", {"messages": messages, **more})
    assert reply.status == 200, reply.text
    if more.get("stream"):
        return reply.text
    messages.append(reply.json["choices"][0]["message"])
    return messages[-1]["content"]


def run_tool(shop, name, arguments):
    body = {"tool_calls": [tool_call(name, arguments)]}
    return shop.gateway.request("POST", "/v1/tool_calls", body).json["results"][0]


def test_progress_is_one_line_of_an_http_stream(shop, model):
    model.script(calls(call("report", {})), "Done.")
    assert f": progress {NOTICE}" in say(shop, [], "A report.", stream=True).splitlines()


def test_progress_reaches_a_grpc_stream(shop, model):
    model.script(calls(call("report", {})), "Done.")
    request = pb.ChatRequest(messages=[pb.ChatMessage(role="user", content="A report.")])
    with grpc.insecure_channel(shop.gateway.grpc) as channel:
        assert NOTICE in [event.progress for event in GatewayServiceStub(channel).Chat(request)]


def test_a_durable_skill_is_confirmed_in_chat(shop, model):
    messages = []
    model.script(calls(call("buy", {"mark": "a"})))
    assert "Please confirm" in say(shop, messages, "Buy a.")
    assert shop.ledger("a") == []
    model.script("Bought.")
    assert say(shop, messages, "Yes.") == "Bought."
    assert json.loads(model.results()[-1]) == "charge a by 1.0.0"
    assert shop.ledger("a") == ["charge"]


def test_each_held_step_of_a_durable_skill_is_confirmed_in_chat(shop, model):
    messages = []
    model.script(calls(call("order", {"script": [invoke("pay", "d"), invoke("pay", "e")]})))
    assert 'not run yet:\n```\npay {"mark":"d"}\n```' in say(shop, messages, "Order d and e.")
    assert shop.ledger("d") == []
    assert 'not run yet:\n```\npay {"mark":"e"}\n```' in say(shop, messages, "Yes.")
    assert (shop.ledger("d"), shop.ledger("e")) == (["pay"], [])
    model.script("Ordered.")
    assert say(shop, messages, "Yes.") == "Ordered."
    [result] = model.results()
    assert json.loads(result)["results"] == ["pay d by 1.0.0", "pay e by 1.0.0"]


def test_a_no_to_a_later_step_does_not_claim_that_nothing_was_done(shop, model):
    messages = []
    model.script(calls(call("order", {"script": [invoke("charge", "f"), invoke("pay", "f")]})))
    say(shop, messages, "Order f.")
    assert say(shop, messages, "No.").startswith("Cancelled.\nMay have taken effect")
    assert shop.ledger("f") == ["charge"]


def test_a_durable_tool_call_is_confirmed(shop):
    approval = run_tool(shop, "buy", {"mark": "b"})["error"]["approval_id"]
    assert shop.ledger("b") == []
    answer = shop.gateway.request("POST", f"/v1/approvals/{approval}", {"approve": True})
    assert answer.data == "charge b by 1.0.0"
    assert shop.ledger("b") == ["charge"]


def test_a_tool_call_whose_step_is_held_names_its_job(shop):
    error = run_tool(shop, "order", {"script": [invoke("pay", "c")]})["error"]
    job_id = error["details"]["job_id"]
    assert shop.answer(job_id).status == 200
    assert shop.result(job_id)["data"]["results"] == ["pay c by 1.0.0"]
