"""A request in OpenAI's form, checked as far as the gateway reads it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import msgspec

from skillway.contracts import json_text
from skillway.gateway.agent.errors import bad_request
from skillway.gateway.agent.model.reply import Message, without_own_fields

MOST_MESSAGES = 10_000
# OpenAI, Azure and Groq refuse a request with more.
MOST_TOOLS = 128
_OURS = ("messages", "model", "tools", "stream", "stream_options", "session")


class _Function(msgspec.Struct):
    name: str


class _Tool(msgspec.Struct):
    function: _Function


class _ToolCall(_Tool):
    id: str


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCall] | None = None


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Shape(msgspec.Struct):
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1, max_length=MOST_MESSAGES)]
    model: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    session: str | None = None
    n: int | None = None


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A client's request, the same for HTTP and gRPC."""

    # `instructions` are the client's system messages, and `messages` all the others.
    instructions: Sequence[Message]
    messages: Sequence[Message]
    model: str
    # The client's own tools, by name. A call to one is returned to the client, not run.
    tools: Mapping[str, dict[str, Any]]
    # These go to the model as they are.
    parameters: Mapping[str, Any]
    session: str | None
    stream: bool
    include_usage: bool

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        try:
            shape = msgspec.convert(document, _Shape)
        except msgspec.ValidationError as error:
            raise bad_request(f"The request is wrong: {str(error)[:300]}.") from None
        if shape.n not in (None, 1):
            raise bad_request("`n` must be 1, since each answer would run skills of its own.")
        if document.get("functions"):
            raise bad_request("`functions` is not supported. Send them as `tools`.")
        if (tools := len(shape.tools or ())) > MOST_TOOLS:
            raise bad_request(f"`tools` has {tools} tools, and a model takes {MOST_TOOLS} at most.")
        system = ("system", "developer")
        messages = [without_own_fields(m) for m in document["messages"] if m["role"] not in system]
        if not messages:
            raise bad_request("`messages` holds only system messages. Add one from the user.")
        return cls(
            [message for message in document["messages"] if message["role"] in system],
            messages,
            shape.model or "",
            {tool["function"]["name"]: tool for tool in document.get("tools") or ()},
            {name: value for name, value in document.items() if name not in _OURS},
            shape.session,
            bool(shape.stream),
            bool(shape.stream_options and shape.stream_options.include_usage),
        )

    @property
    def fingerprint(self) -> str:
        """A hash by which a repeat is recognised, whether or not it is streamed."""
        asked = self.instructions, self.messages, self.model, self.tools, self.parameters
        return hashlib.sha256(json_text.canonical(asked)).hexdigest()

    @property
    def chosen_tool(self) -> str | None:
        """The tool that `tool_choice` names, if any."""
        match self.parameters.get("tool_choice"):
            case {"function": {"name": str(name)}}:
                return name
        return None
