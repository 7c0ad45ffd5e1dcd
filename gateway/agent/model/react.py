"""Tool calls as plain text (ReAct), for models that have no tool calls of their own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from skillway.contracts.json_text import dumps
from skillway.gateway.agent.model.reply import Message, Reply, ToolCall, new_call_id, text_of

STOP = ["\nObservation:", "\n观察："]

_MARKERS = {
    "input": "action[ _]input|(?:行动|动作|操作|工具)(?:输入|参数)",
    "action": "action|行动|动作",
    "thought": "thought|思考|想法",
    "observation": "observation|观察(?:结果)?",
    "answer": "final[ _]answer|最终(?:答案|回答|回复)",
}
_MARKER = re.compile(
    r"^[ \t#>]{0,8}(?P<bold>\*\*)?(?:"
    + "|".join(f"(?P<{kind}>{words})" for kind, words in _MARKERS.items())
    + r")(?: ?\d)?(?:\*\* ?[:：]| ?[:：](?(bold)\*\*))",
    re.IGNORECASE | re.MULTILINE,
)
_INLINE_ANSWER = re.compile(f"(?:{_MARKERS['answer']})[:：]", re.IGNORECASE)
_INLINE_CALL = re.compile(r"([\w.-]++)\s*+\(?\s*+(\{.*\})?\s*+\)?", re.DOTALL)
# A call written as `name(a=1)`. It is recognised so that the model can be told to use JSON.
_CALL_AS_CODE = re.compile(r"([\w.-]++)\((.*)\)", re.DOTALL)
_INSTRUCTIONS = """\
Tools, with the JSON Schema of their input:
{tools}

To use a tool, reply in this form and stop. Its result comes back as an Observation.
Thought: what you need
Action: the tool's name
Action Input: one JSON object

To answer the user, or to ask them something, reply:
Final Answer: your message"""


def as_text(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]]) -> list[Message]:
    """The conversation with its tools, calls and results written into the text."""
    written: list[Message] = []
    for message in messages:
        if message["role"] == "tool":
            observation = f"Observation: {text_of(message)}"
            if written and written[-1]["role"] == "user":
                observation = f"{text_of(written.pop())}\n{observation}"
            written.append({"role": "user", "content": observation})
        elif message["role"] == "assistant":
            written.append({"role": "assistant", "content": _own_words(message)})
        else:
            written.append(message)
    if not tools:
        return written
    listed = "\n".join(dumps(tool.get("function", tool)) for tool in tools)
    system = f"{text_of(written[0])}\n\n{_INSTRUCTIONS.format(tools=listed)}"
    return [{"role": "system", "content": system}, *written[1:]]


def parsed(reply: Reply) -> Reply:
    """Reads the calls or the answer from the text. An answer after a call is invented, and cut."""
    text = reply.text
    markers = list(_MARKER.finditer(text))
    calls: list[ToolCall] = []
    for marker, following in pairwise([*markers, None]):
        assert marker
        body = text[marker.end() : following.start() if following else None].strip()
        if calls and (marker["observation"] or marker["answer"]):
            break
        if marker["answer"]:
            return replace(reply, text=text[marker.end() :].strip())
        if marker["input"] and calls:
            calls[-1] = replace(calls[-1], arguments=_without_outer_fence(body, text))
        elif marker["action"] and (call := _call(body)):
            calls.append(call)
        elif marker["action"] and following and following["input"] and not _is_nothing(body):
            # An input follows, so this is a call with a bad name. The model will be told so.
            calls.append(ToolCall(new_call_id(), body[:80], ""))
    if calls:
        return replace(reply, text="", calls=tuple(calls))
    if markers and markers[0]["thought"]:
        text = _INLINE_ANSWER.split(text[markers[0].end() :], maxsplit=1)[-1]
    return replace(reply, text=text.strip())


class AnswerFilter:
    """Lets the final answer stream through, and holds back the thoughts and calls before it."""

    def __init__(self) -> None:
        self._line = ""
        self._calling = False
        self._answering = False
        self.passed = False

    def add(self, piece: str) -> str:
        if not self._answering:
            piece = self._after_marker(self._line + piece)
        if not self.passed:
            piece = piece.lstrip()
        self.passed |= bool(piece)
        return piece

    def _after_marker(self, text: str) -> str:
        for marker in _MARKER.finditer(text):
            self._calling |= bool(marker["action"])
            if marker["answer"] and not self._calling:
                self._answering = True
                return text[marker.end() :]
        # A marker starts its line, so the rest of a long line does not matter.
        self._line = text.rpartition("\n")[2][:64]
        return ""


def _call(body: str) -> ToolCall | None:
    text = body.strip("`*\"'[] \n")
    match = _INLINE_CALL.fullmatch(text) or _CALL_AS_CODE.fullmatch(text)
    if not match or _is_nothing(match[1]):
        return None
    return ToolCall(new_call_id(), match[1], match[2] or "")


def _is_nothing(action: str) -> bool:
    return action.lower() in ("none", "n/a", "无")


def _without_outer_fence(body: str, text: str) -> str:
    fenced_whole = text.lstrip().startswith("```") and not body.startswith("```")
    return body.removesuffix("```").strip() if fenced_whole else body


def _own_words(message: Message) -> str:
    functions = [call.get("function", {}) for call in message.get("tool_calls") or ()]
    actions = [f"Action: {f.get('name')}\nAction Input: {f.get('arguments')}" for f in functions]
    return "\n".join(actions) or f"Final Answer: {text_of(message)}"
