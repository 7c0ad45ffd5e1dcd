"""What the command line can choose."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    against: str | None
    rows: Sequence[str]
    skills: Sequence[int]
    in_flight: Sequence[int]
    # If None, each section uses its own default.
    rounds: int | None
    seconds: float | None
