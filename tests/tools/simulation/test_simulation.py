"""The short run of the simulation, and a planted bug for each invariant that it must catch."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from grpc import StatusCode

from skillway.authoring.branches import Branches
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import Blame, Ending
from skillway.gateway.dispatch import attempts, failures, idempotency, next_attempt
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.dispatch.following import Follower
from skillway.gateway.dispatch.leases import Leases
from skillway.gateway.dispatch.retry_budget import RetryBudget
from skillway.gateway.dispatch.sender import Delivery, failed
from skillway.gateway.jobs.scheduler import Scheduler
from skillway.gateway.jobs.step_runner import StepRunner
from skillway.gateway.routing import router, stand_in
from skillway.gateway.routing.choice import Choice
from skillway.gateway.routing.planning import Drawing
from skillway.gateway.store.job_journal import Journal
from skillway.gateway.upstream import call_stream
from skillway.gateway.upstream.balancer import Balancer
from skillway.skill_services.served_stream import ServedStream
from tools.simulation.invariants import INVARIANTS, violations
from tools.simulation.report import report
from tools.simulation.scenario import has_jobs, simulate

SHORT_RUN = range(400)


def retry_by_the_last_versions_effect(patch):
    """An idempotent canary commits and crashes, and the call is sent on to a stable write."""
    patch.setattr(
        next_attempt, "safe_after", lambda ran, versions: () if ran is Effect.WRITE else versions
    )


def free_the_key_after_any_error(patch):
    async def end(self, lease, result, outcomes):
        await self._leases.release(lease, Effect.READ)

    patch.setattr(idempotency.Idempotency, "end", end)


def call_every_failure_retryable(patch):
    real = failures._failure
    patch.setattr(failures, "_failure", lambda *given: replace(real(*given), retryable=True))


def say_nothing_of_a_workflows_steps(patch):
    patch.setattr(failures, "_account", lambda *_: "")


def replay_for_any_arguments(patch):
    patch.setattr(idempotency, "fingerprint", lambda _: "")


def revert_over_a_breaking_change(patch):
    real = stand_in._may_stand_in
    patch.setattr(
        stand_in,
        "_may_stand_in",
        lambda view, route, old, since: (
            old.version in route.former or real(view, route, old, since)
        ),
    )


def forget_what_a_session_was_shown(patch):
    patch.setattr(Choice, "misleads", lambda *_: False)


def draw_each_step_of_a_workflow_anew(patch):
    real = router.plan_call
    patch.setattr(
        router, "plan_call", lambda c, drawing, *rest: real(c, Drawing(pin=drawing.pin), *rest)
    )


def blame_the_instance_for_a_short_deadline(patch):
    real = attempts.blame_for
    patch.setattr(
        attempts,
        "blame_for",
        lambda ending, *rest: Blame.INSTANCE if ending is Ending.TIMED_OUT else real(ending, *rest),
    )


def let_an_impatient_caller_eject_the_stable_version(patch):
    blame_the_instance_for_a_short_deadline(patch)
    real = Balancer.pick
    patch.setattr(
        Balancer,
        "pick",
        lambda self, c, tried, _, named, **more: real(self, c, tried, "", named, **more),
    )


def count_compensations_against_the_rate_limit(patch):
    patch.setattr(Call, "purpose", property(lambda _: Purpose.CALLER))


def try_a_third_process(patch):
    patch.setattr(next_attempt, "MOST_DEATHS", 3)


def retry_for_free(patch):
    patch.setattr(RetryBudget, "spend", lambda *_: None)


def record_no_abandoned_call(patch):
    real = Dispatcher._end

    patch.setattr(Dispatcher, "_end", lambda self, record: record.abandoned or real(self, record))


def hold_leases_for_ever(patch):
    patch.setattr(Leases, "drop", lambda *_: None)


def take_every_call_on_a_broken_stream_for_unsent(patch):
    real = call_stream._fail

    def fail(answer, status):
        if status is StatusCode.UNAVAILABLE and not answer.done():
            answer.set_exception(call_stream.NotSent())
        real(answer, status)

    patch.setattr(call_stream, "_fail", fail)


def start_calls_however_long_they_waited(patch):
    real = ServedStream._serve

    def serve(self, call):
        call.deadline = math.inf
        return real(self, call)

    patch.setattr(ServedStream, "_serve", serve)


def ignore_the_epoch(patch):
    """A gateway that was taken for dead goes on writing the job's record, and so sending steps."""
    real_init, real_write = Journal.__init__, Journal._write

    def init(self, *given):
        real_init(self, *given)
        self._own = self._own[:1]

    async def write(self, *given):
        # The numbers of the writes would stop it too.
        self._writes = 10**9
        await real_write(self, *given)

    patch.setattr(Journal, "__init__", init)
    patch.setattr(Journal, "_write", write)


