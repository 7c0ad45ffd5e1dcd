"""What a front is told while an answer is being made."""

from collections.abc import Callable
from dataclasses import dataclass

from skillway.gateway.agent.model.reply import Reply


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
