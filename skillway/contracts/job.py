"""A job as its owner sees it, and the progress that a running call reports."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, TypedDict

from msgspec import Meta

from skillway.contracts.result import Result, ResultDocument
from skillway.contracts.times import IsoTime, iso_time


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a running call has come, as its skill reports."""

    message: str
    done: float | None = None
    total: float | None = None

    def __str__(self) -> str:
        """On one line, whatever the skill wrote."""
        amounts = [f"{amount:.10g}" for amount in (self.done, self.total) if amount is not None]
        text = "".join(c if c.isprintable() else " " for c in self.message)
        return f"{text} ({' of '.join(amounts)})".lstrip() if self.done is not None else text


# A sink must not block.
ProgressSink = Callable[[Progress], None]


class JobState(StrEnum):
    RUNNING = "running"
    # For an approval, or for its user's token.
    WAITING = "waiting"
    DONE = "done"
    CANCELLED = "cancelled"


class JobDocument(TypedDict):
    """A call that nobody has to wait for."""

    id: str
    skill: str
    version: str
    state: JobState
    trace_id: str
    created_at: IsoTime
    changed_at: IsoTime
    progress: Annotated[Progress | None, Meta(description="The skill's latest report.")]
    result: Annotated[
        ResultDocument | None,
        Meta(description="Once the job has ended, whether or not it succeeded. Null in a list."),
    ]
    message: Annotated[
        str, Meta(description="What it waits for, that it is being cancelled, or its error's code.")
    ]
    approval_id: Annotated[str | None, Meta(description="The approval that it waits for.")]


@dataclass(frozen=True, slots=True)
class Job:
    """A call that nobody has to wait for. Times are Unix times."""

    id: str
    skill: str
    version: str
    state: JobState
    trace_id: str
    created_at: float
    changed_at: float
    progress: Progress | None = None
    # Set once it has ended, whether or not it succeeded.
    result: Result | None = None
    # What it waits for, that it is being cancelled, or the code of the error that it ended in.
    message: str = ""
    # The approval that it waits for.
    approval_id: str | None = None

    @property
    def ended(self) -> bool:
        return self.state in (JobState.DONE, JobState.CANCELLED)

    def to_document(self) -> JobDocument:
        """The public JSON form, ready for msgspec to encode."""
        return {
            "id": self.id,
            "skill": self.skill,
            "version": self.version,
            "state": self.state,
            "trace_id": self.trace_id,
            "created_at": iso_time(self.created_at),
            "changed_at": iso_time(self.changed_at),
            "progress": self.progress,
            "result": self.result.to_document() if self.result else None,
            "message": self.message,
            "approval_id": self.approval_id,
        }
