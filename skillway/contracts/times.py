"""Times as the fronts write them."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

IsoTime = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


def iso_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="microseconds")
