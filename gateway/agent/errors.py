"""A chat request's failure, in OpenAI's terms."""

from typing import Any, Self

from skillway.contracts.errors import Refusal, Stage

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ChatError(Exception):
    """Why a chat request failed, with the HTTP status and the code that its caller gets.

    `summary` is what the audit log keeps of the message. Give one whenever the message quotes the
    model server, since servers quote the conversation in their errors.
    """

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        stage: Stage = Stage.EXECUTE,
        summary: str = "",
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.retryable = retryable
        self.stage = stage
        self.summary = summary or message
        self.trace_id: str | None = None

    @classmethod
    def from_refusal(cls, refusal: Refusal) -> Self:
        failure = refusal.failure
        status, code = failure.code.http_status, failure.code.value
        return cls(status, code, failure.message, retryable=failure.retryable, stage=failure.stage)

    @classmethod
    def from_exception(cls, error: Exception, trace_id: str) -> "ChatError":
        """The text of an unforeseen exception is left out, since it is not meant for callers."""
        if isinstance(error, ChatError):
            return error
        if isinstance(error, Refusal):
            return cls.from_refusal(error)
        return cls(500, "internal_error", f"The gateway failed. Trace id: {trace_id}.")

    def __str__(self) -> str:
        """With the trace id, for gRPC, where an error has no field for the chat's own."""
        if self.trace_id is None or self.trace_id in self.message:
            return self.message
        return f"{self.message} (trace {self.trace_id})"

    def to_document(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": self.message, "type": _TYPES.get(self.status, kind), "code": self.code}
        traced = {"trace_id": self.trace_id} if self.trace_id else {}
        return {"error": error | traced | {"param": None}}


def bad_request(message: str) -> ChatError:
    return ChatError(400, "invalid_arguments", message, stage=Stage.PARSE)


def is_unforeseen(error: Exception) -> bool:
    return not isinstance(error, ChatError | Refusal)
