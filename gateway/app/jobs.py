"""Builds jobs. Their intake is a part of the call path, and the rest stands on top of that."""

from dataclasses import dataclass

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.jobs.approvals import JobApprovals
from skillway.gateway.jobs.engine import Engine
from skillway.gateway.jobs.intake import JobIntake
from skillway.gateway.jobs.parts import CallParts
from skillway.gateway.jobs.scheduler import Scheduler
from skillway.gateway.jobs.service import Jobs
from skillway.gateway.jobs.tokens import JobTokens
from skillway.gateway.jobs.watch import POLL_SECONDS, JobWatch
from skillway.gateway.store.store import Store, when_possible
from skillway.tasks import Tasks


@dataclass
class JobsBuilder:
    gateway_id: str
    engine: Engine
    access: Access
    store: Store
    tasks: Tasks
    clock: Clock

    def __post_init__(self) -> None:
        records = self.store.jobs
        self._watch, self._tokens = JobWatch(records, self.clock), JobTokens(self.clock)
        self.intake = JobIntake(
            self.gateway_id,
            records,
            self.engine,
            self._watch,
            self._tokens,
            self.access,
            self.tasks,
            self.clock,
        )

    def build(
        self, path: CallPath, follower: Follower, catalogue: Catalogue
    ) -> tuple[Jobs, Scheduler]:
        store, tasks, clock = self.store, self.tasks, self.clock
        parts = CallParts(
            path.dispatcher,
            follower,
            self.access,
            path.policy,
            catalogue,
            path.capacity,
            JobApprovals(store.held_calls),
            store.jobs,
            self._watch,
            self._tokens,
            tasks,
            clock,
        )
        tasks.every(POLL_SECONDS, when_possible(self._watch.poll))
        return (
            Jobs(path.dispatcher, store.jobs, self.intake, self._watch, self._tokens, clock),
            Scheduler(
                self.gateway_id, parts, self.intake, self.engine, store.database, store.heartbeats
            ),
        )
