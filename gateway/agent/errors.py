"""A chat request's failure, in OpenAI's terms."""

from typing import Any, Self

from skillway.contracts.errors import Refusal

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ChatError(Exception):
    def __init__(self, status: int, code: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retryable = retryable

    @classmethod
    def from_refusal(cls, refusal: Refusal) -> Self:
        failure = refusal.failure
        code = failure.code
        return cls(code.http_status, code.value, failure.message, retryable=failure.retryable)

    def to_document(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": str(self), "type": _TYPES.get(self.status, kind), "code": self.code}
        return {"error": error | {"param": None}}


def bad_request(message: str) -> ChatError:
    return ChatError(400, "invalid_arguments", message)
