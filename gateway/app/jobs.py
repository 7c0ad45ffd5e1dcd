"""Builds jobs in two stages, since the call path needs their intake and the rest needs the path."""

from dataclasses import dataclass
from functools import partial

from skillway.clock import Clock
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.app.call_path import CallPath
from skillway.gateway.jobs.approvals import JobApprovals
from skillway.gateway.jobs.attempt_log import AttemptLog
from skillway.gateway.jobs.call_builder import CallBuilder
from skillway.gateway.jobs.calls import JobCalls
from skillway.gateway.jobs.children import ChildJobs
from skillway.gateway.jobs.durable import DurableLeg
from skillway.gateway.jobs.durable_steps import DurableSteps
from skillway.gateway.jobs.engine import Engine
from skillway.gateway.jobs.intake import JobIntake
from skillway.gateway.jobs.leg import LatestProgress, RunningLeg
from skillway.gateway.jobs.plain import PlainLeg
from skillway.gateway.jobs.scheduler import Scheduler
from skillway.gateway.jobs.service import Jobs
from skillway.gateway.jobs.step_runner import StepRunner
from skillway.gateway.jobs.tokens import JobTokens, TokenWaits
from skillway.gateway.jobs.watch import POLL_SECONDS, JobWatch
from skillway.gateway.store.job_journal import Journal
from skillway.gateway.store.store import Store, when_possible
from skillway.tasks import Tasks


@dataclass
class JobsBuilder:
    """Give `intake` to `build_call_path`, and then call `build` with that path."""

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
        )

    def build(self, path: CallPath, catalogue: Catalogue) -> tuple[Jobs, Scheduler]:
        store, watch, tokens, clock = self.store, self._watch, self._tokens, self.clock
        self.tasks.every(POLL_SECONDS, when_possible(watch.poll))
        scheduler = Scheduler(
            self.gateway_id,
            partial(self._build_leg, path, catalogue),
            self.intake,
            self.engine,
            watch,
            tokens,
            store.jobs,
            store.database,
            store.heartbeats,
            clock,
        )
        return Jobs(path.dispatcher, store.jobs, self.intake, watch, tokens, clock), scheduler

    def _build_leg(self, path: CallPath, catalogue: Catalogue, journal: Journal) -> RunningLeg:
        watch, tokens, clock = self._watch, self._tokens, self.clock
        leg_tasks, progress = Tasks(), LatestProgress()
        approvals = JobApprovals(self.store.held_calls)
        builder = CallBuilder(journal, self.access, catalogue, tokens, progress.report, clock)
        attempts = AttemptLog(journal, path.follower, self.tasks)
        calls = JobCalls(
            journal,
            builder,
            attempts,
            ChildJobs(self.store.jobs, watch, clock),
            approvals,
            TokenWaits(journal.request, tokens, path.policy, clock),
            path.dispatcher,
            path.capacity,
            clock,
        )
        work: DurableLeg | PlainLeg
        if journal.request.durable:
            runner = StepRunner(journal, calls, builder, attempts, leg_tasks)
            steps = DurableSteps(journal, runner, attempts, clock)
            work = DurableLeg(journal, calls, attempts, runner, steps, catalogue, leg_tasks, clock)
        else:
            work = PlainLeg(journal, calls, attempts, leg_tasks)
        return RunningLeg(
            journal, work, progress, calls, builder, approvals, watch, tokens, leg_tasks, clock
        )
