"""What a front is told while an answer is being made."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from skillway.contracts.job import Progress, ProgressSink
from skillway.gateway.agent.model.reply import Reply

# Events are queued without a bound, so after this many a call may send one notice a second.
_FIRST_NOTICES = 100


@dataclass(frozen=True, slots=True)
class Started:
    """The first event of an answer."""

    trace_id: str
    model: str


@dataclass(frozen=True, slots=True)
class Text:
    """The next piece of a streamed reply."""

    text: str
    # The field of the message: "content", or a provider's own, such as "reasoning_content".
    field: str = "content"


@dataclass(frozen=True, slots=True)
class Notice:
    """A line of progress, which is not part of the reply."""

    text: str


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """Keeps a silent stream from being closed by a proxy."""


# The last event is the whole reply. In a stream, its text has already come as `Text`.
Event = Started | Text | Notice | Heartbeat | Reply
Emit = Callable[[Event], None]


def progress_notices(skill: str, emit: Emit) -> ProgressSink:
    """Turns a skill's progress reports into notices, and drops those that come too fast."""
    sent, since = 0, time.monotonic()

    def report(progress: Progress) -> None:
        nonlocal sent
        if sent < _FIRST_NOTICES + time.monotonic() - since:
            sent += 1
            emit(Notice(f"{skill}: {progress}"))

    return report
