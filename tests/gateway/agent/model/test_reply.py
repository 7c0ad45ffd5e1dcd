import pytest

from skillway.contracts.json_text import dumps
from skillway.gateway.agent.model.reply import ReplyAssembler, summed


def piece(index=None, call_id=None, name=None, arguments=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def assembled(pieces):
    assembly = ReplyAssembler()
    for part in pieces:
        assembly.add({"choices": [{"delta": {"tool_calls": [part]}}]})
    return assembly.reply().calls


STREAMS = {
    "interleaved": [piece(0, "a", "f", '{"x"'), piece(1, "b", "g", "{"), piece(0, arguments=":1}"),
                    piece(1, arguments="}")],
    "one index": [piece(0, "a", "f", '{"x"'), piece(0, arguments=":1}"), piece(0, "b", "g", "{}")],
    "no index": [piece(None, "a", "f", '{"x":1}'), piece(None, "b", "g", "{}")],
    "no ids": [piece(0, None, "f", '{"x":1}'), piece(0, None, "g", "{}")],
    "one id": [piece(0, "a", "f", '{"x":1}'), piece(1, "a", "g", "{}")],
    "repeated id and name": [piece(0, "a", "f", '{"x"'), piece(0, "b", "g", "{}"),
                             piece(0, "a", "f", ":1}")],
    "arguments as objects": [piece(0, "a", "f", {"x": 1}), piece(1, "b", "g", {})],
}  # fmt: skip


@pytest.mark.parametrize("kind", STREAMS)
def test_parallel_calls_stay_apart_however_they_are_streamed(kind):
    made = assembled(STREAMS[kind])
    assert [(call.name, call.arguments) for call in made] == [("f", '{"x":1}'), ("g", "{}")]
    assert len({call.id for call in made} - {""}) == 2


def test_a_providers_own_fields_are_kept():
    assembly = ReplyAssembler()
    signed = piece(0, "a", "f", "{}") | {"extra_content": {"google": {"signature": "s"}}}
    for delta in ({"reasoning_content": "Hm"}, {"reasoning_content": "m", "tool_calls": [signed]}):
        assembly.add({"choices": [{"delta": delta}]})
    message = assembly.reply().to_message()
    assert message["reasoning_content"] == "Hmm"
    assert message["tool_calls"][0]["extra_content"] == signed["extra_content"]


def test_usage_is_summed_at_every_level():
    step = {"total_tokens": 3, "details": {"cached": 1, "audio": None}, "other": None}
    assert summed(summed({}, step), step) == {"total_tokens": 6, "details": {"cached": 2}}


def test_call_cut_off_before_its_arguments_is_not_a_call_without_any():
    assembly = ReplyAssembler()
    message = {"content": "Half \ud83d", "tool_calls": [piece(None, "a", "f", "")]}
    assembly.add({"choices": [{"message": message, "finish_reason": "length"}]})
    assert assembly.reply().calls[0].arguments == "{"
    assert assembly.reply().text == "Half \ufffd"


def test_half_a_surrogate_pair_is_replaced_in_every_field():
    half = "\ud800"
    message = {half: [{"text": half}], "tool_calls": [{"id": half, "signature": half}]}
    assembler = ReplyAssembler()
    assembler.add({"choices": [{"message": message, "finish_reason": half}], "usage": {half: 1}})
    reply = assembler.reply()
    assert dumps([reply.to_message(), reply.finish_reason, reply.usage]).count("\ufffd") == 6


def test_usage_that_changes_its_form_between_replies_is_summed():
    assert summed({"a": 1, "b": {"n": 1}}, {"a": {"n": 2}, "b": 3}) == {"a": {"n": 2}, "b": 3}
