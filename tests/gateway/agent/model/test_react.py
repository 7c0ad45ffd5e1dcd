import pytest

from skillway.gateway.agent.model.react import AnswerFilter, parsed
from skillway.gateway.agent.model.reply import Reply

CALLS = [
    'Thought: look it up\nAction: get_weather\nAction Input: {"city": "北京"}',
    '思考：查一下\n行动：get_weather\n行动输入：{"city": "北京"}',
    '**Action:** `get_weather`\r\n**Action Input**: {"city": "北京"}\r\n',
    '```\naction: get_weather\naction_input: {"city": "北京"}\n```',
    'Action: get_weather({"city": "北京"})',
    'Action: get_weather\nAction Input: {"city": "北京"}\nObservation: 30°\nFinal Answer: Hot.',
    '动作: get_weather\n动作输入: {"city": "北京"}\n观察：晴\n行动：mail_send',
]
ANSWERS = [
    "Thought: I know it\nFinal Answer: Sunny.\nAction: take a hat",
    "思考：知道了\n最终答案：Sunny.\nAction: take a hat",
    "Action: None\n**Final Answer:** Sunny.\nAction: take a hat",
    "Sunny.\nAction: take a hat",
    "Thought: I know it. Final Answer: Sunny.\nAction: take a hat",
]


@pytest.mark.parametrize("text", CALLS)
def test_call_is_read_and_what_the_model_made_up_after_it_is_dropped(text):
    reply = parsed(Reply(text))
    assert [(c.name, c.arguments) for c in reply.calls] == [("get_weather", '{"city": "北京"}')]
    assert reply.text == ""


@pytest.mark.parametrize("text", ANSWERS)
def test_answer_is_never_taken_for_a_call(text):
    assert parsed(Reply(text)) == Reply("Sunny.\nAction: take a hat")


def test_several_actions_are_several_calls():
    reply = parsed(Reply("Action: a\nAction Input: {}\nAction: b\nAction: c d\nAction Input: 1"))
    assert [(call.name, call.arguments) for call in reply.calls] == [
        ("a", "{}"),
        ("b", ""),
        ("c d", "1"),
    ]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
@pytest.mark.parametrize("text", [*CALLS, *ANSWERS[:2], "**最终答案：** 晴"])
def test_only_the_answer_streams_through_wherever_the_chunks_break(text, size):
    answer = AnswerFilter()
    passed = "".join(answer.add(text[at : at + size]) for at in range(0, len(text), size))
    assert passed == parsed(Reply(text)).text


def test_call_written_as_code_is_not_taken_for_the_answer():
    [call] = parsed(Reply('Action: get_weather(city="B")')).calls
    assert (call.name, call.arguments) == ("get_weather", 'city="B"')
