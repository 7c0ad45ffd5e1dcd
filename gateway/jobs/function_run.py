"""One run of a durable skill's function as its gateway sees it, and when to halt it. No I/O."""

import math
from dataclasses import dataclass, field

from skillway.contracts.errors import Failure
from skillway.contracts.limits import LATE_STEP_SECONDS
from skillway.contracts.replay import StepNames, patience
from skillway.gateway.access.nesting import Parent
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import Compensation

# How long a run must be silent before it is halted, since other branches may have more to ask.
_BEFORE_WAITING_SECONDS, _BEFORE_UNDO_SECONDS, _AFTER_OUTCOME_SECONDS = 0.05, 1, 5


@dataclass(slots=True)
class CompensationWait:
    """Tells whether the skill may be about to register a compensation.

    The gateway knows which steps have changed something, and the skill's process knows its
    branches. The process acknowledges those steps once no branch is on its way to `compensate`.
    """

    _unacknowledged: int = 0
    _last_change_at: float = 0

    @property
    def is_open(self) -> bool:
        return self._unacknowledged > 0

    def until(self, deadline: float) -> float:
        """When to stop waiting, or 0 for no wait. A late step gets some time past `deadline`."""
        return max(deadline, self._last_change_at + LATE_STEP_SECONDS) if self.is_open else 0

    def note_change(self, now: float) -> None:
        self._unacknowledged += 1
        self._last_change_at = now

    def acknowledge(self) -> None:
        self._unacknowledged -= 1


@dataclass(slots=True)
class FunctionRun:
    """What one run has asked for, and what the gateway is holding back from it."""

    started_at: float
    # The recorded steps that the run has not asked for again, each with its `asked_after`.
    missing: dict[str, float]
    # Set by the run's first request.
    parent: Parent | None = None
    step_names: StepNames = field(default_factory=StepNames)
    compensation_names: StepNames = field(default_factory=StepNames)
    # Compensations stay here until the run has repeated its record, since it may yet depart.
    unstored: list[Compensation] = field(default_factory=list)
    # The names of all its compensations, each with whether it came after a step's change.
    follows_change: dict[str, bool] = field(default_factory=dict)
    compensation_wait: CompensationWait = field(default_factory=CompensationWait)
    # How many of its requests the gateway is working on.
    active: int = 0
    # The skills of new steps that are held back until nothing is missing.
    blocked: list[str] = field(default_factory=list)
    had_blocked: bool = False
    # How many outcomes are held back until the steps before them have been asked for.
    held_outcomes: int = 0
    waits: list[Waiting] = field(default_factory=list)
    heard_at: float = 0
    # The run has been given an outcome, and has asked for nothing since.
    just_answered: bool = False
    # The job has reached its limit on steps.
    is_full: bool = False
    failed: bool = False
    # Set once the run is found to have departed from its record.
    departure: Failure | None = None
    # The run was halted only so that its job can wait.
    suspended: bool = False
    over: bool = False

    @property
    def is_stalled(self) -> bool:
        """Whether a request is held back while recorded steps are missing, as in a departure."""
        held_back = self.blocked or self.held_outcomes or self.waits
        return bool(self.missing and held_back) and not (self.failed or self.departure)

    def halt_at(self, deadline: float, *, stopping: bool) -> float:
        """When to halt the run, unless it makes a request first. `deadline` is the job's."""
        if self.active:
            return math.inf
        since = max(self.heard_at, self.started_at)
        compensated_by = self.compensation_wait.until(deadline)
        if self.failed:
            return max(since, compensated_by) + _AFTER_OUTCOME_SECONDS
        caught_up_by = since + patience(self.missing) + (_AFTER_OUTCOME_SECONDS if stopping else 0)
        if self.is_stalled:
            return caught_up_by
        if stopping and self.missing and not self.departure:
            return max(caught_up_by, compensated_by)
        if stopping:
            silence = _AFTER_OUTCOME_SECONDS if self.just_answered else _BEFORE_UNDO_SECONDS
            return max(since + silence, compensated_by)
        if self.waits:
            return since + (_BEFORE_UNDO_SECONDS if self.just_answered else _BEFORE_WAITING_SECONDS)
        return math.inf

    def safe_compensations(self, stored: tuple[Compensation, ...]) -> list[Compensation]:
        """The compensations to keep from a run that has not repeated its whole record.

        A compensation that followed a replayed step undoes a real change. The exception is one
        that may be a stored compensation with other arguments, which must not run twice.
        """
        unrepeated = {each.skill for each in stored if each.name not in self.follows_change}
        return [
            each
            for each in self.unstored
            if self.follows_change[each.name] and each.skill not in unrepeated
        ]
