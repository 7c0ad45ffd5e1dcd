"""MCP's progress notifications and its tasks extension."""

import asyncio
import signal
from typing import Any, Literal

import mcp_types as types
import pytest
from mcp.client.extension import ClientExtension, ResultClaim

from tests.jobs.conftest import invoke
from tests.support.mcp_clients import PROTOCOLS, connect, rpc
from tools.harness.processes import eventually

TASKS = "io.modelcontextprotocol/tasks"
DECLARED = {"extensions": {TASKS: {}}}
WITH_FORMS = DECLARED | {"elicitation": {"form": {}}}


def ask(shop, method, params, capabilities=DECLARED, headers=None, key=None):
    meta = {
        "io.modelcontextprotocol/protocolVersion": PROTOCOLS[0],
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }
    sent = {"MCP-Protocol-Version": PROTOCOLS[0], "Mcp-Method": method}
    if name := params.get("name") or params.get("taskId"):
        sent["Mcp-Name"] = name
    return rpc(shop.gateway, method, params | {"_meta": meta}, sent | (headers or {}), key=key).json


def start(shop, name, arguments):
    task = ask(shop, "tools/call", {"name": name, "arguments": arguments})["result"]
    assert task["resultType"] == "task"
    return {"taskId": task["taskId"]}


def until(shop, task, status, capabilities=WITH_FORMS):
    def reached():
        found = ask(shop, "tasks/get", task, capabilities)["result"]
        assert (found["resultType"], found["status"]) == ("complete", status), found
        return found

    return eventually(reached)


class Created(types.Result):
    result_type: Literal["task"]
    task_id: str


class Task(types.Result):
    status: str
    status_message: str = ""
    result: dict[str, Any] | None = None


class GetTask(types.Request[dict[str, Any], Literal["tasks/get"]]):
    method: Literal["tasks/get"] = "tasks/get"
    name_param = "taskId"


class Tasks(ClientExtension):
    """The official client has no tasks of its own, but takes an extension that polls."""

    identifier = TASKS

    def __init__(self):
        self.id, self.messages = None, set()

    def claims(self):
        return [ResultClaim(result_type="task", model=Created, resolve=self._resolve)]

    async def _resolve(self, created, context):
        self.id = created.task_id
        request = GetTask(params={"taskId": self.id})
        while not (task := await context.session.send_request(request, Task)).result:
            self.messages.add(task.status_message)
            await asyncio.sleep(0.05)
        return types.CallToolResult.model_validate(task.result)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_progress_reaches_the_official_client_while_the_skill_runs(shop, protocol):
    seen = []

    async def note(*progress):
        seen.append(progress)
        shop.let_go(protocol)

    async with connect(shop.gateway, protocol) as client:
        arguments = {"mark": "a", "until": protocol}
        result = await client.call_tool("export", arguments, progress_callback=note)
    assert "export a by 1.0.0" in result.content[0].text
    assert seen[0] == (0, 2, "begun")


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_client_without_tasks_is_asked_about_each_held_step(shop, protocol):
    asked, marks = [], [f"{protocol}-1", f"{protocol}-2"]

    async def accept(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={})

    async with connect(shop.gateway, protocol, elicitation_callback=accept) as client:
        result = await client.call_tool("order", {"script": [invoke("pay", m) for m in marks]})
    assert not result.is_error, result.content
    assert result.structured_content["results"] == [f"pay {mark} by 1.0.0" for mark in marks]
    assert [mark in message for mark, message in zip(marks, asked, strict=True)] == [True, True]


def test_the_extension_is_announced(shop):
    assert ask(shop, "server/discover", {})["result"]["capabilities"]["extensions"] == {TASKS: {}}


def test_a_client_that_does_not_declare_it_gets_no_task(shop):
    called = ask(shop, "tools/call", {"name": "export", "arguments": {"mark": "b"}}, {})
    assert called["result"]["resultType"] == "complete"
    task = start(shop, "export", {"mark": "b"})
    for method, params in (
        ("tasks/get", task),
        ("tasks/update", task),
        ("tasks/cancel", task),
        ("subscriptions/listen", {"notifications": {"taskIds": [task["taskId"]]}}),
    ):
        error = ask(shop, method, params, {})["error"]
        assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": DECLARED})


def test_a_skills_error_completes_its_task(shop):
    task = start(shop, "export", {"mark": "c", "fail": True})
    assert until(shop, task, "completed")["result"]["isError"]


def test_bad_arguments_make_no_task(shop):
    result = ask(shop, "tools/call", {"name": "export", "arguments": {}})["result"]
    assert (result["resultType"], result["isError"]) == ("complete", True)


def test_only_its_owner_sees_and_cancels_a_task(shop):
    task = start(shop, "export", {"mark": "d", "until": "never"})
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        assert ask(shop, method, task, headers={"X-User-Id": "another"})["error"]["code"] == -32602
    assert until(shop, task, "working")["ttlMs"] is None
    assert ask(shop, "tasks/cancel", task)["result"]["resultType"] == "complete"
    assert until(shop, task, "cancelled")["ttlMs"] >= 7 * 86_400_000


def test_the_routing_header_must_name_the_task(shop):
    reply = ask(shop, "tasks/get", {"taskId": "1"}, headers={"Mcp-Name": "2"})
    assert reply["error"]["code"] == types.HEADER_MISMATCH


@pytest.mark.parametrize("action", ["accept", "decline"])
@pytest.mark.parametrize("skill", ["pay", "order"])
def test_a_confirmation_is_input_required(shop, skill, action):
    mark = f"{skill}-{action}"
    arguments = {"mark": mark} if skill == "pay" else {"script": [invoke("pay", mark)]}
    task = start(shop, skill, arguments)
    [(key, question)] = until(shop, task, "input_required")["inputRequests"].items()
    assert mark in question["params"]["message"]
    assert "waits for" in until(shop, task, "working", DECLARED)["statusMessage"]

    for no_answer in ({"unknown": {"action": action}}, {key: {}}):
        ask(shop, "tasks/update", task | {"inputResponses": no_answer})
    assert key in until(shop, task, "input_required")["inputRequests"]
    for _ in range(2):
        reply = ask(shop, "tasks/update", task | {"inputResponses": {key: {"action": action}}})
        assert reply["result"]["resultType"] == "complete"
    result = until(shop, task, "completed")["result"]
    assert result.get("isError", False) == (action == "decline")
    assert shop.ledger(mark) == ["pay"] * (action == "accept")


@pytest.mark.slow
async def test_an_export_reports_progress_and_outlives_every_gateway(own_shop):
    shop, tasks = own_shop, Tasks()
    other = shop.another_gateway()
    async with connect(shop.gateway, extensions=[tasks]) as client:
        calling = asyncio.create_task(client.call_tool("export", {"mark": "e", "until": "e"}))
        await asyncio.to_thread(eventually, lambda: "begun (0 of 2)" in tasks.messages)
        calling.cancel()
    progress = other.get(f"/v1/jobs/{tasks.id}").json["progress"]
    assert progress == {"message": "begun", "done": 0, "total": 2}

    other.process.stop()
    shop.gateway.process.signal(signal.SIGKILL)
    shop.gateway = shop.another_gateway()
    shop.let_go("e")
    async with connect(shop.gateway, extensions=[Tasks()]) as client:
        await asyncio.to_thread(shop.until, tasks.id, "done")
        task = await client.session.send_request(GetTask(params={"taskId": tasks.id}), Task)
    assert "export e by 1.0.0" in task.result["content"][0]["text"]
    assert shop.ledger("e") == ["export"]
