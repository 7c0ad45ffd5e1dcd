"""One gateway, called in every way that it can be."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

from skillway import AsyncClient, CallError, Client
from skillway.protos import gateway_pb2, gateway_pb2_grpc
from tests.support.probes import probed_gateway, runs, tool_call, wait_for_run
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

SKILLS = '''
from datetime import date, datetime
from skillway import Contract, Skill, skill

@skill(version="1.0.0", effect="read")
def plan(day: date, at: datetime | None = None, seats: int = 1) -> list:
    """Plan."""
    return [day, at, seats]

@skill(version="1.0.0", effect="read")
def wrong() -> int:
    """Breaks its contract."""
    return "text"

@skill(version="1.0.0", effect="read", tags=["internal"])
def hidden() -> int:
    """For programs."""
    return 1

@skill(version="1.0.0", effect="read", provides=["ticket"])
def find_ticket() -> str:
    """Find."""
    return "T1"

@skill(version="1.0.0", requires=["ticket"])
def close_ticket() -> str:
    """Close."""
    return "closed"

wide = {"properties": {f"field_{n}": {"description": "d" * 200} for n in range(200)}}
skills = [Skill(Contract("wide", "1.0.0", "Wide.", wide, effect="read"), lambda a, c: a)]
'''
DIGITS = '{"id":9007199254740993,"n":3,"big":123456789012345678901234567890}'


@pytest.fixture(scope="module")
def gateway(module_mesh):
    module_mesh.serve(module_mesh.write("more.py", SKILLS))
    return probed_gateway(module_mesh)[0]


@pytest.fixture(scope="module")
def client(gateway):
    with Client(gateway.grpc) as opened:
        yield opened


def run_calls(gateway, *calls, headers=None, **body):
    return gateway.request("POST", "/v1/tool_calls", {"tool_calls": calls, **body}, headers).json


def test_numbers_keep_every_digit_on_every_front(gateway, client):
    assert DIGITS in gateway.invoke("look", json.loads(DIGITS)).text
    assert DIGITS in client.invoke("look", json.loads(DIGITS)).data_json
    assert DIGITS in run_calls(gateway, tool_call("look", DIGITS))["messages"][0]["content"]
    assert DIGITS in client.run_tool_calls([tool_call("look", DIGITS[:-1] + ",}")])[0]["content"]
    assert "9007199254740993" in gateway.cli("call", "look", DIGITS).stdout


def test_a_result_has_the_documented_form_and_the_skill_gets_the_context(gateway):
    trace_id = "ab" * 16
    headers = {
        "X-User-Id": "ada",
        "X-Session-Id": "s1",
        "traceparent": f"00-{trace_id}-{'1' * 16}-01",
    }
    result = gateway.invoke("look", {}, headers).json
    data = result.pop("data")
    instance = gateway.versions("look")["1.0.0"]["instances"][0]["id"]
    assert result == {
        "status": "success",
        "error": None,
        "skill": "look",
        "version": "1.0.0",
        "instance": instance,
        "trace_id": trace_id,
    }
    assert [data[k] for k in ("caller", "user", "session", "trace_id")] == [
        "local",
        "ada",
        "s1",
        trace_id,
    ]


@pytest.mark.parametrize(
    ("skill", "arguments", "code", "stage", "http", "status"),
    [
        ("plan", '{"day": "tomorrow"}', "invalid_arguments", "validate", 400, "INVALID_ARGUMENT"),
        ("plan", "[1]", "invalid_arguments", "parse", 400, "INVALID_ARGUMENT"),
        ("wide", '{"other": 1}', "invalid_arguments", "validate", 400, "INVALID_ARGUMENT"),
        ("plann", "{}", "unknown_skill", "route", 404, "NOT_FOUND"),
        ("look", json.dumps({"a": "x" * 2**20}), "too_large", "parse", 413, "RESOURCE_EXHAUSTED"),
        ("look", '{"a":' * 65 + "1" + "}" * 65, "too_large", "parse", 413, "RESOURCE_EXHAUSTED"),
        ("look", '{"padding": 4200000}', "too_large", "output", 413, "RESOURCE_EXHAUSTED"),
        (
            "look",
            json.dumps({"refuse": "否" * 9000}),
            "skill_error",
            "execute",
            422,
            "FAILED_PRECONDITION",
        ),
        ("look", '{"crash": true}', "skill_crashed", "execute", 502, "INTERNAL"),
        ("wrong", "{}", "invalid_output", "output", 502, "INTERNAL"),
        ("pay", "{}", "approval_required", "confirm", 428, "FAILED_PRECONDITION"),
        ("hasty_look", '{"sleep": 60}', "timeout", "execute", 504, "DEADLINE_EXCEEDED"),
        ("hasty_send", '{"sleep": 60}', "outcome_unknown", "execute", 502, "UNKNOWN"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_error_is_the_same_by_http_and_grpc(
    gateway, skill, arguments, code, stage, http, status
):
    body = f'{{"arguments": {arguments}, "session": "s"}}'
    reply = gateway.request("POST", f"/v1/skills/{skill}/invoke", body)
    assert (reply.status, reply.code, reply.json["error"]["stage"]) == (http, code, stage)
    assert len(reply.json["trace_id"]) == 32
    assert "private detail" not in reply.text
    with grpc.insecure_channel(gateway.grpc) as channel, pytest.raises(grpc.RpcError) as failed:
        request = gateway_pb2.InvokeRequest(skill=skill, arguments_json=arguments, session="s")
        gateway_pb2_grpc.GatewayServiceStub(channel).Invoke(request)
    result = gateway_pb2.InvokeResponse()
    assert rpc_status.from_call(failed.value).details[0].Unpack(result)
    assert (failed.value.code().name, result.error.code, result.error.stage) == (
        status,
        code,
        stage,
    )


def test_bad_calls_do_not_stop_the_others_of_their_batch(gateway):
    reply = run_calls(
        gateway,
        tool_call("plan", '{"day": "2026-01', "cut"),
        tool_call("plna", "{}", "unknown"),
        {"id": "nameless"},
        "junk",
        tool_call("plan", '```json\n{"day": "2026/1/5", "seats": "3",}\n```', "good"),
    )
    codes = [(result["error"] or {}).get("code") for result in reply["results"]]
    assert codes == [
        "invalid_arguments",
        "unknown_skill",
        "invalid_arguments",
        "invalid_arguments",
        None,
    ]
    assert "Did you mean plan" in reply["messages"][1]["content"]
    assert reply["messages"][4] == {
        "role": "tool",
        "tool_call_id": "good",
        "content": '["2026-01-05",null,3]',
    }


def test_the_calls_of_a_batch_run_side_by_side(gateway, module_mesh):
    calls = [tool_call("look", {"id": name, "until": "both-began"}) for name in ("left", "right")]
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(run_calls, gateway, *calls)
        wait_for_run(module_mesh, "left")
        wait_for_run(module_mesh, "right")
        module_mesh.write("both-began", "")
    assert [result["data"]["arguments"]["id"] for result in reply.result()["results"]] == [
        "left",
        "right",
    ]


def test_spoken_times_are_read_in_the_users_time_zone(gateway):
    calls = [
        tool_call("plan", {"day": "today", "at": at}) for at in ("tomorrow 3pm", "明天下午3点")
    ]
    results = run_calls(gateway, *calls, headers={"X-Time-Zone": "Asia/Shanghai"})["results"]
    assert [result["data"][1][10:] for result in results] == ["T15:00:00+08:00"] * 2


@pytest.mark.parametrize(
    ("path", "body", "headers", "cause"),
    [
        ("/v1/skills/look/invoke", "{", {}, "truncated"),
        ("/v1/skills/look/invoke", {"city": "Oslo"}, {}, "unknown field `city`"),
        ("/v1/skills/look/invoke", b'{"arguments": {"a": "\xff"}}', {}, "UTF-8"),
        ("/v1/skills/look/invoke", {"session": "s" * 300}, {}, "256"),
        ("/v1/skills/look/invoke", {"version": "latest"}, {}, "1.2.0"),
        ("/v1/skills/look/invoke", {"version": "9.9.9"}, {}, "Its versions are 1.0.0"),
        ("/v1/skills/look/invoke", {}, {"X-Time-Zone": "../etc"}, "Asia/Shanghai"),
        ("/v1/skills/look/invoke", {}, {"X-Timeout": "nan"}, "seconds"),
        ("/v1/skills/look/invoke", {}, {"Origin": "http://example.com"}, "foreign"),
        ("/v1/skills/look/invoke", {}, {"Origin": "null"}, "foreign"),
        ("/v1/skills/look/invoke", {}, {"Host": "example.com"}, "foreign"),
        ("/v1/tool_calls", {"tool_calls": [tool_call("look", {})] * 129}, {}, "limits.tool_calls"),
        ("/v1/tool_calls", "[" * 100_000, {}, "Expected `object`"),
        ("/v1/nothing", {}, {}, "openapi.json"),
    ],
    ids=range(14),
)
def test_a_bad_request_is_refused_with_the_cause(gateway, path, body, headers, cause):
    reply = gateway.request("POST", path, body, headers)
    assert 400 <= reply.status < 500
    assert cause in reply.json["error"]["message"]


def test_a_large_schema_is_listed_whole_and_an_internal_skill_is_offered_to_no_model(
    gateway, client
):
    tools = gateway.get("/v1/tools").json["tools"]
    assert tools == client.tools()
    by_name = {tool["function"]["name"]: tool["function"] for tool in tools}
    assert len(json.dumps(by_name["wide"]["parameters"])) > 40_000
    assert by_name["wide"]["parameters"] == client.contract("wide").input_schema | {
        "type": "object"
    }
    assert "hidden" not in by_name
    assert "hidden" not in run_calls(gateway, tool_call("hiden", {}))["messages"][0]["content"]
    assert (
        run_calls(gateway, tool_call("hidden", {}))["results"][0]["error"]["code"]
        == "unknown_skill"
    )
    assert client.invoke("hidden").data == 1


def test_a_model_may_call_a_skill_only_once_its_session_holds_what_it_requires(gateway):
    def close(user):
        headers = {"X-User-Id": user}
        return run_calls(gateway, tool_call("close_ticket", ""), session="t", headers=headers)[
            "results"
        ][0]

    refused = close("ada")
    assert (refused["status"], refused["error"]["code"]) == ("blocked", "missing_context")
    assert "Call find_ticket first" in refused["error"]["message"]
    gateway.invoke("find_ticket", {}, {"X-User-Id": "ada"}, session="t")
    assert close("ada")["data"] == "closed"
    assert close("bob")["error"]["code"] == "missing_context"


def test_a_callers_deadline_reaches_the_skill_and_cancels_a_read(gateway, client, module_mesh):
    assert 0 < client.invoke("look", timeout=20).data["time_left"] <= 20.5
    assert (
        gateway.invoke("look", {"id": "late", "sleep": 100}, {"X-Timeout": "3"}).code == "timeout"
    )
    wait_for_run(module_mesh, "late", "cancelled")


@pytest.mark.parametrize(("skill", "ends_as"), [("look", "cancelled"), ("send", "end")])
def test_a_caller_that_leaves_cancels_a_read_but_not_a_write(gateway, module_mesh, skill, ends_as):
    body = json.dumps({"arguments": {"id": f"left-{skill}", "until": f"go-{skill}"}})
    head = (
        f"POST /v1/skills/{skill}/invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    )
    with socket.create_connection(gateway.http.split(":")) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for_run(module_mesh, f"left-{skill}")
    if ends_as == "end":
        gateway.invoke("look", {"sleep": 0.3})
        module_mesh.write(f"go-{skill}", "")
    wait_for_run(module_mesh, f"left-{skill}", ends_as)


def test_a_write_outlives_its_callers_deadline_and_a_repeat_gets_its_result(gateway, module_mesh):
    arguments, key = {"id": "outlives", "until": "go-on"}, {"Idempotency-Key": "outlives"}
    assert gateway.invoke("send", arguments, {**key, "X-Timeout": "3"}).code == "outcome_unknown"
    module_mesh.write("go-on", "")
    eventually(lambda: gateway.invoke("send", arguments, key).data)
    assert len(runs(module_mesh, "outlives")) == 1


async def test_the_async_client_does_all_that_the_plain_one_does(gateway):
    async with AsyncClient(gateway.grpc) as client:
        data = (await client.invoke("look", {"a": 1}, user="张三", session="会话")).unwrap()
        assert (data["arguments"], data["user"], data["session"]) == ({"a": 1}, "张三", "会话")
        assert "look" in [skill.name for skill in await client.skills()]
        assert len(await client.tools(limit=2)) == 2
        assert (await client.run_tool_calls([tool_call("find_ticket", "")]))[0]["content"] == '"T1"'
        held = await client.invoke("pay")
        assert (await client.approve(held.error.approval_id)).status == "success"
        with pytest.raises(CallError, match="Did you mean look"):
            await client.contract("lok")


def test_a_client_without_a_gateway_says_that_nothing_was_done():
    with Client(f"127.0.0.1:{reserved_port()}") as client:
        assert client.invoke("send").error.code == "unavailable"


def test_the_gateway_serves_grpc_health(gateway):
    with grpc.insecure_channel(gateway.grpc) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == health_pb2.HealthCheckResponse.SERVING
