"""The invariants of docs/architecture.md, checked against what really happened.

Nothing here asks the product's own rules. A check that did would share their mistakes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from skillway.contracts import documents
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code
from skillway.contracts.rollout import Source
from skillway.contracts.route import Route
from skillway.gateway.rollout.counts import Counts
from skillway.gateway.routing.router import SIDE_BY_SIDE_SECONDS
from tools.simulation import job_invariants
from tools.simulation.gateway import RATE_LIMIT
from tools.simulation.history import Attempt, Finding, History, Request

# The slowest that the store gives a pin.
_LONGEST_READ_SECONDS = 0.4
# The slowest message, or the slowest greeting on a stream.
_LATEST_START_SECONDS = 1
_FAULTS = (Code.UNAVAILABLE, Code.TIMEOUT, Code.OVERLOADED, Code.SKILL_CRASHED)


@dataclass(frozen=True, slots=True)
class Violation:
    invariant: str
    problem: str
    requests: list[Request]


def at_most_once(history: History) -> Iterator[Finding]:
    yield from job_invariants.at_most_once(history)
    runs: defaultdict[object, list[Attempt]] = defaultdict(list)
    for attempt in (attempt for attempt in history.attempts if attempt.started):
        request = attempt.request
        if attempt.started_again and attempt.effect is Effect.WRITE:
            yield f"{attempt} started twice", [request]
        earlier = runs[
            (request.caller, request.user, request.skill, request.key) if request.key else request
        ]
        for other in earlier:
            changed = other.effect is not Effect.READ
            if other.effect is Effect.WRITE or (changed and attempt.effect is Effect.WRITE):
                yield f"{attempt} started after {other}", [other.request, request]
        earlier.append(attempt)


def the_truth(history: History) -> Iterator[Finding]:
    yield from _late_starts(history)
    yield from job_invariants.the_truth(history)
    for request in history.requests:
        if request.result is None:
            continue
        if any(record.replayed for record in request.records):
            yield from _false_replay(history, request)
            continue
        if (error := request.result.error) is None:
            if not any(
                a.finished and a.version.contract.version == request.result.version
                for a in request.attempts
            ):
                yield "it is told of a success that no handler had", [request]
            continue
        changes = {attempt.effect for attempt in _all_runs(request)} - {Effect.READ}
        claims = ("nothing was done", "call was not run", f"{request.skill} has not run")
        if changes and any(words in error.message.lower() for words in claims):
            yield "it is told that nothing was done, but a handler ran", [request]
        if error.retryable and Effect.WRITE in changes:
            yield "it is told to try again, but a write ran", [request]
        if error.retryable and changes and _repeat_may_write(history, request):
            yield "it is told to try again, but the repeat could reach a write", [request]
        warnings = ("in effect", "taken effect", "part of its work")
        if _has_unreversed_step(request) and not any(words in error.message for words in warnings):
            yield "it is not told that a step is still in effect", [request]


def _late_starts(history: History) -> Iterator[Finding]:
    """A caller that is told to check whether its call took effect must be able to."""
    for attempt in history.attempts:
        if attempt.started and attempt.arrived_at > attempt.failed_at + _LATEST_START_SECONDS:
            yield f"{attempt} started long after its gateway had given up", [attempt.request]


def the_right_version(history: History) -> Iterator[Finding]:
    for attempt in history.attempts:
        request, number = attempt.request, attempt.version.contract.version
        asked = "1" if request.parent else request.version
        if "note" in request.arguments and not attempt.version.takes_note:
            yield f"{attempt} does not take its arguments", [request]
        if all(route.is_disabled(number) for route in attempt.routes) and not request.copy:
            yield f"{attempt} is disabled", [request]
        if asked and not _is_of(number, asked):
            yield f"{attempt} is not the version {asked} that it asked for", [request]
        if asked and "." in asked:
            continue
        if other := _on_the_other_side(history, attempt):
            yield f"{attempt} is of another build than {other}", [other.request, request]
        if not any(_is_open(history, attempt, route, asked) for route in attempt.routes):
            yield f"{attempt} has no weight, and may not stand in", [request]
        if not asked and attempt.version.unit not in _units_known(history, attempt):
            yield f"{attempt} counts in a unit that its caller does not know", [request]


def no_caller_steers_another(history: History) -> Iterator[Finding]:
    for request in (r for r in history.requests if r.attempts and len(r.records) == 1):
        first, plan = request.attempts[0], request.records[0].plan
        assigned = plan.contract.version
        if first.version.contract.version == assigned or len(first.routes) > 1:
            continue
        if assigned in first.reachable and (history.calm or assigned == first.routes[0].stable):
            yield f"it went to {first}, although {assigned} was up", [request]
    if not history.calm:
        return
    for request in filter(_is_plain, history.requests):
        error = request.result and request.result.error
        if error and error.code in _FAULTS and _stable_stayed_up(history, request):
            yield f"it ends in {error.code}, but nothing was wrong except a caller", [request]
    for skill, document in history.counts:
        counts = documents.decode("counts", document, Counts)
        outcomes = (o for o, _ in (*counts.calls, *counts.named_sessions, *counts.other_sessions))
        # A workflow is rightly blamed for its steps' refusals.
        if skill == "pay" and any("faults" in outcome.bad for outcome in outcomes):
            calls = [request for request in history.requests if request.skill == skill]
            yield "a rollout counts a fault, but nothing was wrong except a caller", calls


def own_calls_are_free(history: History) -> Iterator[Finding]:
    spent: Counter[tuple[str, str, str]] = Counter()
    for request in history.requests:
        free = request.copy or request.compensation
        whose = request.gateway, request.caller, request.skill
        error = request.result and request.result.error
        if error and error.code is Code.RATE_LIMITED and (free or spent[whose] < RATE_LIMIT):
            same = [r for r in history.requests if (r.gateway, r.caller, r.skill) == whose]
            yield f"{request} is over a rate limit that its caller has not used up", same
        spent[whose] += not free


def bounded_work(history: History) -> Iterator[Finding]:
    retries: Counter[tuple[str, str]] = Counter()
    calls = Counter((request.gateway, request.skill) for request in history.requests)
    for request in (request for request in history.requests if request.attempts):
        if sum(attempt.started for attempt in request.attempts) > 3:
            yield "it ran more than three times", [request]
        last, whose = request.attempts[-1], (request.gateway, request.skill)
        if sum(attempt.lost_at <= last.at for attempt in request.attempts[:-1]) > 1:
            yield "two processes died under it, and it was sent to a third", [request]
        retries[whose] += len(request.attempts) - 1
        earned = 512 + calls[whose] / 5 + 10 * (last.at - history.requests[0].at + 2)
        if retries[whose] > earned:
            yield f"it is one of {retries[whose]} retries, on a budget of {earned:.0f}", [request]
            return


def one_record(history: History) -> Iterator[Finding]:
    for request in history.requests:
        rows = history.audited[request.trace_id]
        if rows > request.records_due or (
            rows < request.records_due and request.gateway not in history.killed_gateways
        ):
            yield f"it left {rows} records, not {request.records_due}", [request]
    for what in history.left_behind:
        yield f"{what} was left behind", history.requests
    for error in history.errors:
        yield f"the gateway met an error that it did not expect:\n{error}", history.requests


INVARIANTS: dict[str, Callable[[History], Iterator[Finding]]] = {
    "at most once": at_most_once,
    "the truth": the_truth,
    "the right version": the_right_version,
    "no caller steers another": no_caller_steers_another,
    "the gateway's own calls are free": own_calls_are_free,
    "bounded work": bounded_work,
    "one record": one_record,
    "jobs end": job_invariants.jobs_end,
}


def violations(history: History) -> list[Violation]:
    return [
        Violation(name, problem, requests)
        for name, check in INVARIANTS.items()
        for problem, requests in check(history)
    ]


def _false_replay(history: History, repeat: Request) -> Iterator[Finding]:
    """A repeat gets the result of a call with its key and arguments, or is told of the doubt."""
    if repeat.result.error and repeat.result.error.code is Code.OUTCOME_UNKNOWN:
        return
    first = history.requests[int(repeat.result.trace_id, 16) - 1]
    fields = attrgetter("caller", "user", "skill", "key", "arguments")
    if fields(first) != fields(repeat):
        yield f"it is given the result of {first}, which is another call", [first, repeat]
    elif repeat.result.error is None and not any(attempt.finished for attempt in first.attempts):
        yield "it is given a success that no handler had", [first, repeat]


def _all_runs(request: Request) -> Iterator[Attempt]:
    for attempt in (attempt for attempt in request.attempts if attempt.started):
        yield attempt
        for step in attempt.steps:
            yield from _all_runs(step)


def _is_plain(request: Request) -> bool:
    special = request.version or request.timeout or request.session or request.copy
    return request.skill == "pay" and not special and "provokes" not in request.arguments


def _stable_stayed_up(history: History, request: Request) -> bool:
    route = request.last_route
    drained = any(skill == request.skill for skill, _ in history.drained)
    return not (drained or route.disabled or route.retired) and route.stable == "1.0.0"


def _has_unreversed_step(request: Request) -> bool:
    done = Counter(
        step.compensation
        for attempt in request.attempts
        for step in attempt.steps
        if any(run.finished and run.effect is not Effect.READ for run in step.attempts)
    )
    return done[False] > done[True]


def _repeat_may_write(history: History, request: Request) -> bool:
    asked = "1" if request.parent else request.version
    weights = request.last_route.weights.keys()
    if request.key and request.attempts:
        # Its answer is decided before its key is given back, and the route may change in between.
        weights = [n for n in weights if n in request.attempts[-1].routes[0].weights]
    reached = [n for n in weights if not asked or _is_of(n, asked)]
    if asked and "." in asked and not reached:
        reached = [attempt.version.contract.version for attempt in request.attempts]
    return any(
        history.version(request.skill, number).contract.effect == Effect.WRITE for number in reached
    )


def _is_of(number: str, asked: str) -> bool:
    """Whether it is that version, a build of it, or of that major version."""
    return number == asked or number.startswith((f"{asked}.", f"{asked}+"))


def _on_the_other_side(history: History, attempt: Attempt) -> Attempt | None:
    """The step's workflow or earlier step, if that ran on a rollout's other side for no reason."""
    parent, rollout = attempt.request.parent, attempt.routes[0].rollout
    if not (history.calm and parent and rollout and rollout.active and rollout.weight):
        return None
    earlier = (run for step in parent.steps for run in step.attempts if run.at < attempt.at)
    for other in (parent, *earlier):
        theirs = other.routes[0].rollout
        same_step = theirs and (theirs.id, theirs.step, theirs.active) == (
            rollout.id,
            rollout.step,
            True,
        )
        if (
            same_step
            and all(map(_had_both_sides, (other, attempt)))
            and _on_canary(other) != _on_canary(attempt)
        ):
            return other
    return None


def _had_both_sides(attempt: Attempt) -> bool:
    route, *later = attempt.routes
    usable = route.weights.keys() <= attempt.reachable and not (later or route.disabled)
    return usable and not route.rollout.breaking and attempt is attempt.request.attempts[0]


def _on_canary(attempt: Attempt) -> bool:
    return attempt.version.contract.version == attempt.routes[0].rollout.canary


def _is_open(history: History, attempt: Attempt, route: Route, major: str | None) -> bool:
    number = attempt.version.contract.version
    if number in route.weights:
        return True
    if rollout := route.rollout:
        goes_first = f"user:{attempt.request.user}" in rollout.first and rollout.active
        if goes_first and rollout.source is Source.FIRST and number == rollout.canary:
            return True
        if rollout.watch_until and number == rollout.stable and attempt.effect is Effect.READ:
            return True
    # A caller that asks for an older major version gets the last one that was stable.
    if major and int(major) < int(route.stable.partition(".")[0]) and number in route.former:
        return True
    drained_at = history.drained.get((route.skill, route.stable))
    if drained_at is None or drained_at > attempt.at or route.stable in attempt.reachable:
        return False
    is_canary = route.rollout and route.rollout.active and route.rollout.canary == number
    return is_canary or number not in route.withdrawn


def _units_known(history: History, attempt: Attempt) -> set[str]:
    """A session knows what it was shown. Any other caller knows the stable version."""
    request = attempt.request
    if request.shown and not (
        _reads_without_store(history, attempt)
        or _lags_behind(attempt)
        or _follows_a_refusal(history, request)
    ):
        return {request.shown.unit}
    numbers = {route.stable for route in attempt.routes}
    if request.session:
        numbers.update(number for route in attempt.routes for number in route.weights)
    return {history.version(request.skill, number).unit for number in numbers}


def _lags_behind(attempt: Attempt) -> bool:
    """Its gateway has heard neither of the version that another showed, nor of its weight."""
    number = attempt.request.shown.contract.version
    return number not in attempt.request.registered and number not in attempt.routes[0].weights


def _follows_a_refusal(history: History, request: Request) -> bool:
    """A call that starts well after a refusal in its session may be the reply to that refusal."""
    return any(
        other.session == request.session
        and other.at + SIDE_BY_SIDE_SECONDS <= request.at + _LONGEST_READ_SECONDS
        and request.at <= record.started_at + record.seconds
        and "input_schema" in ((record.result.error and record.result.error.details) or {})
        for other in history.requests
        for record in other.records
    )


def _reads_without_store(history: History, attempt: Attempt) -> bool:
    """A read goes on during a store outage, and so may miss a pin that has lost its weight."""
    since, number = attempt.request.at, attempt.request.shown.contract.version
    down = history.store_failed(since, attempt.at)
    unweighted = any(number not in route.weights for route in attempt.routes)
    return down and unweighted and attempt.effect is Effect.READ
