"""What the command line can choose."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    against: str | None
    rows: Sequence[str]
    skills: Sequence[int]
    in_flight: Sequence[int]
    # Unset, each section has its own.
    rounds: int | None
    seconds: float | None
