"""An OpenAI-compatible server that gives the replies that a test lines up, streamed or whole."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

from tests.support import scripted_responses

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
    # Further text fields of the message. The Responses API gives `reasoning` in encrypted form.
    fields: dict = field(default_factory=dict)
    # Fields that every chunk of a stream repeats.
    labels: dict = field(default_factory=dict)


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
    """A step is a text, a `Say`, a `Fail`, or a function of the request that returns one.

    `rule` is a provider's own: given a request, it returns why that is refused, or None. A refused
    request goes to `refused`, and uses up no step.
    """

    def __init__(self, rule=None):
        self.rule = rule
        self.requests = []
        self.refused = []
        # The path and the headers of the last request.
        self.target = None
        self.headers = None
        # Set, the server is an Ollama whose model has a context of this size.
        self.ollama_context = None
        self.loaded = []
        # The reasoning that the Responses API gave out, by the id of the item after it.
        self.reasoning = {}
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
        self.refused.clear()
        self._steps = deque(steps)

    def offered(self, request=-1):
        tools = self.requests[request].get("tools", [])
        return [tool.get("function", tool)["name"] for tool in tools]

    def results(self, request=-1):
        """What the model was told of its calls."""
        asked = self.requests[request]
        if "input" in asked:
            return [i["output"] for i in asked["input"] if i.get("type") == "function_call_output"]
        return [message["content"] for message in asked["messages"] if message["role"] == "tool"]

    def next_step(self, request):
        self.requests.append(request)
        step = self._steps.popleft() if self._steps else Fail()
        step = step(request) if callable(step) else step
        return Say(step) if isinstance(step, str) else step


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        model = self.server.model
        if self.path != "/api/ps":
            self._send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
        elif model.ollama_context:
            size = {"context_length": model.ollama_context}
            self._send(200, {"models": [{"name": f"{n}:latest"} | size for n in model.loaded]})
        else:
            self._send(404, {"error": {"message": "Not found."}})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, path = self.server.model, urlsplit(self.path).path
        if path == "/api/generate":
            model.loaded.append(request["model"])
            self._send(200, {"done_reason": "load"})
            return
        model.keys.append(self.headers["Authorization"])
        model.target, model.headers = self.path, self.headers
        responses = path.endswith("/responses")
        problem = scripted_responses.problem(request, model.reasoning) if responses else None
        if problem := problem or (model.rule and model.rule(request)):
            model.refused.append(request)
            self._send(400, {"error": {"message": problem}})
        elif responses:
            self._respond(request, model.next_step(request))
        else:
            self._complete(request, model.next_step(request))

    def _respond(self, request, step):
        if isinstance(step, Fail):
            self._send(step.status, {"error": {"message": step.message}})
            return
        response = scripted_responses.response(request, step, self.server.model.reasoning)
        if not request.get("stream"):
            self._send(200, response)
            return
        self._begin(200, "text/event-stream")
        for event in list(scripted_responses.events(response))[: -1 if step.breaks_off else None]:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _complete(self, request, step):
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
            choice = {
                "index": 0,
                "message": message | step.fields,
                "finish_reason": _finish_reason(step),
            }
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
    deltas = [{"role": "assistant"}]
    for name, text in (step.fields | {"content": step.text}).items():
        deltas += [{name: piece} | step.labels for piece in _pieces(text)]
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
