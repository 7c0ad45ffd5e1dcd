import pytest

from skillway.contracts.contract import Effect
from skillway.gateway.agent import wording
from skillway.gateway.agent.ledger import ToolCallRecord

ANSWERS = {
    True: ["yes", "Yes.", " YES! ", "y", "ok, go ahead", "yes please", '"yes"', "ｙｅｓ", "确认",
           "确认。", "好的，确认", "是的", "请执行吧", "確認"],
    False: ["no", "No, thanks", "cancel", "don’t", "取消", "不用了", "不行"],
    None: ["", "please", "yes?", "yes, but at 4", "not ok", "yesterday", "yes no", "no, go ahead",
           "don't cancel", "不确认", "不可以吗", "不要取消", "确认吗", "是不是",
           "行了行了", "好了", "对了", "是吧",
           "y" * 39 + "x", "好" * 39 + "吗"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("text", "expected"), [(text, meant) for meant, texts in ANSWERS.items() for text in texts]
)
def test_only_a_plain_yes_or_no_is_an_answer(text, expected):
    assert wording.verdict({"role": "user", "content": text}) is expected


def test_reference_in_the_arguments_is_not_taken_for_the_questions_own():
    deed = ToolCallRecord("pay", "", f'{{"memo":"(ref {"b" * 24})"}}', Effect.WRITE)
    assert wording.reference_in(wording.question([deed], ["a" * 24, "c" * 24], False)) == "a" * 24


@pytest.mark.parametrize(
    ("text", "chinese"),
    [
        ("给 li@example.com 发邮件说你好", True),
        ("What is the weather in 北京?", False),
        ("天気はどう", False),
    ],
)
def test_gateway_speaks_the_language_of_the_request_not_of_the_yes(text, chinese):
    messages = [{"role": "user", "content": said} for said in (text, "ok")]
    assert wording.is_chinese(messages) is chinese


def test_calls_that_look_alike_are_each_shown():
    deed = ToolCallRecord("pay", "", '{"pin":"***","to":"a\u200b"}', Effect.WRITE)
    question = wording.question([deed, deed], ["a" * 24, "c" * 24], False)
    assert question.count('"to":"a\\u200b"') == 2
