"""One reply of the Responses API, put together from a stream's events or read whole."""

from collections.abc import Mapping, Sequence
from typing import Any

from skillway.gateway.agent.model.reply import (
    OUTPUT_ITEMS,
    Reply,
    ReplyAssembler,
    ReportedError,
    Usage,
)

Item = Mapping[str, Any]

_FIELD_OF_EVENT = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning_content",
    "response.reasoning_summary_text.delta": "reasoning_content",
}
_USAGE_NAMES = {
    "input_tokens": "prompt_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens": "completion_tokens",
    "output_tokens_details": "completion_tokens_details",
    "total_tokens": "total_tokens",
}
_GAP = "\n\n"


class ResponseAssembler:
    """Turns each event into a chat chunk, so that the rest of the gateway knows one form."""

    def __init__(self) -> None:
        self._chunks = ReplyAssembler()
        self._finished: list[Item] = []
        # The item that each field's text last came from.
        self._source: dict[str, Any] = {}

    def add(self, event: Mapping[str, Any]) -> dict[str, str]:
        """Takes an event or a whole response, and returns its new text by field."""
        match event.get("type"):
            case None:
                return self._end(event)
            case "response.completed" | "response.incomplete" | "response.failed":
                return self._end(event["response"])
            case "error":
                raise ReportedError(event.get("error") or event)
            case "response.output_item.done":
                self._finished.append(event["item"])
            case kind if field := _FIELD_OF_EVENT.get(kind):
                source = event.get("item_id"), event.get("summary_index")
                gap = _GAP if self._source.get(field, source) != source else ""
                self._source[field] = source
                return self._chunks.add({"choices": [{"delta": {field: gap + event["delta"]}}]})
        return {}

    def cut_off(self) -> None:
        self._chunks.cut_off()

    def reply(self) -> Reply:
        return self._chunks.reply()

    def _end(self, response: Mapping[str, Any]) -> dict[str, str]:
        if response.get("error") or response.get("status") == "failed":
            raise ReportedError(response.get("error") or "It gave no reason.")
        # Some servers leave the items out of a stream's last event.
        output = response["output"] or self._finished
        calls = [
            {"index": index, "id": item.get("call_id"), "function": item}
            for index, item in enumerate(_of_type(output, "function_call"))
        ]
        unsent = {k: text for k, text in _texts(output).items() if k not in self._source}
        delta = unsent | {"tool_calls": calls, OUTPUT_ITEMS: _to_send_back(output)}
        choice = {"delta": delta, "finish_reason": _finish_reason(response, bool(calls))}
        return self._chunks.add({"choices": [choice], "usage": _usage(response.get("usage") or {})})


def _of_type(items: Sequence[Item], kind: str) -> list[Item]:
    return [item for item in items if item.get("type") == kind]


def _texts(output: Sequence[Item]) -> dict[str, str]:
    said = [item.get("content") or () for item in _of_type(output, "message")]
    thoughts = [
        part["text"]
        for item in _of_type(output, "reasoning")
        for part in item.get("content") or item.get("summary") or ()
    ]
    texts = ("".join(part["text"] for part in _of_type(parts, "output_text")) for parts in said)
    return {
        "reasoning_content": _GAP.join(thoughts),
        "content": _GAP.join(filter(None, texts)),
        "refusal": "".join(p["refusal"] for parts in said for p in _of_type(parts, "refusal")),
    }


def _to_send_back(output: Sequence[Item]) -> list[Item]:
    """The items to repeat in the next request.

    OpenAI accepts a reasoning item and the item after it only together.
    """
    items: list[Item] = []
    for item in output:
        kept = {name: value for name, value in item.items() if value is not None}
        match item.get("type"):
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                items.append({"summary": []} | kept)
            case "reasoning":
                # This item has only an id, which is useless since the provider stores nothing.
                return []
            case "message":
                items.append(kept)
            case "function_call":
                items.append({name: kept[name] for name in ("type", "id") if name in kept})
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


def _finish_reason(response: Mapping[str, Any], has_calls: bool) -> str:
    if response.get("status") == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return "content_filter" if reason == "content_filter" else "length"
    return "tool_calls" if has_calls else "stop"


def _usage(usage: Mapping[str, Any]) -> Usage:
    return {ours: usage[theirs] for theirs, ours in _USAGE_NAMES.items() if usage.get(theirs)}
