"""Times as the fronts write them."""

from datetime import UTC, datetime


def iso_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="microseconds")
