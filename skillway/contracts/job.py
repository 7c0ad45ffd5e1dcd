"""A job as its owner sees it, and the progress that a running call reports."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from skillway.contracts.result import Result
from skillway.contracts.times import iso_time


@dataclass(frozen=True, slots=True)
class Progress:
    message: str
    done: float | None = None
    total: float | None = None

    def __str__(self) -> str:
        """On one line, whatever the skill wrote."""
        amounts = [f"{amount:.10g}" for amount in (self.done, self.total) if amount is not None]
        text = "".join(c if c.isprintable() else " " for c in self.message)
        return f"{text} ({' of '.join(amounts)})".lstrip() if self.done is not None else text


# It must not block.
ProgressSink = Callable[[Progress], None]


class JobState(StrEnum):
    RUNNING = "running"
    # For an approval, or for its user's token.
    WAITING = "waiting"
    DONE = "done"
    CANCELLED = "cancelled"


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

    def to_document(self) -> dict[str, Any]:
        """The public JSON form, ready for msgspec to encode."""
        document = {name: getattr(self, name) for name in self.__slots__}
        document |= {name: iso_time(document[name]) for name in ("created_at", "changed_at")}
        document["progress"] = asdict(self.progress) if self.progress else None
        document["result"] = self.result.to_document() if self.result else None
        return document
