import asyncio
import json
import secrets

import mcp_types as types
import pytest
from mcp.shared.exceptions import MCPError

from tests.support.mcp_clients import PROTOCOLS, call_tool, connect, rpc

KEYS = {name: secrets.token_hex(16) for name in ("OPS_KEY", "DESK_KEY", "RIVAL_KEY")}
OPS, DESK, RIVAL = KEYS.values()
CONFIG = """
callers:
  ops: {key_env: OPS_KEY, roles: [operator]}
  desk: {key_env: DESK_KEY, roles: [office]}
  rival: {key_env: RIVAL_KEY, roles: [office]}
roles:
  operator: {skills: ["*"], admin: true}
  office: {skills: ["office_*"]}
"""
SKILLS = '''
    from dataclasses import dataclass
    from datetime import date
    from skillway import Context, Contract, Skill, SkillError, skill

    paid = []

    @dataclass
    class Seat:
        row: int

    @skill(version="1.0.0", effect="read")
    async def office_seats(count: int, day: date | None = None) -> list[Seat]:
        """Free seats."""
        if count > 9:
            raise SkillError("There are only 9 seats.")
        return [Seat(row) for row in range(count)]

    @skill(version="1.0.0", confirm=True)
    async def office_pay(invoice: str) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        return f"Paid {invoice}"

    @skill(version="1.0.0", effect="read")
    async def office_paid(invoice: str) -> int:
        """How often an invoice was paid."""
        return paid.count(invoice)

    @skill(version="1.0.0", effect="read", tags=["internal"])
    async def office_plumbing() -> int:
        """For programs."""
        return 1

    @skill(version="1.0.0", effect="idempotent")
    async def payroll() -> None:
        """Salaries."""

    loose = {"properties": {"id": True, "n": {"type": "number"}, "never": False}}
    skills = [Skill(Contract("office_echo", "1.0.0", "Echo.", loose), lambda given, _: given)]
'''
LATE = """
    from skillway import Contract, Skill
    skills = [Skill(Contract("{0}", "{1}", "Release {1}.", dict()), lambda *_: "{1}")]
"""

both_protocols = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture(scope="module")
def replicas(module_mesh):
    config = module_mesh.write("gateway.yaml", CONFIG)
    module_mesh.serve(module_mesh.write("office.py", SKILLS), wait=False)
    pair = [module_mesh.gateway("--config", config, key=OPS, env=KEYS) for _ in range(2)]
    for gateway in pair:
        for name in ("seats", "pay", "paid", "plumbing", "echo"):
            gateway.wait_for(f"office_{name}")
        gateway.wait_for("payroll")
    return pair


@pytest.fixture
def gateway(replicas):
    return replicas[0]


@pytest.fixture
def invoice():
    return {"invoice": secrets.token_hex(4)}


def error_of(result):
    assert result.is_error
    return json.loads(result.content[0].text)["error"]


def answering(action, asked=None):
    async def callback(context, params):
        if asked is not None:
            asked.append(params.message)
        return types.ElicitResult(action=action)

    return callback


@both_protocols
async def test_client_lists_and_calls_skills(gateway, protocol):
    async with connect(gateway, protocol) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        seats = await client.call_tool("office_seats", {"count": "2", "day": "tomorrow"})
        nothing = await client.call_tool("payroll")
    hints = {
        n: (t.annotations.read_only_hint, t.annotations.idempotent_hint) for n, t in tools.items()
    }
    assert hints["office_seats"] == (True, True)
    assert hints["payroll"] == (False, True)
    assert hints["office_pay"] == (False, False)
    assert tools["office_seats"].output_schema["properties"]["result"]["type"] == "array"
    assert seats.structured_content == {"result": [{"row": 0}, {"row": 1}]}
    assert json.loads(seats.content[0].text) == [{"row": 0}, {"row": 1}]
    assert nothing.structured_content == {"result": None}


@both_protocols
async def test_errors_tell_a_model_what_to_change(gateway, protocol):
    async with connect(gateway, protocol) as client:
        wrong = error_of(await client.call_tool("office_seats", {"count": "many"}))
        misspelt = error_of(await client.call_tool("office_saets", {}))
        refused = error_of(await client.call_tool("office_seats", {"count": 10}))
        large = error_of(await client.call_tool("office_echo", {"id": "x" * (1 << 20)}))
    assert 'count: the value is not of type "integer"' in wrong["message"]
    assert "Did you mean office_seats" in misspelt["message"]
    assert refused["message"] == "There are only 9 seats."
    assert large["code"] == "too_large"


