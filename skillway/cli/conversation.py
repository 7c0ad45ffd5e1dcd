"""The terminal's side of a chat. The answer goes to standard output, and all else to errors."""

import asyncio
import contextlib
import secrets
import sys
import time

import aiohttp

from skillway.cli.sign_in.credential import Credential
from skillway.contracts import json_text
from skillway.contracts.errors import SkillwayError
from skillway.contracts.limits import MESSAGE_BYTES
from skillway.terminal import printable

_ATTEMPTS = 3
# A gateway sends a heartbeat every few seconds.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)


class Conversation:
    def __init__(self, url: str, model: str | None, session: str | None, user: str | None) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._messages: list[dict[str, str]] = []
        session = session or secrets.token_hex(12)
        self._body = {
            "model": model,
            "session": session,
            "stream": True,
            "messages": self._messages,
        }
        self._credential = Credential(self._url)
        headers = {"X-User-Id": user, "X-Time-Zone": time.strftime("%z")}
        self._headers = {name: value for name, value in headers.items() if value}

    def hold(self) -> None:
        """Until `exit` or the end of the input. At a terminal, it goes on after a failed answer."""
        at_terminal = sys.stdin.isatty()
        if at_terminal:
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (gives `input` its line editing)
        while True:
            try:
                line = input("> " if at_terminal else "").lstrip("\ufeff").strip()
                if line.lower() in ("exit", "quit"):
                    return
                if line:
                    self.ask(line)
            except EOFError:
                return
            except SkillwayError as error:
                if not at_terminal:
                    raise
                print(printable(error), file=sys.stderr)

    def ask(self, text: str) -> None:
        self._messages.append({"role": "user", "content": text})
        try:
            answer = asyncio.run(self._answer())
        except SkillwayError:
            self._messages.pop()
            raise
        self._messages.append({"role": "assistant", "content": answer})

    async def _answer(self) -> str:
        # With one key for all attempts, a lost connection never runs a write twice.
        headers = self._headers | {"Idempotency-Key": secrets.token_hex(12)}
        headers |= self._credential.headers()
        async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as http:
            for attempt in range(_ATTEMPTS):
                await asyncio.sleep(attempt / 2)
                try:
                    return await self._attempt(http)
                except (aiohttp.ClientError, TimeoutError) as error:
                    cause = str(error) or type(error).__name__
                except (ValueError, LookupError, TypeError):
                    raise SkillwayError(f"{self._url} does not answer as a gateway does.") from None
        raise SkillwayError(
            f"No answer from a gateway at {self._url} ({cause}). Start one with `skillway dev "
            "--model-url URL`, or give its HTTP address as --url or SKILLWAY_URL."
        )

    async def _attempt(self, http: aiohttp.ClientSession) -> str:
        pieces: list[str] = []
        url = f"{self._url}/v1/chat/completions"
        try:
            async with http.post(url, json=self._body, read_bufsize=MESSAGE_BYTES) as response:
                if response.status != 200:
                    hint = self._credential.hint if response.status == 401 else ""
                    error = json_text.loads(await response.read())["error"]
                    raise SkillwayError(error["message"] + hint)
                async for raw in response.content:
                    line = raw.decode().strip()
                    if line == "data: [DONE]":
                        return "".join(pieces)
                    if line.startswith(": progress "):
                        print(printable(f"[{line.removeprefix(': progress ')}]"), file=sys.stderr)
                    elif line.startswith("data: ") and (piece := _text(line[6:])):
                        pieces.append(piece)
                        print(printable(piece), end="", flush=True)
        finally:
            if pieces:
                print(flush=True)
        raise aiohttp.ClientPayloadError("the answer broke off")


def _text(data: str) -> str:
    chunk = json_text.loads(data)
    if "error" in chunk:
        raise SkillwayError(chunk["error"]["message"])
    return str(chunk["choices"][0]["delta"].get("content", ""))
