"""The outlines of OpenAI's and JSON-RPC's messages. Their own specifications have the details."""

from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

from msgspec import Meta


class Function(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]


class Tool(TypedDict):
    type: Literal["function"]
    function: Function


class FunctionCall(TypedDict):
    name: str
    arguments: Annotated[str, Meta(description="JSON text.")]


class ToolCall(TypedDict):
    id: str
    type: NotRequired[Literal["function"]]
    function: FunctionCall


class ToolMessage(TypedDict):
    role: Literal["tool"]
    tool_call_id: str
    content: str


class ChatMessage(TypedDict, total=False):
    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: str | list[dict[str, Any]] | None
    tool_calls: list[ToolCall]
    tool_call_id: str


class ChatRequest(TypedDict, total=False):
    """Other fields go to the model as they are."""

    messages: Required[Annotated[list[ChatMessage], Meta(min_length=1)]]
    model: str | None
    tools: Annotated[
        list[dict[str, Any]], Meta(description="The client's own, whose calls it gets back.")
    ]
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any]
    stream: bool
    stream_options: dict[Literal["include_usage"], bool]
    session: str | None


class ChatChoice(TypedDict):
    index: int
    message: ChatMessage
    finish_reason: str | None


class ChatUsage(TypedDict, total=False):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(TypedDict):
    id: Annotated[str, Meta(description="`chatcmpl-` and the trace id.")]
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[ChatChoice]
    usage: ChatUsage


class ChatFailure(TypedDict):
    message: str
    type: str
    code: str
    param: str | None
    trace_id: NotRequired[str]


class ChatError(TypedDict):
    error: ChatFailure


class Model(TypedDict):
    id: str


class Models(TypedDict):
    object: Literal["list"]
    data: list[Model]


class JsonRpcError(TypedDict):
    code: int
    message: str
    data: NotRequired[Any]


class JsonRpc(TypedDict, total=False):
    jsonrpc: Required[Literal["2.0"]]
    id: str | int | None
    method: str
    params: dict[str, Any]
    result: dict[str, Any]
    error: JsonRpcError
