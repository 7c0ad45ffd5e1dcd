"""What really happened in a history. The checks compare the gateways' words and acts with this."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from skillway.contracts.contract import Effect
from skillway.contracts.job import Job
from skillway.contracts.result import Result
from skillway.contracts.route import Route
from skillway.gateway.calls.record import CallRecord
from tools.simulation.job_skills import Script
from tools.simulation.versions import Conduct, Version


@dataclass(eq=False, slots=True)
class Request:
    """One call at a gateway's front."""

    number: int
    gateway: str
    at: float
    caller: str
    user: str | None
    skill: str
    arguments: dict[str, Any]
    version: str | None = None
    key: str | None = None
    session: str | None = None
    timeout: float | None = None
    # The run of the workflow that made this request.
    parent: "Attempt | None" = None
    compensation: bool = False
    # A shadow copy, or a nested call of a shadow copy.
    copy: bool = False
    # The version to which its session is known to be pinned.
    shown: Version | None = None
    result: Result | None = None
    # The route at the gateway when it answered.
    last_route: Route | None = None
    # How many records it must leave. A call that is held, and then approved, leaves two.
    records_due: int = 0
    # The versions that its gateway had heard of when it came.
    registered: frozenset[str] = frozenset()
    records: list[CallRecord] = field(default_factory=list)
    attempts: list["Attempt"] = field(default_factory=list)

    @property
    def trace_id(self) -> str:
        return f"{self.number:032x}"

    def __str__(self) -> str:
        return f"call {self.number}"


@dataclass(eq=False, slots=True)
class Attempt:
    """What a gateway sent to a process."""

    request: Request
    version: Version
    process: str
    at: float
    conduct: Conduct
    # The routes that the gateway had from the request's start until now.
    routes: list[Route]
    # The versions that the gateway could reach for all of that time.
    reachable: frozenset[str]
    started: bool = False
    # The transport has delivered it twice.
    started_again: bool = False
    # The handler ran to its end, so its effect has happened.
    finished: bool = False
    # When the process took it up, and when the gateway stopped waiting with no answer.
    arrived_at: float = -math.inf
    failed_at: float = math.inf
    # When the gateway found that the process had died under it.
    lost_at: float = math.inf
    steps: list[Request] = field(default_factory=list)
    # The number of the job's step that it makes or undoes, or 0 for the job's own call.
    step: int = 0

    @property
    def skill(self) -> str:
        return self.version.contract.name

    @property
    def effect(self) -> Effect:
        return Effect(self.version.contract.effect)

    def __str__(self) -> str:
        return f"{self.version.contract} ({self.effect}) on {self.process}"


@dataclass(eq=False, slots=True)
class JobOrder:
    """One operation that is asked for as a job, perhaps in several requests."""

    amount: int
    skill: str
    script: Script | None
    # What its owner has sent, whether or not that arrived.
    yeses: int = 0
    cancel_sent: bool = False
    # The ids of approvals that were answered and of jobs that were cancelled, as a gateway said.
    settled: set[str] = field(default_factory=set)

    @property
    def steps(self) -> dict[int, str]:
        return self.script.steps if self.script else {}


# What is wrong, and the requests that show it.
Finding = tuple[str, list[Request]]


@dataclass(slots=True)
class History:
    seed: int
    versions: dict[str, list[Version]]
    # No faults are injected, although callers still misbehave.
    calm: bool
    has_jobs: bool
    requests: list[Request] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    # By `amount`, which is unique to each order.
    job_orders: dict[int, JobOrder] = field(default_factory=dict)
    # The requests to start a job, by trace id. Each has the attempts of all that job's calls.
    job_requests: dict[str, Request] = field(default_factory=dict)
    # The jobs as the store has them at the end of the history.
    jobs: list[Job] = field(default_factory=list)
    # The name of each process that died, with its skill.
    dead_processes: dict[str, str] = field(default_factory=dict)
    # The skills that operators gave commands for.
    commanded: set[str] = field(default_factory=set)
    # By skill and version, when a process of it first drained.
    drained: dict[tuple[str, str], float] = field(default_factory=dict)
    store_outages: list[tuple[float, float]] = field(default_factory=list)
    # Times in which one gateway alone could not reach the store.
    cut_offs: list[tuple[float, float]] = field(default_factory=list)
    # Every document of rollout counts that a gateway published, with its skill.
    counts: list[tuple[str, bytes]] = field(default_factory=list)
    killed_gateways: set[str] = field(default_factory=set)
    # By trace id, the rows of the audit log that give a call's end.
    audited: Counter[str] = field(default_factory=Counter)
    left_behind: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    # The time, the request that it concerns if any, and what happened.
    events: list[tuple[float, Request | None, str]] = field(default_factory=list)

    def store_failed(self, since: float, until: float) -> bool:
        # A gateway takes up to a probe's time to learn that the store is back.
        failures = self.store_outages + self.cut_offs
        return any(start <= until and since <= end + 0.6 for start, end in failures)

    def version(self, skill: str, number: str) -> Version:
        return next(v for v in self.versions[skill] if v.contract.version == number)
