"""An OpenAI-compatible server that gives the replies that a test lines up, streamed or whole."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_ids = count(1)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    usage: dict = field(default_factory=USAGE.copy)
    # Streams every call under index 0, as some providers do.
    one_index: bool = False
    # Ends a stream before its finish reason.
    breaks_off: bool = False


@dataclass
class Fail:
    status: int = 500
    message: str = "The model is down."


def call(name, arguments="", **extras):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    function = {"name": name, "arguments": text}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function, **extras}


def calls(*made, **options):
    return Say(calls=list(made), **options)


class ScriptedModel:
    """A step is a text, a `Say`, a `Fail`, or a function of the request that returns one."""

    def __init__(self):
        self.requests = []
        self.keys = []
        self._steps = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        """Forgets earlier requests. Once the steps are used up, the server fails."""
        self.requests.clear()
        self._steps = deque(steps)

    def offered(self, request=-1):
        return [tool["function"]["name"] for tool in self.requests[request].get("tools", [])]

    def results(self, request=-1):
        """What the model was told of its calls."""
        return [m["content"] for m in self.requests[request]["messages"] if m["role"] == "tool"]

    def next_step(self, request):
        self.requests.append(request)
        step = self._steps.popleft() if self._steps else Fail()
        step = step(request) if callable(step) else step
        return Say(step) if isinstance(step, str) else step


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.model.keys.append(self.headers["Authorization"])
        step = self.server.model.next_step(request)
        if problem := _unpaired(request["messages"]):
            step = Fail(400, problem)
        if isinstance(step, Fail):
            self._send(step.status, {"error": {"message": step.message}})
        elif request.get("stream"):
            self._begin(200, "text/event-stream")
            for chunk in _chunks(step):
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"" if step.breaks_off else b"data: [DONE]\n\n")
        else:
            message = {"role": "assistant", "content": step.text, "tool_calls": step.calls or None}
            choice = {"index": 0, "message": message, "finish_reason": _finish_reason(step)}
            self._send(200, {"choices": [choice], "usage": step.usage})

    def log_message(self, *_):
        pass

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("retry-after-ms", "1")
        self.end_headers()

    def _send(self, status, document):
        self._begin(status, "application/json")
        self.wfile.write(json.dumps(document).encode())


def _unpaired(messages):
    """Real providers refuse a call without its result, and a result without its call."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "A tool message answers no call."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [made["id"] for made in message.get("tool_calls") or ()]
    return "A tool call has no result." if waiting else None


def _finish_reason(step):
    return "tool_calls" if step.calls else "stop"


def _chunks(step):
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(step.text))]
    for position, made in enumerate(step.calls):
        index = 0 if step.one_index else position
        opening = made | {"index": index, "function": made["function"] | {"arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        for piece in _pieces(made["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    if not step.breaks_off:
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(step)}]}
        yield {"choices": [], "usage": step.usage}


def _pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]
