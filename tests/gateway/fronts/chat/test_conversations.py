import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import grpc
import openai
import pytest

from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from tests.support.office import KEYS, Person
from tests.support.scripted_model import Fail, Say, call, calls

LOCATE = {"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}
BEIJING = {"city": "Beijing"}


@pytest.mark.parametrize(
    ("question", "city", "answer"),
    [
        ("How is the weather in Beijing?", "Beijing", "Fine."),
        ("北京明天天气怎么样？", "北京", "晴。"),
    ],
)
def test_weather_is_looked_up_and_explained(person, model, question, city, answer):
    assert person.say(question, calls(call("get_weather", {"city": city})), answer) == answer
    assert model.offered(0)[0] == "get_weather"
    assert json.loads(model.results()[0]) == person.invoke("get_weather", {"city": city})
    assert person.completion.usage.total_tokens == 220
    assert person.completion.choices[0].finish_reason == "stop"


@pytest.mark.parametrize("cities", [("Beijing", "Shanghai"), ("北京", "上海")])
def test_two_cities_streamed_under_one_index_are_two_calls(person, model, cities):
    made = [call("get_weather", {"city": city}) for city in cities]
    person.say(" ".join(cities), calls(*made, one_index=True), "Both fine.")
    expected = [person.invoke("get_weather", {"city": city}) for city in cities]
    assert list(map(json.loads, model.results())) == expected


def test_parallel_calls_run_side_by_side(person, model):
    one, two = f"{person.name}-1", f"{person.name}-2"
    each_waits = (
        call("meet", {"name": one, "other": two}),
        call("meet", {"name": two, "other": one}),
    )
    person.say("Meet.", calls(*each_waits), "They met.")
    assert model.results() == ['"met"', '"met"']


@pytest.mark.parametrize(
    ("request_text", "when", "asks", "yes"),
    [
        ("Move tomorrow's review meeting to 3pm", "tomorrow 3pm", "Please confirm", "Yes."),
        ("把明天的评审会议推迟到下午3点", "明天下午3点", "请确认", "确认"),
    ],
)
def test_meeting_is_queried_then_modified(person, model, request_text, when, asks, yes):
    created = person.invoke("meeting_create", {"title": "Review", "start": "2030-01-01T10:00:00Z"})
    modify = call("meeting_modify", {"meeting_id": created["meeting_id"], "start": when})
    zone = ZoneInfo("Asia/Shanghai")
    before = datetime.now(zone)
    question = person.say(request_text, calls(call("meeting_query")), calls(modify))
    assert "meeting_query" in model.offered(0)
    assert "meeting_modify" not in model.offered(0)
    assert "meeting_modify" in model.offered(1)
    assert question.startswith(asks)

    assert person.say(yes, "Moved.") == "Moved."
    days = {(now + timedelta(1)).date() for now in (before, datetime.now(zone))}
    start = person.invoke("meeting_query")["meetings"][0]["start"]
    assert start in {f"{day}T15:00:00+08:00" for day in days}
    assert json.loads(model.results()[-1])["start"] == start


def test_modifying_without_a_query_is_sent_back(person, model):
    person.say("Move it.", calls(call("meeting_modify", {"meeting_id": "m-1"})), "Which one?")
    assert "meeting_query" in json.loads(model.results()[0])["error"]["message"]


def test_model_gets_five_contracts_a_line_on_the_rest_and_can_find_more(person, model):
    person.say("What is 2+2?", calls(call("find_skills", {"query": "transfer money"})), "4")
    first = model.requests[0]
    assert len(model.offered(0)) == 6
    assert model.offered(0)[-1] == "find_skills"
    assert "- transfer: Transfer money" in first["messages"][0]["content"]
    assert "sqrt(2) ^ 3" in json.dumps(first["tools"])
    assert "weather_cache" not in json.dumps(first)
    assert "transfer" in set(model.offered(1)) - set(model.offered(0))


def test_caller_is_offered_and_may_run_only_its_own_skills(person, model):
    guest = {"extra_headers": {"Authorization": f"Bearer {KEYS['GUEST_KEY']}"}}
    person.say("Pay the bill.", calls(call("pay", {"amount": 1})), "I cannot.", **guest)
    assert model.offered(0) == ["get_weather"]
    assert "transfer" not in json.dumps(model.requests)
    assert json.loads(model.results()[0])["error"]["code"] == "forbidden"
    assert person.runs == []


def test_follow_up_keeps_the_skills_in_use_without_a_session(person, model):
    person.say("Transfer money: what does it cost?", "Nothing.")
    for follow_up in ("And to Shanghai?", "And Paris?"):
        person.say(follow_up, "The same.")
        assert "transfer" in model.offered()


def test_session_brings_back_earlier_results_and_skills(person, model):
    person.headers["X-Session-Id"] = "one"
    person.say("Go.", calls(call("pay", {"amount": 7})), "Done.")
    person.say("And how much was that?", "7.")
    assert model.results() == ['"paid 7"']
    assert "pay" in model.offered()
    person.headers["X-User-Id"] = "someone-else"
    person.say("And how much was that?", "No idea.")
    assert model.results() == []


def test_mistakes_go_back_to_the_model_with_what_to_fix(person, model):
    wrong = call("get_wether", BEIJING), call("get_weather", "{}"), call("echo", '{"text": "cut')
    assert person.say("Weather?", calls(*wrong), "Which city?") == "Which city?"
    unknown, missing, cut_off = model.results()
    assert "Did you mean get_weather" in unknown
    assert "required" in missing
    assert "not valid JSON" in cut_off
    for made in model.requests[1]["messages"][-4]["tool_calls"]:
        json.loads(made["function"]["arguments"])
    assert person.runs == []


def test_empty_arguments_and_a_providers_own_field_pass(person, model):
    made = call("echo", "", extra_content={"google": {"thought_signature": "abc"}})
    person.say("Echo.", calls(made), "Done.")
    assert person.runs == ["nothing"]
    assert (
        model.requests[1]["messages"][-2]["tool_calls"][0]["extra_content"] == made["extra_content"]
    )


def test_large_numbers_keep_their_digits(person, model):
    person.say("Pay.", calls(call("pay", {"amount": 9007199254740993})), "Done.")
    assert person.runs == [9007199254740993]


def test_parameters_and_the_clients_instructions_pass_through(person, model):
    person.messages.append({"role": "system", "content": "Be brief."})
    person.say("Hi", "Hi.", temperature=0.25, extra_body={"top_k": 7})
    sent = model.requests[0]
    assert (sent["temperature"], sent["top_k"], sent["model"]) == (0.25, 7, "scripted")
    assert sent["messages"][0]["content"].startswith("Be brief.")
    assert model.keys[-1] == "Bearer upstream-key"


def test_forced_tool_choice_holds_for_one_step_and_none_runs_nothing(person, model):
    forced = {"type": "function", "function": {"name": "pay"}}
    person.say("Hi", calls(call("pay", {"amount": 1})), "Paid.", tool_choice=forced)
    assert "pay" in model.offered(0)
    assert [request.get("tool_choice") for request in model.requests] == [forced, None]
    person.say("Hi", Say("No.", [call("pay", {"amount": 2})]), tool_choice="none")
    assert person.runs == [1]


@pytest.mark.parametrize("beside", [[], ["pay"], ["transfer"]])
def test_clients_own_tool_is_returned_and_a_skills_result_is_not_lost(person, model, beside):
    theirs = call("locate", {"who": "me"})
    model.script(calls(*(call(name, {"amount": 3}) for name in beside), theirs), "Here.")
    messages = [{"role": "user", "content": "Where am I?"}]
    choice = person.complete(messages, tools=[LOCATE]).choices[0]
    assert choice.finish_reason == "tool_calls"
    assert [(c.id, c.function.arguments) for c in choice.message.tool_calls] == [
        (theirs["id"], theirs["function"]["arguments"])
    ]
    messages += [choice.message, {"role": "tool", "tool_call_id": theirs["id"], "content": "Oslo"}]
    answer = person.complete(messages, tools=[LOCATE])
    assert answer.choices[0].message.content == "Here."
    *skills, own = model.results()
    assert (len(skills), own) == (len(beside), "Oslo")
    assert (skills == ['"paid 3"']) == (person.runs == [3]) == (beside == ["pay"])


@pytest.mark.parametrize(
    ("action", "answer"),
    [
        ('Thought: look\nAction: echo\nAction Input: {"text": "hi"}', "Final Answer: It said hi."),
        ('思考：查\n行动：echo\n行动输入：{"text": "hi"}\n观察：编的', "最终答案：It said hi."),
    ],
)
def test_model_without_tools_is_driven_by_react_text(person, model, action, answer):
    refusal = Fail(400, "this model does not support tools")
    said = person.say("Repeat hi", refusal, action, answer, model=f"plain-{person.name}")
    assert said == "It said hi."
    assert person.runs == ["hi"]
    assert "tools" not in model.requests[-1]
    assert model.requests[-1]["messages"][-1] == {"role": "user", "content": 'Observation: "hi"'}


def test_model_is_stopped_after_five_steps(person, model):
    answer = person.say("Count.", *(calls(call("echo", {"text": str(n)})) for n in range(9)))
    assert (len(model.requests), person.runs) == (5, ["0", "1", "2", "3"])
    done, not_done = answer.split("Not done:")
    assert 'echo {"text":"3"}' in done
    assert 'echo {"text":"4"}' in not_done


def test_model_is_stopped_at_its_token_budget_in_the_users_language(person):
    costly = calls(call("pay", {"amount": 2}), usage={"total_tokens": 100_000})
    answer = person.say("帮我付款", calls(call("pay", {"amount": 1})), costly)
    assert "预算" in answer
    assert '未完成：\n```\npay {"amount":2}' in answer
    assert person.runs == [1]


def test_same_call_runs_at_most_twice(person):
    answer = person.say("Echo.", *(calls(call("echo", {"text": "a"})) for _ in range(5)))
    assert person.runs == ["a", "a"]
    assert "repeated" in answer


def test_same_write_runs_once_however_it_is_spelled(person, model):
    together = calls(call("pay", {"amount": 5}), call("pay", '{"amount": "5",}'))
    person.say("Pay.", together, "Paid.")
    person.say(
        "Pay again.", calls(call("pay", {"amount": 6})), calls(call("pay", {"amount": 6})), "Ok"
    )
    assert person.runs == [5, 6]
    assert "not run again" in model.results()[-1]


@pytest.mark.parametrize(("politely", "rests"), [(False, True), (True, False)])
def test_skill_that_failed_twice_rests_for_that_session(person, model, politely, rests):
    attempts = [calls(call("flaky", {"attempt": n, "politely": politely})) for n in range(3)]
    person.say("Go wrong, flaky.", *attempts[:2], "It failed.", extra_body={"session": "one"})
    person.say("Go wrong, flaky.", attempts[2], "Sorry.", extra_body={"session": "one"})
    assert ("flaky" not in model.offered(0)) == ("rests" in model.results()[-1]) == rests
    person.say("Go wrong, flaky.", "Hm.", extra_body={"session": "two"})
    assert "flaky" in model.offered()


def test_long_history_and_large_result_are_cut_to_the_budget(person, model):
    for number in range(200):
        person.messages.append({"role": "user", "content": f"Question {number} " + "x" * 900})
        person.messages.append({"role": "assistant", "content": "Noted."})
    person.say("Repeat.", calls(call("echo", {"text": "abc", "times": 1_000_000})), "Long.")
    assert len(json.dumps(model.requests[-1]["messages"])) < 60_000
    assert "left out" in model.results()[0]


def test_empty_reply_is_explained(person):
    assert "no answer" in person.say("Echo.", calls(call("echo")), "")


@pytest.mark.parametrize(
    ("failure", "status", "tries"),
    [(Fail(500), 502, 3), (Fail(429), 429, 3), (Fail(400), 400, 1), (Fail(401, "key abc"), 502, 1)],
)
def test_model_servers_failure_is_retried_and_told_in_openais_form(
    office, model, failure, status, tries
):
    for stream in (False, True):
        model.script(*[failure] * 9)
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": stream}
        reply = office.gateway.request("POST", "/v1/chat/completions", body)
        # On a very slow machine, a heartbeat may have begun the stream.
        assert reply.status == status or reply.text.startswith(": heartbeat")
        assert len(model.requests) == tries
        assert '"type":' in reply.text
        assert "abc" not in reply.text


def test_stream_that_breaks_off_is_an_error_and_runs_no_half_call(office):
    person = Person(office, stream=True)
    with pytest.raises(openai.APIError, match="ended early"):
        person.say("Pay.", Say("Paying", [call("pay", {"amount": 1})], breaks_off=True))
    assert person.runs == []


@pytest.mark.parametrize(
    "body",
    ["{", "[]", {}, {"messages": []}, {"messages": [{"role": "robot"}]},
     {"messages": [{"role": "user", "content": 3}]}, {"messages": [{"role": "system"}]},
     {"messages": [{"role": "user"}], "n": 2}, {"messages": [{"role": "user"}], "tools": [{}]},
     {"messages": [{"role": "assistant", "tool_calls": [{}]}]}],
)  # fmt: skip
def test_bad_request_is_refused_in_openais_form(office, body):
    reply = office.gateway.request("POST", "/v1/chat/completions", body)
    assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")


def test_models_are_listed_and_a_key_is_needed(office):
    with Person(office).client() as client:
        assert [listed.id for listed in client.models.list()] == ["scripted"]
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").chat.completions.create(model="m", messages=[])


def test_tools_for_a_query_follow_the_catalogue_and_the_session(office):
    def found(query):
        tools = office.gateway.get(f"/v1/tools?limit=2&session=s&query={query}").json["tools"]
        return [tool["function"]["name"] for tool in tools]

    assert found("reschedule")[0] == "meeting_query"
    source = 'from skillway import skill\n@skill(version="1.0.0")\ndef zap():\n    "Feed zebras."'
    office.mesh.serve(office.mesh.write("late.py", source), wait=False)
    office.gateway.wait_for("zap")
    assert found("zebra")[0] == "zap"


def test_grpc_streams_progress_text_and_the_end(office, model):
    model.script(calls(call("get_weather", BEIJING)), "It is fine there.")
    request = pb.ChatRequest(messages=[pb.ChatMessage(role="user", content="Weather?")])
    metadata = [("authorization", f"Bearer {office.gateway.key}")]
    with grpc.insecure_channel(office.gateway.grpc) as channel:
        chat = GatewayServiceStub(channel).Chat
        events = list(chat(request, metadata=metadata))
        with pytest.raises(grpc.RpcError) as failure:
            list(chat(request, metadata=metadata))
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
    assert events[0].progress == "calling get_weather"
    assert "".join(event.text for event in events) == "It is fine there."
    assert (events[-1].end.prompt_tokens, events[-1].end.finish_reason) == (200, "stop")
    audit = office.gateway.get(f"/v1/audit?trace_id={events[-1].end.trace_id}")
    assert "get_weather" in audit.text
    assert 'skillway_model_tokens_total{kind="prompt"}' in office.gateway.get("/metrics").text


def test_chat_command_holds_a_conversation_with_a_confirmation(office, model):
    person = Person(office)
    model.script(calls(call("transfer", {"amount": 4})), "Sent \x1b[2J.")
    done = office.gateway.cli("chat", "--user", person.name, input="Send 4\r\n\nyes\n")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Please confirm")
    assert done.stdout.endswith("Sent \\u001b[2J.\n")
    assert "[calling transfer]" in done.stderr
    assert person.runs == [4]
    failed = office.gateway.cli("chat", "Hello")
    assert failed.returncode == 1
    assert failed.stderr == "The model server answered 500: The model is down.\n"


def test_eval_command_measures_the_gateways_own_shortlist(office):
    cases = [("北京天气", "get_weather"), ("reschedule it", "meeting_modify"), ("weather", "pay")]
    lines = "\n".join(json.dumps({"text": text, "skill": skill}) for text, skill in cases)
    done = office.gateway.cli("eval", office.mesh.write("e.jsonl", lines), "--offer", 1, "--json")
    assert done.returncode == 1
    assert [miss["skill"] for miss in json.loads(done.stdout)["misses"]] == ["pay"]
