"""Changes to a request that a provider has refused, so that it accepts the next. No I/O.

Providers disagree: DeepSeek wants `reasoning_content` on every reply, and Groq refuses that field.
A proxy hides which one is behind it, and neither gives a code. So the words of a refusal choose an
adjustment, and the request is sent again. A wrong guess costs one more refusal.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model.options import ModelApi
from skillway.gateway.agent.model.reply import IMAGES, OUTPUT_ITEMS, Message

_THOUGHTS = "reasoning_content"
# DeepSeek refuses an empty `reasoning_content`, but accepts a space.
_NO_THOUGHTS = " "
_ESSENTIAL = {"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"}
_WANTED = re.compile(r"passed back|missing", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Adjustments:
    """The changes that are applied to each request before it is sent."""

    # Whether every reply gets `reasoning_content`, which most clients do not keep.
    fill_thoughts: bool = False
    # Whether to ask the Responses API for encrypted reasoning, which some models refuse.
    ask_for_reasoning: bool = True
    # The fields to remove from messages and from their tool calls.
    left_out: frozenset[str] = frozenset()

    @property
    def lasting(self) -> Self:
        """The part to remember for the model. A removed field may be one caller's mistake."""
        return replace(self, left_out=frozenset())

    def applied(self, body: Mapping[str, Any], api: ModelApi) -> dict[str, Any]:
        messages = body["messages"]
        if self.fill_thoughts or any(message.get(_THOUGHTS) for message in messages):
            messages = list(map(_with_thoughts, messages))
        if self.left_out:
            messages = [_without(message, self.left_out) for message in messages]
        adjusted = {**body, "messages": messages}
        if api is ModelApi.RESPONSES:
            adjusted.pop("include", None)
            if self.ask_for_reasoning:
                adjusted["include"] = ["reasoning.encrypted_content"]
        return adjusted

    def after(self, error: ChatError, sent: Mapping[str, Any], api: ModelApi) -> Self | None:
        """What to try next, if anything, now that the server has refused `sent`."""
        said, refused = str(error).lower(), error.status in (400, 404, 413, 422)
        present = _optional_fields(sent["messages"])
        if refused and api is ModelApi.RESPONSES and "encrypted" in said:
            if OUTPUT_ITEMS in present:
                return self._leaving_out({OUTPUT_ITEMS})
            if self.ask_for_reasoning and "not supported" in said:
                return replace(self, ask_for_reasoning=False)
        if refused and api is ModelApi.CHAT:
            words = set(re.findall(r"\w+", said))
            if _THOUGHTS in words and _WANTED.search(said):
                return None if self.fill_thoughts else replace(self, fill_thoughts=True)
            if named := present & words:
                return self._leaving_out(named)
        # Servers refuse images for a text-only model in many ways. Ollama answers 500.
        if IMAGES in present and (refused or "image" in said):
            return self._leaving_out({IMAGES})
        return None

    def _leaving_out(self, fields: Collection[str]) -> Self:
        return replace(self, left_out=self.left_out.union(fields))


def _with_thoughts(message: Message) -> Message:
    lacking = message["role"] == "assistant" and not message.get(_THOUGHTS)
    return message | {_THOUGHTS: _NO_THOUGHTS} if lacking else message


def _optional_fields(messages: list[Message]) -> set[str]:
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    return {name for part in (*messages, *calls) for name in part} - _ESSENTIAL


def _without(part: Message, fields: Collection[str]) -> Message:
    kept = {name: value for name, value in part.items() if name not in fields}
    if "role" in part and part.get("tool_calls"):
        kept["tool_calls"] = [_without(call, fields) for call in part["tool_calls"]]
    return kept