def test_numbers_keep_their_digits_and_the_trace_goes_on(gateway):
    trace, arguments = secrets.token_hex(16), {"id": 9007199254740993, "n": 3}
    meta = {"traceparent": f"00-{trace}-{'1' * 16}-01"}
    params = {"name": "office_echo", "arguments": arguments, "_meta": meta}
    result = rpc(gateway, "tools/call", params).json["result"]
    assert result["content"][0]["text"] == '{"id":9007199254740993,"n":3}'
    assert result["structuredContent"] == arguments
    assert result["_meta"]["skillway/result"]["trace_id"] == trace


@both_protocols
async def test_caller_sees_and_calls_only_what_its_role_allows(gateway, protocol):
    async with connect(gateway, protocol, key=DESK) as client:
        listed = await client.list_tools()
        forbidden = error_of(await client.call_tool("payroll"))
        near = error_of(await client.call_tool("payrol"))
        internal = error_of(await client.call_tool("office_plumbing"))
    assert not {"payroll", "office_plumbing"} & {tool.name for tool in listed.tools}
    assert listed.cache_scope == "private"
    assert (forbidden["code"], internal["code"]) == ("forbidden", "unknown_skill")
    assert "payroll" not in near["message"]


@pytest.mark.parametrize("key", ["", "wrong"])
def test_without_a_key_nothing_is_answered(gateway, key):
    assert rpc(gateway, "tools/list", key=key).status == 401
    assert gateway.get("/mcp", headers={"Accept": "text/event-stream"}, key=key).status == 401


@both_protocols
async def test_search_mode_offers_two_tools_that_find_and_call(gateway, protocol, invoice):
    yes = answering("accept")
    async with connect(
        gateway, protocol, key=DESK, query="?search=1", elicitation_callback=yes
    ) as c:
        tools = [tool.name for tool in (await c.list_tools()).tools]
        found = await c.call_tool("find_skills", {"query": "free seats", "limit": "1"})
        hidden = await c.call_tool("find_skills", {"query": "payroll salaries for programs"})
        as_text = {"name": "office_seats", "arguments": '{"count": 1,}'}
        seats = await c.call_tool("call_skill", as_text)
        paid = await c.call_tool("call_skill", {"name": "office_pay", "arguments": invoice})
        forbidden = error_of(await c.call_tool("call_skill", {"name": "payroll"}))
        nameless = error_of(await c.call_tool("call_skill", {}))
    assert tools == ["find_skills", "call_skill"]
    (best,) = found.structured_content["skills"]
    assert (best["name"], best["input_schema"]["required"]) == ("office_seats", ["count"])
    assert "payroll" not in hidden.content[0].text
    assert "plumbing" not in hidden.content[0].text
    assert seats.structured_content == {"result": [{"row": 0}]}
    assert paid.content[0].text == f"Paid {invoice['invoice']}"
    assert (forbidden["code"], nameless["code"]) == ("forbidden", "invalid_arguments")


@both_protocols
@pytest.mark.parametrize(("action", "runs"), [("accept", 1), ("decline", 0), ("cancel", 0)])
async def test_user_is_asked_though_each_request_reaches_the_other_gateway(
    replicas, protocol, invoice, action, runs
):
    ports, asked = [int(gateway.http.rpartition(":")[2]) for gateway in replicas], []

    async def take_turns(request):
        if request.method == "POST":
            ports.reverse()
            request.url = request.url.copy_with(port=ports[0])

    options = {"elicitation_callback": answering(action, asked), "hooks": {"request": [take_turns]}}
    async with connect(replicas[0], protocol, key=DESK, **options) as client:
        result = await client.call_tool("office_pay", invoice)
    assert [invoice["invoice"] in question for question in asked] == [True]
    assert result.is_error == (not runs)
    assert replicas[0].invoke("office_paid", invoice).data == runs


@both_protocols
async def test_client_that_cannot_ask_gets_an_approval_id(gateway, protocol, invoice):
    async with connect(gateway, protocol, key=DESK) as client:
        held = error_of(await client.call_tool("office_pay", invoice))
    assert gateway.invoke("office_paid", invoice).data == 0
    answer = gateway.request("POST", f"/v1/approvals/{held['approval_id']}", {"approve": True})
    assert answer.data == f"Paid {invoice['invoice']}"


async def test_only_the_one_who_was_asked_can_say_yes_and_only_once(gateway, invoice):
    held = call_tool(gateway, "office_pay", invoice, {"X-User-Id": "ann"}, key=DESK)
    yes = {
        "request_state": held["_meta"]["skillway/result"]["approval_id"],
        "input_responses": {"approval": types.ElicitResult(action="accept")},
    }

    async def answer(key, user, tool="office_pay"):
        async with connect(gateway, key=key, user=user) as client:
            try:
                return not (await client.call_tool(tool, invoice, **yes)).is_error
            except MCPError:
                return False

    assert not await answer(RIVAL, "ann")
    assert not await answer(DESK, "bob")
    assert not await answer(DESK, "ann", "office_paid")
    assert [await answer(DESK, "ann") for _ in range(2)] == [True, False]
    assert gateway.invoke("office_paid", invoice).data == 1


