"""Every chat request leaves one audit row, whatever becomes of it."""

import http.client
import json
import re
import signal
import threading
from contextlib import closing

import grpc
import openai
import pytest

from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from tests.support.office import KEYS, Person
from tests.support.scripted_model import Fail, Say, call, calls
from tools.harness.processes import eventually

HELLO = {"model": "scripted", "messages": [{"role": "user", "content": "Hello"}]}
WEATHER = calls(call("get_weather", {"city": "Beijing"}))


def rows(office, person):
    """The person's chats, the oldest first."""
    return office.gateway.get(f"/v1/audit?kind=chat&user={person.name}").json["records"][::-1]


def spent(row):
    return row["input_tokens"], row["output_tokens"]


def codes(row):
    return [request["code"] for request in row["model_requests"]]


def test_chat_that_calls_nothing_has_a_trace_without_its_words(office, person, model):
    person.headers["X-Session-Id"] = "morning"
    person.say("Is the weather marvellous?", "Splendid.")
    (row,) = rows(office, person)
    assert person.completion.id == f"chatcmpl-{row['trace_id']}"
    assert (row["caller"], row["skill"], row["outcome"]) == ("desk", "", "success")
    assert (row["session"], row["model"], spent(row)) == ("morning", "scripted", (100, 10))
    assert [each["skill"] for each in row["offered"]] + ["find_skills"] == model.offered()
    assert row["offered"][0] == {"skill": "get_weather", "version": "1.0.0"}
    (request,) = row["model_requests"]
    assert request.keys() == {"started_at", "seconds", "input_tokens", "output_tokens", "code"}
    assert 0 < request["seconds"] < row["seconds"]
    assert not row["tokens_estimated"]
    assert not re.search("marvellous|Splendid|stage", json.dumps(row))


def test_a_thumb_for_a_chat_that_called_nothing_is_taken_and_counts_for_no_skill(office, person):
    person.say("Hello.", "Hi.")
    body = {"trace_id": rows(office, person)[0]["trace_id"], "score": 1}
    receipt = office.gateway.request("POST", "/v1/feedback", body, {"X-User-Id": person.name})
    assert receipt.json == {"calls": 0, "counted": 0}


def test_tokens_are_summed_over_the_steps_and_reach_the_usage_report(office, person):
    person.say("Weather?", WEATHER, "Fine.")
    person.say("Thanks.", "Welcome.")
    assert list(map(spent, rows(office, person))) == [(200, 20), (100, 10)]
    report = json.loads(office.gateway.cli("usage", "--by", "user", "--json").stdout)
    (own,) = (row for row in report["rows"] if row["user"] == person.name)
    assert (own["chats"], own["calls"], spent(own)) == (2, 1, (300, 30))


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_stream_gets_the_servers_counts_though_the_client_asked_for_none(office, model, api):
    person, gateway = Person(office), office.another_gateway("--model-api", api)

    def as_openai(request):
        asked = api == "responses" or request["stream_options"]["include_usage"]
        return Say("Hi.") if asked else Say("Hi.", usage={})

    model.script(as_openai)
    gateway.request("POST", "/v1/chat/completions", HELLO | {"stream": True}, person.headers)
    (row,) = eventually(lambda: rows(office, person))
    assert (spent(row), row["tokens_estimated"]) == ((100, 10), False)
    gateway.process.stop()


@pytest.mark.parametrize("count", [None, "many", -5, 10**30, True])
def test_counts_that_make_no_sense_are_replaced_by_estimates(office, person, count):
    person.say("Hello", Say("Hi.", usage={"prompt_tokens": count, "completion_tokens": 2.0}))
    (row,) = rows(office, person)
    assert row["tokens_estimated"]
    assert spent(row) == (person.completion.usage.prompt_tokens, 2)
    assert 100 < row["input_tokens"] < 10_000


def test_refusal_by_the_model_server_is_recorded_without_its_quotation(office, person):
    with pytest.raises(openai.APIError) as refused:
        person.say("Weather?", WEATHER, Fail(400, "Cannot read 'my diary'."))
    (row,) = rows(office, person)
    assert refused.value.body["trace_id"] == row["trace_id"]
    assert "my diary" in refused.value.body["message"]
    assert (row["outcome"], row["stage"]) == ("model_refused", "execute")
    assert row["message"] == "The model server answered 400."
    assert (codes(row), spent(row)) == ([None, "model_refused"], (100, 10))


def test_failure_after_a_write_is_recorded_as_one_though_the_client_gets_a_reply(office, person):
    assert "Done:" in person.say("Pay.", calls(call("pay", {"amount": 1})))
    (row,) = rows(office, person)
    assert (row["outcome"], codes(row)) == ("model_unavailable", [None, "model_unavailable"])


