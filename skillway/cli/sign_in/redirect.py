"""Receives the browser's redirect from the issuer, on a loopback port (RFC 8252)."""

import contextlib
import queue
import secrets
import socketserver
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from skillway.contracts.errors import SkillwayError

_PATH = "/callback"


@dataclass(frozen=True, slots=True)
class Redirect:
    uri: str
    state: str
    answers: queue.Queue[dict[str, str]]

    def wait(self, seconds: float) -> dict[str, str]:
        """The parameters of the first redirect that has the right `state`."""
        try:
            return self.answers.get(timeout=seconds)
        except queue.Empty:
            raise SkillwayError(
                f"Nobody signed in within {seconds:g} s. Run `skillway login` again."
            ) from None


class _Server(socketserver.ThreadingTCPServer):
    # A browser may open a connection and never use it, which must hold up nothing.
    daemon_threads = True
    allow_reuse_address = True

    def handle_error(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def await_redirect(port: int) -> Iterator[Redirect]:
    state, answers = secrets.token_urlsafe(24), queue.Queue[dict[str, str]](1)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            answer = dict(parse_qsl(query))
            given = answer.get("state", "").encode()
            # Any page can send the browser here, so a wrong request must not end the wait.
            if path != _PATH or not secrets.compare_digest(given, state.encode()):
                self._reply(400, "This is not the sign-in that `skillway login` is waiting for.")
                return
            try:
                self._reply(200, "You can close this tab and return to the terminal.")
            finally:
                with contextlib.suppress(queue.Full):
                    answers.put_nowait(answer)

        def _reply(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: object) -> None:
            """The request's line holds the code."""

    try:
        server = _Server(("127.0.0.1", port), Handler)
    except OSError as error:
        raise SkillwayError(
            f"Cannot listen on 127.0.0.1:{port} ({error.strerror}). Give another --callback-port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Redirect(f"http://127.0.0.1:{server.server_address[1]}{_PATH}", state, answers)
        finally:
            server.shutdown()
