from hypothesis import given, settings
from hypothesis import strategies as st

from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.window import message_tokens, windowed

SMALL = ChatSettings(context_tokens=1000, result_tokens=300)


def turn(number, result_sizes):
    ids = [f"{number}-{at}" for at in range(len(result_sizes))]
    made = [{"id": call_id, "function": {"name": "f", "arguments": "{}"}} for call_id in ids]
    return [
        {"role": "user", "content": f"question {number}"},
        {"role": "assistant", "content": None, "tool_calls": made},
        *(
            {"role": "tool", "tool_call_id": call_id, "content": "晴" * size}
            for call_id, size in zip(ids, result_sizes, strict=True)
        ),
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3000), max_size=4), min_size=1, max_size=30))
def test_window_fits_keeps_the_last_question_and_never_parts_a_call_from_its_result(turns):
    kept = windowed([m for at, sizes in enumerate(turns) for m in turn(at, sizes)], SMALL)
    assert message_tokens(kept) <= SMALL.context_tokens
    assert {"role": "user", "content": f"question {len(turns) - 1}"} in kept
    asked = [call["id"] for message in kept for call in message.get("tool_calls", ())]
    assert asked == [message["tool_call_id"] for message in kept if message["role"] == "tool"]


def test_conversation_that_fits_is_untouched():
    messages = turn(0, [5]) + turn(1, [5, 5])
    assert windowed(messages, SMALL) == messages


def test_turns_that_do_not_fit_are_summarised():
    old = [{"role": "user", "content": "I am Li. " * 900}, {"role": "assistant", "content": "Hi"}]
    summary = windowed(old + turn(1, [5]), ChatSettings(context_tokens=2000))[0]
    assert summary["role"] == "user"
    assert "I am Li." in summary["content"]
