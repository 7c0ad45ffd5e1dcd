"""One run of a durable skill's function, as its gateway sees it, and when to halt it. No I/O."""

import math
from dataclasses import dataclass, field

from skillway.contracts.replay import StepNames, patience
from skillway.gateway.access.nesting import Parent
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import Compensation

# How long a run must be silent before it is halted. Other branches may be about to ask for steps.
_BEFORE_WAITING_SECONDS = 0.05
# Before an undo, every branch must have had time to register its compensations.
_BEFORE_UNDO_SECONDS, _AFTER_OUTCOME_SECONDS = 1, 5


@dataclass(slots=True)
class FunctionRun:
    started_at: float
    # The recorded steps that it has not asked for again, each with its `asked_after`.
    missing: dict[str, float]
    # Known from its first request.
    parent: Parent | None = None
    step_names: StepNames = field(default_factory=StepNames)
    compensation_names: StepNames = field(default_factory=StepNames)
    # Not stored until it has repeated its record, since one that departs must add nothing.
    compensations: list[Compensation] = field(default_factory=list)
    # Its requests that the gateway is working on.
    active: int = 0
    # The skills of new steps that are held back until nothing is missing.
    blocked: list[str] = field(default_factory=list)
    had_blocked: bool = False
    # Outcomes that are held back until the steps before them have been asked for.
    held_outcomes: int = 0
    waits: list[Waiting] = field(default_factory=list)
    heard_at: float = 0
    # The last thing that happened is that it was given a step's outcome.
    has_news: bool = False
    # A step has changed something, and no compensation has been registered since.
    may_owe_undo: bool = False
    is_full: bool = False
    failed: bool = False
    over: bool = False

    @property
    def has_departed(self) -> bool:
        """For a run that has been halted."""
        return self._is_behind and not self.failed

    @property
    def _is_behind(self) -> bool:
        return bool(self.missing and (self.blocked or self.held_outcomes or self.waits))

    def halt_at(self, deadline: float, *, stopping: bool) -> float:
        """When to halt it, unless it is heard from before. The deadline is its job's."""
        since = max(self.heard_at, self.started_at)
        if self.active:
            return math.inf
        if self.failed:
            return since + _AFTER_OUTCOME_SECONDS
        if self._is_behind or (self.missing and stopping):
            return since + patience(self.missing) + (_AFTER_OUTCOME_SECONDS if stopping else 0)
        if stopping and self.has_news and self.may_owe_undo:
            return max(since + _AFTER_OUTCOME_SECONDS, deadline)
        if stopping:
            return since + (_AFTER_OUTCOME_SECONDS if self.has_news else _BEFORE_UNDO_SECONDS)
        if self.waits:
            return since + (_BEFORE_UNDO_SECONDS if self.has_news else _BEFORE_WAITING_SECONDS)
        return math.inf
