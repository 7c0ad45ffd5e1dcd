"""Conversations through a server that holds the gateway to the rules of OpenAI's Responses API."""

import json

import openai
import pytest

from tests.support.office import Person, open_office
from tests.support.pictures import PLACEHOLDER, PNG, PNG_URL, serve_pictures
from tests.support.scripted_model import Fail, Say, call, calls

LOCATE = {"type": "function", "function": {"name": "locate"}}
DEFAULTS = '{"reasoning_effort": "low", "max_output_tokens": 900}'


@pytest.fixture(scope="module")
def office(module_mesh):
    with open_office(module_mesh, "--model-api", "responses", "--model-params", DEFAULTS) as opened:
        serve_pictures(opened)
        yield opened


def thinking(thought, *made, text=""):
    return Say(text, list(made), fields={"reasoning": thought})


def thoughts(request):
    return [item["encrypted_content"] for item in request["input"] if "summary" in item]


def test_reasoning_is_carried_between_steps_and_never_shown_or_carried_past_the_turn(person, model):
    person.headers["X-Session-Id"] = "one"
    first = thinking("sealed-1", call("echo", {"text": "a"}), call("echo", {"text": "b"}))
    second = thinking("sealed-2", call("echo", {"text": "c"}), text="One more.")
    assert person.say("Echo.", first, second, thinking("sealed-3", text="Done.")).endswith("Done.")
    assert list(map(thoughts, model.requests)) == [[], ["sealed-1"], ["sealed-1", "sealed-2"]]
    assert model.results() == ['"a"', '"b"', '"c"']
    assert [i["phase"] for i in model.requests[-1]["input"] if "phase" in i] == ["commentary"]
    assert {tool["strict"] for tool in model.requests[0]["tools"]} == {False}
    assert person.completion.usage.prompt_tokens == 300
    assert "sealed" not in person.completion.model_dump_json(warnings=False)

    assert person.say("What was the last?", "c") == "c"
    assert (thoughts(model.requests[0]), len(model.results()), model.refused) == ([], 3, [])


def test_reasoning_is_carried_across_a_confirmation(person, model):
    transfer = call("transfer", {"amount": 4, "pin": "hunter2"})
    assert person.say("Send 4.", thinking("sealed", transfer)).startswith("Please confirm")
    assert person.say("yes", "Sent.") == "Sent."
    assert (thoughts(model.requests[0]), model.results()) == (["sealed"], ['"transferred 4"'])
    assert "hunter2" not in json.dumps(model.requests)


def test_clients_own_tool_is_returned_and_its_reasoning_comes_back_with_the_result(person, model):
    model.script(thinking("sealed", call("locate", {})), "In Oslo.")
    messages = [{"role": "user", "content": "Where am I?"}]
    asked = person.complete(messages, tools=[LOCATE]).choices[0].message
    messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Oslo"}]
    assert person.complete(messages, tools=[LOCATE]).choices[0].message.content == "In Oslo."
    assert (thoughts(model.requests[1]), model.results()) == (["sealed"], ["Oslo"])


def test_chat_parameters_are_translated_and_override_the_operators(person, model):
    person.say("Hi", "Hi.")
    assert model.requests[0]["reasoning"] == {"effort": "low"}
    assert model.requests[0]["max_output_tokens"] == 900
    shape = {"name": "greeting", "schema": {"type": "object"}}
    question = [
        {"type": "text", "text": "What is this?"},
        {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}},
    ]
    person.say(
        question,
        "{}",
        max_tokens=50,
        reasoning_effort="high",
        response_format={"type": "json_schema", "json_schema": shape},
        verbosity="low",
        tool_choice={"type": "function", "function": {"name": "pay"}},
        frequency_penalty=0,
        stop=["x"],
        store=True,
        extra_body={"previous_response_id": "resp_1"},
    )
    sent = model.requests[0]
    assert (sent["max_output_tokens"], sent["reasoning"]) == (50, {"effort": "high"})
    assert sent["text"] == {"verbosity": "low", "format": {"type": "json_schema", **shape}}
    assert sent["tool_choice"] == {"type": "function", "name": "pay"}
    assert "previous_response_id" not in sent
    assert sent["input"][-1]["content"] == [
        {"type": "input_text", "text": "What is this?"},
        {"type": "input_image", "image_url": PNG_URL, "detail": "low"},
    ]


def test_client_cannot_add_items_through_the_gateways_own_field(person, model):
    model.script("No.")
    stored = {"skillway_output": [{"type": "item_reference", "id": "stored"}]}
    person.complete([{"role": "user", "content": "Hi"}, {"role": "assistant", **stored}])
    assert "item_reference" not in json.dumps(model.requests)


def test_skills_image_is_an_image_in_the_calls_output(person, model):
    person.say("Chart it.", calls(call("chart")), "It peaks.")
    text, image = model.results()[0]
    assert text == {"type": "input_text", "text": f'{{"peak": 41}}\n{PLACEHOLDER}'}
    assert (image["type"], image["image_url"]) == ("input_image", PNG_URL)
    assert json.dumps(model.requests[-1]).count(PNG[:40]) == 1


def test_model_that_does_not_reason_is_asked_for_its_reasoning_only_once(
    person, model, monkeypatch
):
    refusal = "Encrypted content is not supported with this model."
    monkeypatch.setattr(model, "rule", lambda request: "include" in request and refusal)
    assert person.say("Echo.", calls(call("echo")), "Done.", model=person.name) == "Done."
    assert len(model.refused) == 1


def test_reasoning_that_the_server_cannot_read_is_left_out(person, model, monkeypatch):
    refusal = "The encrypted content for item rs_1 could not be verified."
    monkeypatch.setattr(model, "rule", lambda request: thoughts(request) and refusal)
    assert person.say("Echo.", thinking("old key", call("echo")), "Done.") == "Done."
    assert person.runs == ["nothing"]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (Say("Paying", [call("pay", {"amount": 1})], breaks_off=True), "ended early"),
        (Fail(400, "No such effort."), "No such effort."),
    ],
)
def test_failure_is_an_error_and_runs_nothing(office, step, said):
    person = Person(office, stream=True)
    with pytest.raises(openai.APIError, match=said):
        person.say("Pay.", step)
    assert person.runs == []
