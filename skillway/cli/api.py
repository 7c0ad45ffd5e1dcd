"""The commands' way to a gateway's HTTP API."""

import http.client
import ssl
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from skillway.cli.sign_in.credential import Credential
from skillway.contracts import json_text
from skillway.contracts.errors import SkillwayError
from skillway.contracts.job import Progress, ProgressSink

_CONNECT_SECONDS = 10


class ApiError(SkillwayError):
    """The gateway refused. `result` is its whole answer."""

    def __init__(self, result: Mapping[str, Any], hint: str = "") -> None:
        self.code: str = result["error"]["code"]
        # The gateway's messages serve the console too, so they name no command-line option.
        override = (result["error"].get("details") or {}).get("override")
        if self.code == "conflict" and override:
            hint = f" To go ahead all the same, add --{override.replace('_', '-')}."
        super().__init__(result["error"]["message"] + hint)
        self.result = result


def skill_path(name: str, *rest: str) -> str:
    return "/".join(("/v1/skills", *(quote(part, safe="") for part in (name, *rest))))


class Api:
    """A `token` is sent in place of the user's key or sign-in. If it is empty, nothing is."""

    def __init__(self, url: str, user: str | None = None, *, token: str | None = None) -> None:
        self._url = url if "://" in url else f"http://{url}"
        self._credential = Credential(self._url) if token is None else None
        self._headers = {"Authorization": token and f"Bearer {token}", "X-User-Id": user}

    def get(self, path: str, **query: object) -> Any:
        return self.request("GET", path, query=query)

    def pages(self, path: str, name: str, **query: object) -> Iterator[Any]:
        """The items under `name` of each page, following the reply's cursor."""
        cursor = None
        while True:
            reply = self.get(path, **query, cursor=cursor)
            yield from reply[name]
            if not (cursor := reply["cursor"]):
                return

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str | None] | None = None,
        on_progress: ProgressSink | None = None,
    ) -> Any:
        """The reply's JSON. Numbers with a fraction come as `Decimal`, with every digit."""
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            path += "?" + urlencode(given)
        credential = self._credential
        sent = {**self._headers, **(credential.headers() if credential else {}), **(headers or {})}
        status, text = self._exchange(method, path, body, sent, on_progress)
        try:
            document = json_text.loads_exactly(text)
            if status >= 400:
                raise ApiError(document, credential.hint if credential and status == 401 else "")
        except (ValueError, KeyError, TypeError):
            raise SkillwayError(
                f"{self._url} answered {status}, and not as a gateway does."
            ) from None
        return document

    def result(
        self,
        path: str,
        body: object,
        headers: Mapping[str, str | None],
        on_progress: ProgressSink | None = None,
    ) -> Any:
        """The result of a call, whether or not it succeeded."""
        try:
            return self.request("POST", path, body, headers=headers, on_progress=on_progress)
        except ApiError as refusal:
            # The gateway cannot know how a command gets its credential, so the hint is added here.
            return {**refusal.result, "error": refusal.result["error"] | {"message": str(refusal)}}

    def _exchange(
        self,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str | None],
        on_progress: ProgressSink | None,
    ) -> tuple[int, bytes]:
        try:
            url = urlsplit(self._url)
            connection = self._connect(url.scheme, url.netloc)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SkillwayError(
                f"Cannot reach a gateway at {self._url} ({error}). Start one with `skillway dev`, "
                "or give its HTTP address as --url or SKILLWAY_URL."
            ) from None
        sent = {name: value.encode() for name, value in headers.items() if value}
        try:
            content = None if body is None else json_text.encode(body)
            sent["Content-Type"] = b"application/json"
            connection.request(method, url.path.rstrip("/") + path, content, sent)
            reply = connection.getresponse()
            if not (on_progress and reply.getheader("Content-Type") == "application/x-ndjson"):
                return reply.status, reply.read()
            while (line := reply.readline()).startswith(b'{"progress":'):
                on_progress(Progress(**json_text.loads(line)["progress"]))
            if not line.endswith(b"\n"):
                raise http.client.IncompleteRead(line)
            return reply.status, line
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SkillwayError(
                f"{self._url} gave no answer ({type(error).__name__}). Is it a gateway's HTTP "
                "address? If so, the request may or may not have taken effect."
            ) from None
        finally:
            connection.close()

    def _connect(self, scheme: str, place: str) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(place, timeout=_CONNECT_SECONDS)
        if scheme == "https":
            context = ssl.create_default_context()
            connection = http.client.HTTPSConnection(
                place, timeout=_CONNECT_SECONDS, context=context
            )
        connection.connect()
        # The gateway bounds each call by its contract's timeout, and a replay can take minutes.
        connection.sock.settimeout(None)
        return connection
