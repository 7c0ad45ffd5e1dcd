"""What a front is told while an answer is being made."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from skillway.contracts.job import Progress, ProgressSink
from skillway.gateway.agent.model.reply import Reply

# Events queue until they are read. So after these, a call gets one notice of progress a second.
_FIRST_NOTICES = 100


@dataclass(frozen=True, slots=True)
class Started:
    trace_id: str
    model: str


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    # Of the message: "content", or a provider's own, such as "reasoning_content".
    field: str = "content"


@dataclass(frozen=True, slots=True)
class Notice:
    text: str


@dataclass(frozen=True, slots=True)
class Heartbeat:
    pass


# The last event is the whole reply. In a stream, its text has already come as `Text`.
Event = Started | Text | Notice | Heartbeat | Reply
Emit = Callable[[Event], None]


def progress_notices(skill: str, emit: Emit) -> ProgressSink:
    sent, since = 0, time.monotonic()

    def report(progress: Progress) -> None:
        nonlocal sent
        if sent < _FIRST_NOTICES + time.monotonic() - since:
            sent += 1
            emit(Notice(f"{skill}: {progress}"))

    return report
