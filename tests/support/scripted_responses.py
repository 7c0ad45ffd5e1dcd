"""OpenAI's Responses API for the scripted model: what it refuses, and how it answers."""

import secrets
from itertools import pairwise

from openai.types.responses import FunctionToolParam
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_PARTS = ("input_text", "input_image", "input_file")


def problem(request, reasoning):
    """Why OpenAI would refuse the request, or would store it or take its tools as strict."""
    if unknown := request.keys() - ResponseCreateParamsStreaming.__annotations__.keys():
        return f"Unknown parameter: {unknown}."
    if request.get("store") is not False:
        return "This would be stored."
    for tool in request.get("tools", ()):
        if tool.keys() - FunctionToolParam.__annotations__.keys() or "strict" not in tool:
            return f"Invalid tool: {tool}."
    items = request["input"]
    for before, item in pairwise([{}, *items, {}]):
        thought = before if before.get("type") == "reasoning" else None
        if thought != reasoning.get(item.get("id")):
            return "An item was provided without its reasoning, or the reverse."
        if thought and not thought.get("encrypted_content"):
            return "Item not found. Items are not persisted when `store` is set to false."
        parts = item.get("content") if item.get("role") == "user" else item.get("output")
        if isinstance(parts, list) and any(part["type"] not in _PARTS for part in parts):
            return f"Invalid content: {parts}."
    made, answered = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    return None if made == answered else "No tool output found for a function call."


def response(request, step, reasoning):
    output = []
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        phase = "commentary" if step.calls else "final_answer"
        output.append(_item("message", role="assistant", content=content, phase=phase))
    output += [_item("function_call", call_id=c["id"], **c["function"]) for c in step.calls]
    if thought := step.fields.get("reasoning"):
        item = _item("reasoning", summary=[])
        if "reasoning.encrypted_content" in request.get("include", ()):
            item["encrypted_content"] = thought
        reasoning[output[0]["id"]] = item
        output.insert(0, item)
    usage = {
        "input_tokens": step.usage.get("prompt_tokens"),
        "output_tokens": step.usage.get("completion_tokens"),
        "total_tokens": step.usage.get("total_tokens"),
    }
    return {"object": "response", "status": "completed", "output": output, "usage": usage}


def events(whole):
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    for item in whole["output"]:
        text = "".join(part["text"] for part in item.get("content", ()))
        for at in range(0, len(text), 5):
            piece = {"item_id": item["id"], "delta": text[at : at + 5]}
            yield {"type": "response.output_text.delta"} | piece
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": whole}


def _item(kind, **fields):
    return {"type": kind, "id": f"{kind}_{secrets.token_hex(8)}", **fields}
