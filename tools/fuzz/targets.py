"""What must hold for any text that a parser is given. A target raises if it does not."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Refusal
from skillway.contracts.limits import Limits
from skillway.gateway.agent.model.react import AnswerFilter, parsed
from skillway.gateway.agent.model.reply import Reply, ReplyAssembler, summed
from skillway.gateway.arguments import clean_arguments
from skillway.gateway.arguments.dates import UnclearDate, read_date, read_date_time

_NOW = datetime(2026, 3, 7, 23, 30, tzinfo=ZoneInfo("America/New_York"))
_FIELDS = {
    "n": {"type": "integer"},
    "f": {"type": ["number", "boolean"]},
    "e": {"enum": ["on", "off", 1]},
    "d": {"anyOf": [{"type": "string", "format": form} for form in ("date", "date-time")]},
    "l": {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True},
    "m": {"additionalProperties": {"type": "integer"}},
    "o": {"oneOf": [{"$ref": "#"}, {"type": "array", "items": {"type": "integer"}}]},
    "p": {"pattern": "^((?!-)[a-z-]{1,9})+$"},
}
_CONTRACT = Contract("probe", "1.0.0", "A probe.", {"type": "object", "properties": _FIELDS})


@dataclass(frozen=True, slots=True)
class Target:
    check: Callable[[str], None]
    seeds: list[str]
    # Pieces of the grammar, which the fuzzer cannot see inside a regular expression.
    words: list[str]


def check_arguments(text: str) -> None:
    try:
        arguments, cleaned = clean_arguments(text, _CONTRACT, Limits(), _NOW)
    except Refusal as refusal:
        json_text.dumps(refusal.failure.to_dict())
        return
    assert json_text.loads(cleaned) == arguments
    json_text.dumps(list(map(str, _CONTRACT.input_problems(arguments))))
    with contextlib.suppress(Refusal):
        if not _CONTRACT.input_problems(json_text.parse_arguments(text, Limits())):
            assert cleaned == text


def check_dates(text: str) -> None:
    with contextlib.suppress(UnclearDate):
        if day := read_date(text, _NOW):
            assert date.fromisoformat(day).isoformat() == day
    with contextlib.suppress(UnclearDate):
        if moment := read_date_time(text, _NOW):
            assert not _CONTRACT.input_problems({"d": moment})


def check_react(text: str) -> None:
    reply = parsed(Reply(text))
    json_text.dumps(reply.to_message())
    whole = AnswerFilter().add(text)
    for size in (1, 7):
        answer = AnswerFilter()
        pieces = [answer.add(text[start : start + size]) for start in range(0, len(text), size)]
        assert "".join(pieces) == whole


def check_stream(text: str) -> None:
    """Each line is a chunk. One that is not in OpenAI's form must fail while it is read."""
    assembler = ReplyAssembler()
    try:
        for line in text.splitlines():
            assembler.add(json.loads(line))
        reply = assembler.reply()
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        return
    json_text.dumps([reply.to_message(), reply.finish_reason])
    json_text.dumps(summed(summed({"total_tokens": 1, "details": {"n": 1}}, reply.usage), {}))
    assert len({call.id for call in reply.calls}) == len(reply.calls)


_JSON_WORDS = ["null", "true", "[]", "{}", '""', "1e999", "-0.0", "\\ud800", "\\u0000", "NaN"]
_DATE_WORDS = """
    next last this week friday feb tonight noon pm utc o'clock ago in hours at
    0001 9999 0000 12-31 01-02 +14:00 -2359 : / 年 月 日 点 分 半 刻 周 后 前 十 两 ½ ٣
"""
TARGETS = {
    "arguments": Target(
        check_arguments,
        [
            '{"n": "3", "f": "True", "e": "ON", "d": "tomorrow 3pm", "m": {"7": "1"}, "p": "a-"}',
            "```json\n{'l': [{'n': None}, {'o': '[\"1\"]'},], 'o': {'l': '[{}]'}}\n```",
            '"{\\"l\\": [{\\"f\\": 1.0}, {\\"f\\": 1}]}"',
        ],
        [*_JSON_WORDS, "None", "```", "\\'", "\ufeff", *(f'"{name}":' for name in _FIELDS)],
    ),
    "dates": Target(
        check_dates,
        ["tomorrow 2:30am", "下周五晚上十点半", "9999-12-31T23:59:59.5-23:59", "1st of Jan 0001"],
        _DATE_WORDS.split(),
    ),
    "react": Target(
        check_react,
        [
            'Thought: hm\nAction: look\nAction Input: {"a": 1}\nObservation: x\nFinal Answer: y',
            "**Thought:** so\n**Final Answer:** yes",
            "思考：好\n行动：look({})\n最终答案：是",
        ],
        [
            "\nAction:",
            "\nAction Input:",
            "\nFinal Answer:",
            "Thought 1:",
            "**",
            "```",
            "None",
            "：",
        ],
    ),
    "stream": Target(
        check_stream,
        [
            '{"choices":[{"delta":{"role":"assistant","content":"a","extra":["b"]}}]}\n'
            '{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","x":"y",'
            '"function":{"name":"f","arguments":"{"}}]},"finish_reason":"length"}]}\n'
            '{"usage":{"total_tokens":1,"details":{"n":2}}}',
            '{"choices":[{"message":{"content":[{"text":"a"}],"tool_calls":[{"id":"c"}]}}]}',
        ],
        [*_JSON_WORDS, '"usage":', '"details":', '"total_tokens":', '"extra":', '"id":'],
    ),
}
