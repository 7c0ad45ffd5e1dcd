"""Budgets for the parts of validation whose cost is not linear in the size of the value."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

MOST_ALTERNATIVES = 4_000_000
# A step of backtracking takes about 25 ns. Each string that needs any adds its own share.
BACKTRACKING_STEPS = 1_000_000


@dataclass(slots=True)
class Work:
    """The remaining budget for validating one value. All of its strings and items draw on it."""

    alternatives: int = MOST_ALTERNATIVES
    backtracking_steps: int = BACKTRACKING_STEPS
    # The limit that was passed, in words for the caller. The value then counts as wrong.
    exceeded: str | None = None
    # Each pattern and string whose match was given up.
    undecided: set[tuple[str, str]] = field(default_factory=set)
    # Whether a field name is among them. jsonschema-rs would match it with no limit, so the search
    # for faults must not run.
    names_undecided: bool = False

    def try_alternatives(self, count: int) -> bool:
        self.alternatives -= count
        if self.alternatives < 0 and not self.exceeded:
            self.exceeded = (
                f"checking it passes the limit of {MOST_ALTERNATIVES:,} comparisons with the "
                "schema's alternatives; use fewer items"
            )
        return self.alternatives >= 0


# jsonschema-rs passes a custom keyword only the value, so the budget goes in a context variable.
current_work: ContextVar[Work] = ContextVar("current_work")


@contextmanager
def counted() -> Iterator[Work]:
    """A fresh budget, on which the keywords draw until the block ends."""
    work = Work()
    token = current_work.set(work)
    try:
        yield work
    finally:
        current_work.reset(token)