def send_an_unresolved_attempt_anew(patch):
    async def follow(*_):
        return Delivery(Ending.REFUSED, Failure(Code.UNAVAILABLE, Stage.EXECUTE, ""), ran=False)

    patch.setattr(Follower, "follow", follow)


def never_ask_a_process_what_it_did(patch):
    async def follow(*_):
        return failed(Ending.LOST, Code.OUTCOME_UNKNOWN)

    patch.setattr(Follower, "follow", follow)


def drop_the_compensations(patch):
    patch.setattr(StepRunner, "compensate", do_nothing)


def wait_for_no_slow_branch(patch):
    patch.setattr(Branches, "may_compensate", False)


def take_over_no_jobs(patch):
    patch.setattr(Scheduler, "_take_over", do_nothing)


async def do_nothing(*_):
    pass


PLANTED_IN_JOBS = [
    (ignore_the_epoch, "at most once", "started after"),
    (send_an_unresolved_attempt_anew, "at most once", "started after"),
    (never_ask_a_process_what_it_did, "the truth", "in doubt"),
    (drop_the_compensations, "the truth", "never tried to undo"),
    (wait_for_no_slow_branch, "the truth", "never tried to undo"),
    (take_over_no_jobs, "jobs end", "never ends"),
]
PLANTED = [
    *PLANTED_IN_JOBS,
    (take_every_call_on_a_broken_stream_for_unsent, "at most once", "started twice"),
    (start_calls_however_long_they_waited, "the truth", "long after"),
    (retry_by_the_last_versions_effect, "at most once", "started after"),
    (free_the_key_after_any_error, "at most once", "started after"),
    (call_every_failure_retryable, "the truth", "try again"),
    (say_nothing_of_a_workflows_steps, "the truth", "still in effect"),
    (replay_for_any_arguments, "the truth", "another call"),
    (revert_over_a_breaking_change, "the right version", "unit"),
    (forget_what_a_session_was_shown, "the right version", "unit"),
    (draw_each_step_of_a_workflow_anew, "the right version", "another build"),
    (blame_the_instance_for_a_short_deadline, "no caller steers another", "counts a fault"),
    (let_an_impatient_caller_eject_the_stable_version, "no caller steers another", "was up"),
    (count_compensations_against_the_rate_limit, "the gateway's own calls are free", "limit"),
    (try_a_third_process, "bounded work", "a third"),
    (retry_for_free, "bounded work", "budget"),
    (record_no_abandoned_call, "one record", "0 records"),
    (hold_leases_for_ever, "one record", "a lease"),
]


def test_the_short_run_breaks_no_invariant():
    for history in map(simulate, SHORT_RUN):
        for violation in violations(history):
            pytest.fail(report(history, violation))


def test_each_invariant_has_a_planted_bug():
    assert {invariant for _, invariant, _ in PLANTED} == INVARIANTS.keys()


@pytest.mark.parametrize(("plant", "invariant", "problem"), PLANTED)
@pytest.mark.slow
def test_the_short_run_catches_a_planted_bug(monkeypatch, plant, invariant, problem):
    plant(monkeypatch)
    in_jobs = (plant, invariant, problem) in PLANTED_IN_JOBS
    for history in map(simulate, filter(has_jobs, SHORT_RUN) if in_jobs else SHORT_RUN):
        for violation in violations(history):
            if violation.invariant == invariant and problem in violation.problem:
                told = report(history, violation)
                print(told)
                assert f"Seed {history.seed} " in told
                assert len(told.splitlines()) <= 62
                return
    pytest.fail("No history showed it.")


@pytest.mark.slow
def test_a_seed_gives_the_same_history_in_every_process():
    program = (
        "from tools.simulation.scenario import simulate\n"
        "for seed in range(1, 30): print([(at, text) for at, _, text in simulate(seed).events])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": salt}, text=True
        ).splitlines()
        for salt in ("1", "2")
    )
    assert len(first) == 29
    assert [n for n, line in enumerate(first) if line != second[n]] == []