def test_chat_on_a_gateway_without_a_model_is_recorded(office):
    person = Person(office)
    config = office.mesh.folder / "gateway.yaml"
    gateway = office.mesh.gateway("--config", config, key=KEYS["DESK_KEY"], env=KEYS)
    body = HELLO | {"model": "odd\x00" + "x" * 9000}
    error = gateway.request("POST", "/v1/chat/completions", body, person.headers).json["error"]
    gateway.process.stop()
    (row,) = rows(office, person)
    assert (row["outcome"], row["trace_id"]) == ("unavailable", error["trace_id"])
    assert (row["offered"], row["model_requests"], spent(row)) == ([], [], (0, 0))
    assert row["model"].isprintable()
    assert len(row["model"]) < 300


@pytest.mark.parametrize("stream", [False, True])
def test_chat_whose_caller_leaves_is_recorded_as_cancelled(office, model, stream):
    person, release = Person(office), threading.Event()
    model.script(WEATHER, lambda _: release.wait(60) and "Too late.")
    headers = person.headers | {"Authorization": f"Bearer {office.gateway.key}"}
    try:
        with closing(http.client.HTTPConnection(office.gateway.http)) as connection:
            body = json.dumps(HELLO | {"stream": stream})
            connection.request("POST", "/v1/chat/completions", body, headers)
            eventually(lambda: len(model.requests) == 2)
        (row,) = eventually(lambda: rows(office, person))
    finally:
        release.set()
    assert (row["outcome"], codes(row)) == ("cancelled", [None, "cancelled"])
    assert spent(row) == (100, 10)


@pytest.mark.slow
def test_chat_that_a_shutdown_cuts_short_is_recorded(office, model):
    person, release = Person(office), threading.Event()
    gateway = office.another_gateway(model_timeout=600)
    model.script(lambda _: release.wait(200) and "Too late.")
    headers = person.headers | {"Authorization": f"Bearer {gateway.key}", "Idempotency-Key": "k"}
    try:
        with closing(http.client.HTTPConnection(gateway.http)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(HELLO), headers)
            eventually(lambda: model.requests)
        # The gateway first gives the answer two minutes to finish.
        gateway.process.signal(signal.SIGTERM)
        gateway.process.popen.wait(180)
    finally:
        release.set()
    (row,) = rows(office, person)
    assert (row["outcome"], codes(row)) == ("unavailable", ["unavailable"])


def test_repeat_with_a_key_has_a_row_and_spends_nothing(office, person, model):
    person.headers["Idempotency-Key"] = "once"
    model.script("Hi.")
    for _ in range(2):
        person.complete(HELLO["messages"])
    first, repeat = rows(office, person)
    assert (first["replayed"], spent(first)) == (False, (100, 10))
    assert (repeat["replayed"], spent(repeat), repeat["model_requests"]) == (True, (0, 0), [])


def test_chat_that_forbids_tools_offers_none(office, person):
    person.say("Weather?", "No idea.", tool_choice="none")
    assert rows(office, person)[0]["offered"] == []


def test_grpc_chat_is_recorded_and_names_its_trace_also_when_it_fails(office, model):
    person = Person(office)
    model.script("Hi.")
    request = pb.ChatRequest(messages=[pb.ChatMessage(role="user", content="Hello")])
    metadata = [("authorization", f"Bearer {office.gateway.key}"), ("x-user-id", person.name)]
    with grpc.insecure_channel(office.gateway.grpc) as channel:
        chat = GatewayServiceStub(channel).Chat
        end = list(chat(request, metadata=metadata))[-1].end
        with pytest.raises(grpc.RpcError) as failure:
            list(chat(request, metadata=metadata))
    answered, failed = rows(office, person)
    assert (answered["trace_id"], spent(answered)) == (end.trace_id, (100, 10))
    assert failed["outcome"] == "model_unavailable"
    assert failed["trace_id"] in failure.value.details()
    failures = office.gateway.get(f"/v1/audit?failed=true&user={person.name}").json["records"]
    assert failures == [failed]


def test_trace_shows_each_chat_with_its_steps_in_order_and_audit_lists_it(office):
    person = Person(office)
    person.headers["traceparent"] = f"00-{person.name:0>32}-{'1' * 16}-01"
    person.say("Weather?", WEATHER, "Fine.")
    person.say("Thanks.", "Welcome.")
    lines = office.gateway.cli("trace", person.completion.id).stdout.splitlines()[1:]
    expected = [
        r"├── chat with scripted  \+0 ms, took .* ms, 200 tokens in and 20 out  success",
        r"│   ├── offered get_weather 1\.0\.0, .*",
        r"│   ├── model request  .*, 100 tokens in and 10 out  success",
        r"│   ├── get_weather 1\.0\.0  .*  success",
        r"│   └── model request  .*",
        r"└── chat with scripted  .*",
        r"    ├── offered .*",
        r"    └── model request  .*",
    ]
    for pattern, line in zip(expected, lines, strict=True):
        assert re.fullmatch(pattern, line.rstrip())
    listed = office.gateway.cli("audit", "--user", person.name, "--kind", "chat").stdout
    assert re.search(r"chat +desk for \w+ +\(scripted, 220 tokens\) +success", listed)
