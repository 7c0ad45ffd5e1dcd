"""A real webhook on a free loopback port, which answers as a test tells it to."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tools.harness.processes import eventually

SECRET = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIG9ubHkgYSB0ZXN0J3M="
# As in Slack's URLs, the path is the password.
PATH = "/hooks/T0KEN-in-the-path"


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    def __init__(self):
        self.requests = []
        self.status = 204
        self.headers = {}
        # While it is clear, requests hang.
        self.answering = threading.Event()
        self.answering.set()
        self.endless = False
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with contextlib.suppress(ConnectionError):
                    receiver._answer(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{PATH}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.endless = False
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def ids(self):
        """`data.id` of each event that it took."""
        return [request.json["data"]["id"] for request in self.requests if request.status < 300]

    def wait_for(self, event_id):
        def find():
            taken = (request for request in self.requests if request.status < 300)
            return next((r for r in taken if r.json["data"]["id"] == event_id), None)

        return eventually(find, what=f"the notification of {event_id}")

    def _answer(self, handler):
        body, status = handler.rfile.read(int(handler.headers["Content-Length"])), self.status
        self.requests.append(Request(handler.path, dict(handler.headers), body, status))
        self.answering.wait()
        handler.send_response(status)
        for name, value in self.headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        while self.endless:
            handler.wfile.write(b"x" * 65536)
