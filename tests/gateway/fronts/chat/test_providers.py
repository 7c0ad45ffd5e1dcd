"""Conversations through servers that each enforce one provider's rule for chat completions."""

import json
import re

import grpc
import openai
import pytest

from skillway.protos import gateway_pb2 as pb
from skillway.protos.gateway_pb2_grpc import GatewayServiceStub
from tests.support.office import Person
from tests.support.pictures import PLACEHOLDER, PNG, PNG_URL, serve_pictures
from tests.support.scripted_model import Say, ScriptedModel, call, calls

CHART = f'{{"peak": 41}}\n{PLACEHOLDER}'


@pytest.fixture(scope="module", autouse=True)
def pictures(office):
    serve_pictures(office)


@pytest.fixture
def enforce(model, monkeypatch):
    return lambda rule: monkeypatch.setattr(model, "rule", rule)


def replies(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def deepseek(request):
    if not all(reply.get("reasoning_content") for reply in replies(request)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def groq(request):
    for reply in replies(request):
        unknown = reply.keys() - {"role", "content", "name", "reasoning", "tool_calls"}
        for made in reply.get("tool_calls", ()):
            unknown |= made.keys() - {"id", "type", "function"}
            unknown |= made["function"].keys() - {"name", "arguments"}
        if unknown:
            return f"'messages.2' : property '{min(unknown)}' is unsupported"
    return None


def at_most_128_tools(request):
    return len(request["tools"]) > 128 and "Invalid 'tools': array too long."


def tools(count):
    return [{"type": "function", "function": {"name": f"own_{n}"}} for n in range(count)]


def images(request):
    parts = [p for m in request["messages"] if isinstance(m["content"], list) for p in m["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def test_deepseek_gets_its_reasoning_back_in_steps_confirmations_and_later_turns(
    person, model, enforce
):
    enforce(deepseek)
    named = {"model": person.name}
    look = calls(call("echo"), fields={"reasoning_content": "Look first."})
    send = calls(call("transfer", {"amount": 4}), fields={"reasoning_content": "Now send."})
    assert person.say("Send 4.", look, send, **named).startswith("Please confirm")
    assert person.say("yes", "Sent.", **named) == "Sent."
    given = [reply["reasoning_content"] for reply in replies(model.requests[0])]
    assert (given, model.refused) == (["Look first.", "Now send."], [])

    # This client keeps no reasoning. That costs one refusal, and no more after it.
    person.messages[:] = [person.messages[0], person.messages[-1]]
    assert (person.say("Thanks.", "Welcome.", **named), len(model.refused)) == ("Welcome.", 1)
    assert (person.say("Bye.", "Bye.", **named), model.refused) == ("Bye.", [])


def test_thoughts_that_spell_out_a_secret_are_not_kept(person, model, enforce):
    enforce(deepseek)
    transfer = call("transfer", {"amount": 4, "pin": "hunter2"})
    thoughts = {"reasoning_content": "The pin is hunter2."}
    person.say("Send 4.", calls(transfer, fields=thoughts), model=person.name)
    assert person.say("yes", "Sent.", model=person.name) == "Sent."
    assert "hunter2" not in json.dumps(model.requests + model.refused)


def test_groq_gets_neither_its_channel_nor_a_client_librarys_fields_back(person, model, enforce):
    enforce(groq)
    streamed = {"fields": {"reasoning": "Look it up first."}, "labels": {"channel": "analysis"}}
    model.script(calls(call("echo"), **streamed), calls(call("own_0", {}), **streamed), "Done.")
    messages = [{"role": "user", "content": "Echo."}]
    asked = person.complete(messages, tools=tools(1)).choices[0].message
    assert replies(model.requests[1])[0]["reasoning"] == "Look it up first."
    assert "channel" not in asked.model_dump()
    # Another user has no note of this reply, so the client's own copy is what the model gets.
    person.headers["X-User-Id"] += "-2"
    result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "1"}
    messages += [asked.model_dump() | {"channel": "final"}, result]
    assert person.complete(messages, tools=tools(1)).choices[0].message.content == "Done."
    assert model.refused == []


def test_another_providers_reasoning_is_left_out_where_it_is_refused(person, enforce):
    enforce(groq)
    person.messages += [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hi.", "reasoning_content": "A greeting."},
    ]
    assert person.say("Echo.", calls(call("echo")), "Done.") == "Done."


@pytest.mark.parametrize(
    ("count", "ours"), [(128, []), (127, ["get_weather"]), (126, ["get_weather", "find_skills"])]
)
def test_skills_take_the_places_that_the_clients_tools_leave(office, model, enforce, count, ours):
    enforce(at_most_128_tools)
    assert Person(office).say("Weather in Oslo?", "Cold.", tools=tools(count)) == "Cold."
    assert model.offered() == [f"own_{n}" for n in range(count)] + ours
    assert ("find_skills" in model.requests[0]["messages"][0]["content"]) == (count == 126)


def test_more_tools_than_fit_are_refused_with_the_limit(office):
    with pytest.raises(openai.BadRequestError, match="129 tools, and a model takes 128"):
        Person(office).say("Hi", tools=tools(129))
    forced = {"type": "function", "function": {"name": "pay"}}
    with pytest.raises(openai.BadRequestError, match="no place for the skill"):
        Person(office).say("Hi", tools=tools(128), tool_choice=forced)


def test_azures_address_and_a_required_reasoning_effort(office):
    def effort_none(request):
        return request.get("reasoning_effort") != "none" and "Use /v1/responses for tools."

    path = "/openai/deployments/gpt"
    with ScriptedModel(effort_none) as azure:
        url = f"{azure.url.removesuffix('/v1')}{path}?api-version=2024-10-21"
        params = '{"reasoning_effort": "none"}'
        gateway = office.another_gateway("--model-url", url, "--model-params", params)
        azure.script(calls(call("echo")), "Done.")
        person, messages = Person(office), [{"role": "user", "content": "Echo."}]
        assert person.complete(messages, gateway).choices[0].message.content == "Done."
        with pytest.raises(openai.BadRequestError, match="use --model-api responses"):
            person.complete(messages, gateway, reasoning_effort="high")
    assert azure.target == f"{path}/chat/completions?api-version=2024-10-21"
    assert azure.headers["api-key"] == "upstream-key"


def test_image_follows_the_steps_results_and_is_only_named_in_later_turns(person, model):
    person.headers["X-Session-Id"] = "one"
    person.say("Chart it.", calls(call("chart"), call("echo")), "It peaks.")
    assert (model.results(), images(model.requests[-1])) == ([CHART, '"nothing"'], [PNG_URL])
    assert json.dumps(model.requests[-1]).count(PNG[:40]) == 1
    person.say("Again?", "Still.")
    assert model.results()[0] == CHART
    assert PNG[:40] not in json.dumps(model.requests)


def test_confirmed_calls_image_is_shown(person, model):
    person.say("Photograph it.", calls(call("photograph")))
    person.say("yes", "Nice.")
    assert model.results() == [f'{{"photo":"{PLACEHOLDER}"}}']
    assert images(model.requests[0]) == [PNG_URL]


def test_only_four_images_are_shown_for_one_answer(office, model):
    Person(office).say("Charts.", calls(*(call("chart", {"year": n}) for n in range(6))), "Six.")
    assert (model.results(), len(images(model.requests[-1]))) == ([CHART] * 6, 4)


def test_model_without_sight_gets_the_placeholder(person, model, enforce):
    enforce(lambda request: images(request) and "unknown variant `image_url`, expected `text`")
    assert person.say("Chart it.", calls(call("chart")), "It peaks.") == "It peaks."
    assert model.results() == [CHART]


def test_tool_calls_answer_with_a_placeholder_and_keep_the_data_in_the_results(office):
    gateway, made = office.gateway, call("chart")
    reply = gateway.request("POST", "/v1/tool_calls", {"tool_calls": [made]}).json
    assert reply["messages"][0]["content"] == CHART
    assert reply["results"][0]["data"]["content"][1]["data"] == PNG
    request = pb.RunToolCallsRequest(tool_calls=[pb.ToolCall(id="1", name="chart")])
    with grpc.insecure_channel(gateway.grpc) as channel:
        metadata = [("authorization", f"Bearer {gateway.key}")]
        answer = GatewayServiceStub(channel).RunToolCalls(request, metadata=metadata)
    assert answer.messages[0].content == CHART


def test_ollamas_small_context_keeps_the_question_and_a_large_one_is_used(office):
    def tokens(request):
        """As Qwen counts: a token for each digit and sign, and for four letters."""
        texts = [message["content"] or "" for message in request["messages"]]
        text = json.dumps(request["tools"], separators=(",", ":")) + "".join(texts)
        return len(re.findall(r"[A-Za-z]{1,4}|\S", text))

    question = {"role": "user", "content": "Repeat the numbers."}
    earlier = [{"role": role, "content": "word " * 300} for role in ("user", "assistant") * 9]
    steps = [calls(call("echo", {"text": f"{n}234,", "times": 9000})) for n in (1, 2, 3)]
    with ScriptedModel() as ollama:
        ollama.ollama_context = 4096
        gateway = office.another_gateway("--model-url", ollama.url)
        ollama.script(*steps, Say("Done."))
        Person(office).complete([*earlier, question], gateway)
        assert len(ollama.requests) == 4
        for request in ollama.requests:
            assert tokens(request) <= 4096
            assert question in request["messages"]
        assert "3234,3234," in ollama.results()[-1]

        ollama.ollama_context = 32_768
        ollama.script("Done.")
        Person(office).complete([*earlier, question], gateway)
        assert ollama.requests[0]["messages"][1:] == [*earlier, question]
    assert ollama.loaded == ["scripted"]
