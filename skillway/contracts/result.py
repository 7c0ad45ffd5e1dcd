"""The one answer that every front gives."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, TypedDict

import msgspec

from skillway.contracts import json_text, tool_content
from skillway.contracts.errors import Failure, FailureDocument, SkillError


class Status(StrEnum):
    SUCCESS = "success"
    ERROR = "error"
    BLOCKED = "blocked"


class ResultDocument(TypedDict):
    """How a call ended. A refused request is answered in this form too."""

    status: Status
    data: Annotated[msgspec.Raw, msgspec.Meta(description="What the skill returned.")]
    error: FailureDocument | None
    skill: str
    version: str | None
    instance: str | None
    trace_id: str


@dataclass(frozen=True, slots=True)
class Result:
    """How a call ended: with the skill's data, or with an error."""

    skill: str
    trace_id: str
    # The skill's own text, passed on untouched.
    data_json: str = "null"
    error: Failure | None = None
    version: str | None = None
    instance: str | None = None

    @property
    def status(self) -> Status:
        if self.error is None:
            return Status.SUCCESS
        return Status.BLOCKED if self.error.code.blocks else Status.ERROR

    @property
    def data(self) -> Any:
        return json_text.loads(self.data_json)

    def unwrap(self) -> Any:
        """The data of a call that succeeded. Any other raises `CallError`."""
        if self.error:
            raise CallError(self.skill, self.error)
        return self.data

    def to_document(self) -> ResultDocument:
        """The public JSON form, ready for msgspec to encode."""
        return {
            "status": self.status,
            "data": msgspec.Raw(self.data_json),
            "error": self.error.to_dict() if self.error else None,
            "skill": self.skill,
            "version": self.version,
            "instance": self.instance,
            "trace_id": self.trace_id,
        }

    def for_model(self) -> tool_content.ToolContent:
        """What a model is told: the data, or what went wrong and what to do about it."""
        if self.error is None:
            return tool_content.of_data(self.data_json)
        return tool_content.of_error(self.error.to_dict())

    def to_tool_content(self) -> str:
        """The same as text alone, in which an image is a short placeholder."""
        return self.for_model().text


class CallError(SkillError):
    """A call to another skill failed. Left uncaught in a skill, it is that skill's answer."""

    def __init__(self, skill: str, error: Failure) -> None:
        super().__init__(f"{skill} failed ({error.code}): {error.message}")
        self.skill = skill
        self.error = error
