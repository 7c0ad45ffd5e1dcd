"""Where a page of rows ended, so that the next page can start there."""

from typing import NamedTuple, Self

CURSOR_PATTERN = r"^[0-9]{1,12}\.[0-9]{1,20}_[0-9a-f]{1,64}$"


class Position(NamedTuple):
    """The time by which the rows are ordered, and the id that settles a tie."""

    at: float
    id: str

    @classmethod
    def from_cursor(cls, cursor: str | None) -> Self | None:
        """The cursor must match `CURSOR_PATTERN`."""
        at, _, last_id = (cursor or "").partition("_")
        return cls(float(at), last_id) if at else None

    @property
    def cursor(self) -> str:
        return f"{float(self.at)!r}_{self.id}"
