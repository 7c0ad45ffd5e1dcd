"""What jobs promise, checked against what really ran. Nothing here asks the product's own rules."""

from collections import Counter
from collections.abc import Iterator

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code
from skillway.contracts.job import JobState
from skillway.contracts.result import Result
from tools.simulation.history import Attempt, Finding, History, JobOrder, Request
from tools.simulation.job_skills import CHECKOUT, HELD, UNDO
from tools.simulation.versions import Conduct

_WARNINGS = ("in effect", "taken effect", "take effect", "part of its work")


def at_most_once(history: History) -> Iterator[Finding]:
    first: dict[object, Attempt] = {}
    approved: Counter[JobOrder] = Counter()
    for request in history.job_requests.values():
        order = _order(history, request)
        for run in (run for run in _changes(request) if run.effect is Effect.WRITE):
            other = first.setdefault((order, run.step, run.skill), run)
            if other is not run:
                yield f"a job's {run} started after {other}", [other.request, request]
            elif run.skill == HELD:
                approved[order] += 1
                if approved[order] > order.yeses:
                    yield f"a job's {run} started without a yes of its own", [request]


def the_truth(history: History) -> Iterator[Finding]:
    """Of each job's stored result, and of whatever its owner was told."""
    for job in history.jobs:
        if job.result:
            yield from _false_result(history, job.result, job.trace_id)
            yield from _false_doubt(history, job.result, job.trace_id)
            if job.result.error:
                yield from _forgotten_undo(history, history.job_requests[job.trace_id])
    for request in history.job_requests.values():
        if request.result:
            yield from _false_result(history, request.result, request.trace_id)


def jobs_end(history: History) -> Iterator[Finding]:
    for job in (job for job in history.jobs if not job.ended):
        request = history.job_requests[job.trace_id]
        order = _order(history, request)
        held = [n for n, skill in order.steps.items() if skill == HELD]
        unrun = set(held) - {run.step for run in _changes(request)}
        if job.state is JobState.RUNNING:
            yield "its job never ends", [request]
        elif not (unrun and job.approval_id) or order.settled & {job.id, job.approval_id}:
            yield "its job waits, but for nothing that is still to come", [request]


def _false_result(history: History, result: Result, asked_under: str) -> Iterator[Finding]:
    asking = history.job_requests[asked_under]
    # A repeat under a key is given the result of an earlier request.
    request = history.job_requests.get(result.trace_id, asking)
    order, runs, error = _order(history, asking), _changes(request), result.error
    if request.arguments != asking.arguments:
        yield f"its job has the result of {request}, which is another", [request, asking]
    done = {run.step for run in runs if run.finished and run.skill != UNDO}
    undone = {run.step for run in runs if run.finished and run.skill == UNDO}
    if {run.step for run in runs if run.skill == UNDO} - done:
        yield "its job undid a step that was never done", [request]
    if error is None:
        finished = {(run.step, run.skill) for run in request.attempts if run.finished}
        if {(0, order.skill), *order.steps.items()} - finished:
            yield "its job is a success, but a part of it was not done", [request]
        if any(run.skill == UNDO for run in runs):
            yield "its job is a success, but a step was undone", [request]
        return
    words = error.message.lower()
    if runs and any(claim in words for claim in ("nothing was done", "call was not run")):
        yield "its job says that nothing was done, but a handler ran", [request]
    if error.retryable and any(run.effect is Effect.WRITE for run in runs):
        yield "its job says to try again, but a write ran", [request]
    if order.script and done - undone and not any(warning in words for warning in _WARNINGS):
        yield "its job does not say that a step is still in effect", [request]


def _forgotten_undo(history: History, request: Request) -> Iterator[Finding]:
    """While nothing is wrong with the skills concerned, a failed job undoes each of its steps."""
    runs = _changes(request)
    undone = {run.step for run in runs if run.finished and run.skill == UNDO}
    for run in (run for run in runs if run.step and run.step not in undone):
        if not any(_was_troubled(history, request, s) for s in (CHECKOUT, UNDO, run.skill)):
            yield f"its job never tried to undo step {run.step}", [request]


def _false_doubt(history: History, result: Result, asked_under: str) -> Iterator[Finding]:
    """The death of a gateway, a broken stream or an outage of the store is no ground for doubt."""
    request = history.job_requests.get(result.trace_id) or history.job_requests[asked_under]
    if not (result.error and result.error.code is Code.OUTCOME_UNKNOWN):
        return
    order = _order(history, request)
    sent = [a for a in request.attempts if a.effect is not Effect.READ and a.skill != CHECKOUT]
    if any(a.process in history.dead_processes or a.conduct is Conduct.HANG for a in sent):
        return
    # A gateway may die between storing an attempt and sending it, which only the process can tell.
    reached = {attempt.step for attempt in request.attempts}
    unsent = {skill for number, skill in order.steps.items() if number not in reached}
    if not unsent.isdisjoint(history.dead_processes.values()):
        return
    # A plain write cannot be stopped, and a checkout may have nowhere to run.
    if _was_troubled(history, request, CHECKOUT) if order.script else order.cancel_sent and sent:
        return
    yield "its job is in doubt, but every process could say what it did", [request]


def _was_troubled(history: History, request: Request, skill: str) -> bool:
    """A process of the skill died or drained, an operator changed its route, or it misbehaved."""
    conducts = {attempt.conduct for attempt in request.attempts if attempt.skill == skill}
    return (
        skill in (*history.dead_processes.values(), *history.commanded)
        or any(drained == skill for drained, _ in history.drained)
        or bool(conducts - {Conduct.ANSWER, Conduct.SLOW})
    )


def _order(history: History, request: Request) -> JobOrder:
    return history.job_orders[request.arguments["amount"]]


def _changes(request: Request) -> list[Attempt]:
    """The runs that could change something. A checkout does so only through its steps."""
    return [
        run
        for run in request.attempts
        if run.started and run.effect is not Effect.READ and run.skill != CHECKOUT
    ]
