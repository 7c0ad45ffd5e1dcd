"""What is stored of a job. Everything but the status is deleted when the job ends."""

from dataclasses import dataclass
from typing import Any

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Failure
from skillway.contracts.result import Result
from skillway.gateway.store.held_call import HeldCall


@dataclass(frozen=True, slots=True)
class JobRequest:
    """The call as it was accepted. It never changes."""

    id: str
    created_at: float
    caller: str
    user: str | None
    roles: tuple[str, ...]
    claims_json: str
    session: str | None
    origin: str
    skill: str
    version: str
    asked_version: str | None
    # How `version` was drawn, as the fields of a `Draw`.
    draw: dict[str, Any]
    arguments_json: str
    traceparent: str
    durable: bool
    timeout: float
    idempotency_key: str | None = None
    # The idempotency key's row, which the job holds until it ends, and the riskiest effect that
    # earlier calls with the key may have started.
    key_scope: str | None = None
    started: Effect = Effect.READ
    approved: HeldCall | None = None
    unconfirmed_chat: bool = False
    compensation: bool = False
    # A workflow made the call.
    nested: bool = False
    # The name and version of each workflow that led here.
    chain: tuple[tuple[str, str], ...] = ()
    # The call id of the direct parent, and whether the parent is a job that this job must wake.
    parent: str | None = None
    parent_is_job: bool = False

    @property
    def trace_id(self) -> str:
        return self.traceparent.split("-")[1]


@dataclass(frozen=True, slots=True)
class Compensation:
    """A call that undoes a step. Its `name` is the same in every run that registers it."""

    name: str
    skill: str
    arguments_json: str


@dataclass(frozen=True, slots=True)
class RunOutcome:
    """How one run of a durable skill's function ended."""

    version: str
    instance: str
    started_at: float
    seconds: float
    # The names of an `Ending` and of a `Blame`.
    ending: str
    blame: str


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """How far a job has come, apart from its steps."""

    # How much of the timeout is used. Time spent waiting, or with no gateway, does not count.
    seconds_spent: float = 0
    # How often a gateway has taken the job up since anything was last recorded.
    fruitless_starts: int = 0
    compensations: tuple[Compensation, ...] = ()
    # The last run ended while a branch may have been about to register a compensation.
    may_lack_compensation: bool = False
    # The first run that the gateway did not halt. A rollout judges the job by it.
    first_run: RunOutcome | None = None
    # Once this is set, only the compensations are left to run.
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Sent:
    """An attempt that may have reached a process. It is stored before it is sent."""

    run_id: str
    at: float
    skill: str
    version: str
    digest: str
    effect: Effect
    instance: str
    address: str
    process: str
    # The process holds the outcome, so any gateway can ask for it.
    held: bool
    # The skill makes nested calls, which go through the gateway that sent this attempt.
    nests: bool


@dataclass(frozen=True, slots=True)
class StepRecord:
    """One call of a job. Number 0 is the job's own, whose arguments are in its request."""

    number: int
    name: str
    skill: str
    arguments_json: str
    compensation: bool = False
    # Seconds from the start of the run that first asked for it.
    asked_after: float = 0
    sent: tuple[Sent, ...] = ()
    approval_id: str | None = None
    # A copy for a durable job's own call, since the job may outlast the approval's record.
    approved: HeldCall | None = None
    result: Result | None = None
    # The value of an `Impact`, once the step has a result.
    impact: str = "none"
    # The approvals of calls nested in the step, which can be answered only if the job succeeds.
    held: tuple[str, ...] = ()
    # The highest number of a step that had been asked for when this one ended.
    ended_after: int = 0

    @property
    def is_root(self) -> bool:
        return self.number == 0


@dataclass(frozen=True, slots=True)
class JobStatus:
    """A job's result. While the job is suspended, the result's error says what it waits for."""

    result: Result
    # The value of an `Impact`.
    impact: str
