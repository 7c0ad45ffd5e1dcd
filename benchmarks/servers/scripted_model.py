"""An OpenAI-compatible model that calls `plus` once, and then repeats the result."""

import json
import sys
from typing import Any

import uvloop
from aiohttp import web

PORT, ARGUMENTS_JSON = sys.argv[1:]
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def answer(asked: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The message, and its finish reason."""
    last = asked["messages"][-1]
    if last["role"] == "tool":
        return {"content": f"The result is {last['content']}."}, "stop"
    if not any(tool["function"]["name"] == "plus" for tool in asked.get("tools", ())):
        return {"content": "I was not offered the tool."}, "stop"
    function = {"name": "plus", "arguments": ARGUMENTS_JSON}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}, "tool_calls"


async def complete(request: web.Request) -> web.Response:
    asked = await request.json()
    message, reason = answer(asked)
    message["role"] = "assistant"
    if not asked.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return web.json_response({"choices": [choice], "usage": USAGE})
    chunks = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        {"choices": [], "usage": USAGE},
    ]
    events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
    return web.Response(text=events, content_type="text/event-stream")


app = web.Application()
app.router.add_post("/v1/chat/completions", complete)
web.run_app(app, host="127.0.0.1", port=int(PORT), access_log=None, loop=uvloop.new_event_loop())
