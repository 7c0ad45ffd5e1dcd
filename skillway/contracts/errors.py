"""What can go wrong, as callers, authors and operators see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, NotRequired, Self, TypedDict

from msgspec import Meta

TRY_AGAIN = "The call was not run, so nothing was done. Try again shortly."


class Stage(StrEnum):
    """The step of a call at which it failed."""

    AUTHORIZE = "authorize"
    ROUTE = "route"
    PARSE = "parse"
    VALIDATE = "validate"
    CONFIRM = "confirm"
    EXECUTE = "execute"
    OUTPUT = "output"


class Code(StrEnum):
    """An error's code, with the status that it has on each front."""

    http_status: int
    grpc_status: str

    def __new__(cls, value: str, http_status: int = 0, grpc_status: str = "") -> Self:
        code = str.__new__(cls, value)
        code._value_ = value
        code.http_status = http_status
        code.grpc_status = grpc_status
        return code

    INVALID_ARGUMENTS = "invalid_arguments", 400, "INVALID_ARGUMENT"
    UNAUTHENTICATED = "unauthenticated", 401, "UNAUTHENTICATED"
    FORBIDDEN = "forbidden", 403, "PERMISSION_DENIED"
    UNKNOWN_SKILL = "unknown_skill", 404, "NOT_FOUND"
    MISSING_CONTEXT = "missing_context", 409, "FAILED_PRECONDITION"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict", 409, "ABORTED"
    TOO_LARGE = "too_large", 413, "RESOURCE_EXHAUSTED"
    SKILL_ERROR = "skill_error", 422, "FAILED_PRECONDITION"
    APPROVAL_REQUIRED = "approval_required", 428, "FAILED_PRECONDITION"
    RATE_LIMITED = "rate_limited", 429, "RESOURCE_EXHAUSTED"
    OVERLOADED = "overloaded", 429, "RESOURCE_EXHAUSTED"
    SKILL_CRASHED = "skill_crashed", 502, "INTERNAL"
    INVALID_OUTPUT = "invalid_output", 502, "INTERNAL"
    OUTCOME_UNKNOWN = "outcome_unknown", 502, "UNKNOWN"
    UNAVAILABLE = "unavailable", 503, "UNAVAILABLE"
    TIMEOUT = "timeout", 504, "DEADLINE_EXCEEDED"
    # The result of a job that its owner has cancelled.
    CANCELLED = "cancelled", 409, "ABORTED"
    # These two answer requests about approvals, jobs, routes and rollouts.
    NOT_FOUND = "not_found", 404, "NOT_FOUND"
    CONFLICT = "conflict", 409, "FAILED_PRECONDITION"

    @property
    def blocks(self) -> bool:
        """Whether a rule stopped the call, rather than something going wrong."""
        return self in (Code.FORBIDDEN, Code.MISSING_CONTEXT, Code.APPROVAL_REQUIRED)


class FailureDocument(TypedDict):
    """Why a call or a request failed."""

    code: Code
    stage: Stage
    message: str
    retryable: Annotated[bool, Meta(description="Sending the same request again is safe.")]
    details: NotRequired[Mapping[str, Any]]
    approval_id: NotRequired[str]


@dataclass(frozen=True, slots=True)
class Failure:
    """The `error` of a result. `retryable` says that sending the same call again is safe."""

    code: Code
    stage: Stage
    message: str
    retryable: bool = False
    details: Mapping[str, Any] | None = None
    approval_id: str | None = None

    def to_dict(self) -> FailureDocument:
        document: FailureDocument = {
            "code": self.code,
            "stage": self.stage,
            "message": self.message,
            "retryable": self.retryable,
        }
        if self.details:
            document["details"] = self.details
        if self.approval_id:
            document["approval_id"] = self.approval_id
        return document


class Refusal(Exception):
    """Ends a request early. The call path turns it into a result, a front into a reply.

    `advice` follows the message, as in "Nothing was done. Try again." A workflow's step is refused
    without it, since it would not hold for the workflow that passes the message on.
    """

    def __init__(
        self,
        code: Code,
        stage: Stage,
        message: str,
        *,
        advice: str = "",
        retryable: bool = False,
        details: Mapping[str, Any] | None = None,
        approval_id: str | None = None,
    ) -> None:
        self.cause = message
        message = f"{message} {advice}" if advice else message
        super().__init__(message)
        self.failure = Failure(code, stage, message, retryable, details, approval_id)


class SkillError(Exception):
    """A skill's answer that it cannot do what was asked. The caller sees the message."""

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = details


class SkillwayError(Exception):
    """A problem that the person at the terminal can fix. Commands print it without a traceback."""


class ContractError(SkillwayError, ValueError):
    """A contract that is malformed, or that clashes with a registered one."""
