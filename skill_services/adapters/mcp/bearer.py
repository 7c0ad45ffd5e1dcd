"""Sends a user's token with each request of that user's MCP session."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2

from skillway.authoring.token_mask import TokenMask

# The SDK sends each request in the context of the task that made it.
_token_of_call: ContextVar[str | None] = ContextVar("token_of_call", default=None)


class TokenRefused(httpx2.RequestError):
    """The server answered 401 or 403. The SDK hides the status, but keeps this as a cause."""

    def __init__(self, status: int, request: httpx2.Request) -> None:
        super().__init__(f"the user's token was answered with {status}", request=request)
        self.status = status

    def was_for(self, token: str | None) -> bool:
        return self.request.headers["authorization"] == f"Bearer {token}"


class Bearer(httpx2.Auth):
    """Sends each call's own token, and the latest token with the session's other requests."""

    def __init__(self, token: str) -> None:
        self.mask = TokenMask(token)
        self._latest = token

    @contextmanager
    def sending(self, token: str) -> Iterator[None]:
        self._latest = token
        self.mask.add(token)
        previous = _token_of_call.set(token)
        try:
            with self.mask.on_logs():
                yield
        finally:
            _token_of_call.reset(previous)

    def auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        request.headers["authorization"] = f"Bearer {_token_of_call.get() or self._latest}"
        response = yield request
        if response.status_code in (401, 403):
            raise TokenRefused(response.status_code, request)
