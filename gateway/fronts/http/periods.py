"""Times in a request, written as a date or as a span before now."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from skillway.contracts.rollout_options import parse_duration
from skillway.gateway.fronts.http.reading import bad_request

Moment = Annotated[
    str,
    Meta(
        description="An ISO 8601 time, or a span before now such as `2h` or `30d`.",
        examples=["2h", "2027-01-05T15:00:00Z"],
    ),
]


def unix_time(text: str, now: float) -> float:
    """Reads `30d` as 30 days ago. A date and time without a zone is in UTC."""
    try:
        return max(now - parse_duration(text), 0)
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp(), 0)
    except (ValueError, OverflowError):
        message = f"{text[:40]!r} is not a time. Write 2h, 30d or 2027-01-05T15:00:00Z."
        raise bad_request(message) from None