async def test_strangers_yes_does_not_answer_a_2025_question(gateway, invoice):
    async def decline_after_strangers(context, params):
        yes = {"jsonrpc": "2.0", "id": context.request_id, "result": {"action": "accept"}}
        for key, user in ((RIVAL, "ann"), (DESK, "bob"), (OPS, "ann")):
            assert gateway.request("POST", "/mcp", yes, {"X-User-Id": user}, key=key).status == 202
        # Long enough for the waiting call to look for an answer several times.
        await asyncio.sleep(1)
        return types.ElicitResult(action="decline")

    options = {"key": DESK, "user": "ann", "elicitation_callback": decline_after_strangers}
    async with connect(gateway, "2025-11-25", **options) as client:
        assert "declined" in error_of(await client.call_tool("office_pay", invoice))["message"]
    assert gateway.invoke("office_paid", invoice).data == 0


async def test_cancelled_2025_call_stops_waiting_for_its_answer(gateway, invoice):
    session = {"Mcp-Session-Id": "abc-form"}
    params = {"name": "office_pay", "arguments": invoice}
    waiting = asyncio.create_task(asyncio.to_thread(rpc, gateway, "tools/call", params, session))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    async with asyncio.timeout(60):
        while not waiting.done():
            gateway.request("POST", "/mcp", cancel, session)
            await asyncio.sleep(0.05)
    assert "was cancelled" in waiting.result().text


async def test_connected_clients_learn_of_an_added_and_a_changed_skill(module_mesh, gateway):
    notices = asyncio.Queue()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            notices.put_nowait(message)

    async def until_told(description):
        async with asyncio.timeout(60):
            for client, notice in ((old, notices.get), (new, lambda: anext(events))):
                listed = []
                while description not in listed:
                    await notice()
                    listed = [tool.description for tool in (await client.list_tools()).tools]

    async with (
        connect(gateway, "2025-11-25", key=DESK, message_handler=on_message) as old,
        connect(gateway, key=DESK) as new,
        new.listen(tools_list_changed=True) as events,
    ):
        assert old.server_capabilities.tools.list_changed
        for version in ("1.0.0", "2.0.0"):
            path = module_mesh.write(f"late{version[0]}.py", LATE.format("office_late", version))
            await asyncio.to_thread(module_mesh.serve, path)
            gateway.wait_for("office_late", version)
            if version == "1.0.0":
                await until_told("Release 1.0.0.")
        gateway.split("office_late", {"2.0.0": 100})
        await until_told("Release 2.0.0.")

    gateway.split("office_late", {"1.0.0": 50, "2.0.0": 50})
    shown_and_run = set()
    for user in ({"X-User-Id": f"user{number}"} for number in range(30)):
        tools = rpc(gateway, "tools/list", headers=user).json["result"]["tools"]
        (shown,) = (tool["description"] for tool in tools if tool["name"] == "office_late")
        ran = call_tool(gateway, "office_late", headers=user)["content"][0]["text"]
        shown_and_run.add((shown, ran))
    assert shown_and_run == {("Release 1.0.0.", "1.0.0"), ("Release 2.0.0.", "2.0.0")}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ('{"jsonrpc": "2.0", "id": 1, "method": "tools/', types.PARSE_ERROR),
        (b'"\xff"', types.PARSE_ERROR),
        pytest.param("[" * 100_000, types.PARSE_ERROR, id="deep"),
        ('[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]', types.INVALID_REQUEST),
        ('{"jsonrpc": "2.0", "id": [], "method": "ping"}', types.INVALID_REQUEST),
        ('{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": [1]}', types.INVALID_REQUEST),
        ('{"jsonrpc": "2.0", "id": 1, "method": "tools/call"}', types.INVALID_PARAMS),
        ('{"jsonrpc": "2.0", "id": 1, "method": "prompts/list"}', types.METHOD_NOT_FOUND),
    ],
)
def test_malformed_message_gets_its_json_rpc_error(gateway, body, code):
    assert gateway.request("POST", "/mcp", body).json["error"]["code"] == code


async def test_stream_tells_nothing_of_others_skills_and_ends_with_its_gateway(
    module_mesh, gateway
):
    leaving = module_mesh.gateway("--config", "gateway.yaml", key=OPS, env=KEYS)
    async with (
        connect(leaving) as ops,
        connect(leaving, key=DESK) as desk,
        ops.listen(tools_list_changed=True) as all_changes,
        desk.listen(tools_list_changed=True) as office_changes,
    ):
        for action in ("disable", "enable"):
            assert leaving.request("POST", f"/v1/skills/payroll/{action}").status == 200
        await asyncio.wait_for(anext(all_changes), 60)
        assert await asyncio.to_thread(leaving.process.stop) == 0
        assert [change async for change in office_changes] == []
