"""One reply of a model, put together from a stream's chunks or read whole."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from skillway.contracts.json_text import dumps

# In OpenAI's form. Messages stay dicts, so that fields we do not know pass through.
Message = dict[str, Any]
Usage = dict[str, Any]

# The gateway adds two fields to messages. A client can neither set nor see them.
# A result's images, as data: URLs.
IMAGES = "skillway_images"
# A reply as the Responses API gave it, with its encrypted reasoning.
OUTPUT_ITEMS = "skillway_output"
OWN_FIELDS = (IMAGES, OUTPUT_ITEMS)

_MOST_TOKENS = 1_000_000_000


class ReportedError(Exception):
    """An error inside a reply whose status is 200. `args[0]` is the server's error object."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call as the model wrote it. Its arguments may not be valid JSON."""

    id: str
    name: str
    arguments: str
    # A provider's own fields, which it expects back.
    extras: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {**self.extras, "id": self.id, "type": "function", "function": function}


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply of the model, or the gateway's final reply to the client."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = "stop"
    usage: Usage = field(default_factory=dict)
    # Further fields of the message, such as `refusal` and `reasoning_content`.
    extras: Mapping[str, Any] = field(default_factory=dict)

    def tokens(self, kind: Literal["prompt", "completion", "total"]) -> int:
        """The server's count, or 0 if it gave none that makes sense."""
        count: Any = self.usage.get(f"{kind}_tokens")
        return int(count) if type(count) in (int, float) and 0 < count < _MOST_TOKENS else 0

    def to_message(self) -> Message:
        message = {**self.extras, "role": "assistant", "content": self.text or None}
        if self.calls:
            message["tool_calls"] = [call.to_dict() for call in self.calls]
        return message


@dataclass(slots=True)
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class ReplyAssembler:
    """Builds a `Reply` from the chunks of the Chat Completions API."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self._extras: dict[str, Any] = {}
        self._calls: list[_PartialCall] = []
        self._open: dict[Any, _PartialCall] = {}
        self._finish_reason: str | None = None
        self._usage: Usage = {}

    def add(self, chunk: Mapping[str, Any]) -> dict[str, str]:
        """Takes a chunk or a whole completion, and returns its new text by field."""
        if chunk.get("error"):
            raise ReportedError(chunk["error"])
        self._usage = dict(chunk.get("usage") or self._usage)
        if not chunk.get("choices"):
            return {}
        choice = chunk["choices"][0]
        whole = "delta" not in choice and "message" in choice
        self._finish_reason = choice.get("finish_reason") or (
            "stop" if whole else self._finish_reason
        )
        delta = dict(choice.get("delta") or choice.get("message") or {})
        # Every chunk may repeat these labels, so they are not pieces of a text.
        for label in ("role", "channel"):
            delta.pop(label, None)
        for piece in delta.pop("tool_calls", None) or ():
            self._add_call(piece, whole)
        delta = _all_valid(delta | {"content": text_of(delta)})
        texts = {name: value for name, value in delta.items() if value and isinstance(value, str)}
        for name, value in delta.items():
            if name in texts:
                self._texts.setdefault(name, []).append(texts[name])
            elif value and isinstance(value, list):
                self._extras.setdefault(name, []).extend(value)
            elif value:
                self._extras[name] = value
        return texts

    def cut_off(self) -> None:
        """Marks the reply as ended by a token limit."""
        self._finish_reason = "length"

    def reply(self) -> Reply:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items()}
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            given = _valid(call.id)
            unique = given if given and given not in calls else new_call_id()
            calls[unique] = ToolCall(
                unique, _valid(call.name), _valid("".join(call.arguments)), _all_valid(call.extras)
            )
        if calls and self._finish_reason == "length" and not calls[unique].arguments.strip():
            # The call was cut off before its arguments. Make them invalid, so that it does not run.
            calls[unique] = replace(calls[unique], arguments="{")
        text = texts.pop("content", "")
        finish_reason, usage = _all_valid([self._finish_reason, self._usage])
        return Reply(text, (*calls.values(),), finish_reason, usage, self._extras | texts)

    def _add_call(self, piece: Mapping[str, Any], whole: bool) -> None:
        function = piece.get("function") or {}
        call_id, name = str(piece.get("id") or ""), str(function.get("name") or "")
        call = None if whole else self._continued(piece.get("index"), call_id, name)
        if call is None:
            call = _PartialCall(call_id)
            self._calls.append(call)
        self._open[piece.get("index")] = call
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if (arguments := function.get("arguments")) not in (None, ""):
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments))
        known = ("id", "index", "type", "function")
        call.extras |= {k: v for k, v in piece.items() if k not in known and v is not None}

    def _continued(self, index: Any, call_id: str, name: str) -> _PartialCall | None:
        """The call that a streamed piece belongs to, or None if it starts a new one.

        Some servers give every call the index 0, some leave out the index, and some the id.
        """
        call = self._open.get(index)
        if call is None:
            return None
        if call_id and call.id and call_id != call.id:
            return next((earlier for earlier in self._calls if earlier.id == call_id), None)
        return None if name and not call_id and call.name and call.arguments else call


def _valid(text: str) -> str:
    """Replaces lone surrogates, which JSON allows but UTF-8 cannot encode."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _all_valid(value: Any) -> Any:
    if isinstance(value, dict):
        return {_valid(str(name)): _all_valid(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(_all_valid, value))
    return _valid(value) if isinstance(value, str) else value


def new_call_id() -> str:
    return f"call_{secrets.token_hex(12)}"


def without_own_fields(message: Mapping[str, Any]) -> Message:
    return {name: value for name, value in message.items() if name not in OWN_FIELDS}


def text_of(message: Mapping[str, Any]) -> str:
    """A message's text, whether its content is a string or a list of parts."""
    content = message.get("content")
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""


def summed(total: Usage, more: Usage) -> Usage:
    """Adds every count, nested ones such as cached tokens too."""
    result = dict(total)
    for name, value in more.items():
        # The same name may hold a number in one reply and an object in the next.
        before = result.get(name)
        if isinstance(value, dict):
            result[name] = summed(before if isinstance(before, dict) else {}, value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            result[name] = (before if isinstance(before, int | float) else 0) + value
    return result
