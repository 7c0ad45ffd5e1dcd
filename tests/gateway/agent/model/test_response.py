import pytest

from skillway.gateway.agent.model.reply import OUTPUT_ITEMS, ReportedError
from skillway.gateway.agent.model.response import ResponseAssembler

CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": ""}


def assembled(*events):
    assembly = ResponseAssembler()
    for event in events:
        assembly.add(event)
    return assembly.reply()


def test_call_cut_off_by_the_output_limit_is_not_a_call_without_arguments():
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    reply = assembled(cut | {"output": [CALL]})
    assert (reply.finish_reason, reply.calls[0].arguments) == ("length", "{")


def test_refusal_and_summary_get_their_chat_names():
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    message = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    reply = assembled({"output": [thought, message]})
    assert reply.extras == {"reasoning_content": "Hm.", "refusal": "No."}


def test_reasoning_that_nothing_followed_is_not_sent_back():
    thought = {"type": "reasoning", "id": "rs_1", "encrypted_content": "x"}
    items = assembled({"output": [CALL, thought]}).extras[OUTPUT_ITEMS]
    assert items == [{"type": "function_call", "id": "fc_1"}]


def test_stream_whose_last_event_has_no_items_keeps_its_calls_and_parts_its_messages():
    reply = assembled(
        *({"type": "response.output_text.delta", "item_id": i, "delta": i} for i in "aab"),
        {"type": "response.output_item.done", "item": CALL},
        {"type": "response.completed", "response": {"output": []}},
    )
    assert (reply.text, reply.calls[0].id, reply.finish_reason) == ("aa\n\nb", "c", "tool_calls")


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "message": "Too long."},
        {"type": "response.failed", "response": {"error": {"message": "Too long."}}},
    ],
)
def test_failure_in_a_stream_keeps_its_reason(event):
    with pytest.raises(ReportedError, match="Too long"):
        assembled(event)
