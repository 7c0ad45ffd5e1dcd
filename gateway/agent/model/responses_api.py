"""A chat request in the form of OpenAI's Responses API.

Nothing is stored at the provider, so every request holds the whole conversation. A model's
reasoning comes back encrypted, and is sent again in its old place until the user speaks next.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skillway.gateway.agent.model.reply import IMAGES, OUTPUT_ITEMS, Message, text_of

Item = dict[str, Any]

# The API refuses these, and many clients send them unasked.
_WITHOUT_EQUIVALENT = (
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs"),
    *("modalities", "n", "prediction", "seed", "stop", "stream_options"),
)
# Each would store something in the operator's account, or read what is stored there.
_STATEFUL = ("background", "conversation", "previous_response_id", "prompt")
_FEWEST_OUTPUT_TOKENS = 16


def request(body: Mapping[str, Any], streamed: bool) -> dict[str, Any]:
    sent = {k: v for k, v in body.items() if k not in (*_WITHOUT_EQUIVALENT, *_STATEFUL)}
    sent |= {"input": list(_items(sent.pop("messages"))), "store": False, "stream": streamed}
    for name in ("max_tokens", "max_completion_tokens"):
        if (most := sent.pop(name, None)) is not None:
            too_few = isinstance(most, int) and most < _FEWEST_OUTPUT_TOKENS
            sent["max_output_tokens"] = _FEWEST_OUTPUT_TOKENS if too_few else most
    _nest(sent, "reasoning", "effort", sent.pop("reasoning_effort", None))
    _nest(sent, "text", "verbosity", sent.pop("verbosity", None))
    _nest(sent, "text", "format", _flat(sent.pop("response_format", None)))
    if "tool_choice" in sent:
        sent["tool_choice"] = _tool_choice(sent["tool_choice"])
    if "tools" in sent:
        sent["tools"] = list(map(_tool, sent["tools"]))
    return sent


def _nest(sent: dict[str, Any], parent: str, name: str, value: Any) -> None:
    if value is not None:
        others = sent.get(parent)
        sent[parent] = (others if isinstance(others, dict) else {}) | {name: value}


def _flat(value: Any) -> Any:
    """Chat writes {"type": T, T: {...}} where this API writes {"type": T, ...}."""
    match value:
        case {"type": str(kind)} if isinstance(value.get(kind), dict):
            return {**value[kind], "type": kind}
    return value


def _tool_choice(choice: Any) -> Any:
    match flat := _flat(choice):
        case {"tools": list(allowed)}:
            return flat | {"tools": list(map(_flat, allowed))}
    return flat


def _tool(tool: Mapping[str, Any]) -> Item:
    # Strict is the default here, and would make the model fill in every optional argument.
    plain = {"parameters": {"type": "object", "properties": {}}, "strict": False}
    given = {name: value for name, value in tool["function"].items() if value is not None}
    return plain | given | {"type": "function"}


def _items(messages: Sequence[Message]) -> Iterator[Item]:
    asked = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=-1)
    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            yield from _said(message, message.get(OUTPUT_ITEMS, ()) if place > asked else ())
        elif message["role"] == "tool":
            yield _result(message)
        else:
            content = message.get("content") or ""
            parts = content if isinstance(content, str) else list(map(_part, content))
            yield {"role": message["role"], "content": parts}


def _said(message: Message, output: Sequence[Item]) -> Iterator[Item]:
    """An assistant's message as items, in the order of `output`, whose calls hold only ids."""
    calls = map(_call, message.get("tool_calls") or ())
    for item in output:
        yield item | next(calls) if item["type"] == "function_call" else item
    if not output and (text := text_of(message) or message.get("refusal")):
        yield {"role": "assistant", "content": text}
    yield from calls


def _call(call: Mapping[str, Any]) -> Item:
    name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    return {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}


def _result(message: Message) -> Item:
    text, images = text_of(message), list(map(_image, message.get(IMAGES, ())))
    output = [{"type": "input_text", "text": text}, *images] if images else text
    call_id = message.get("tool_call_id")
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _part(part: Item) -> Item:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return _image(url, image.get("detail"))
        case {"type": "image_url", "image_url": str(url)}:
            return _image(url)
        case {"type": "file", "file": dict(file)}:
            return file | {"type": "input_file"}
    return part


def _image(url: Any, detail: Any = None) -> Item:
    return {"type": "input_image", "image_url": url, "detail": detail or "auto"}
