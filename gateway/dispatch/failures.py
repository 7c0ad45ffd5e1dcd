"""Turns a call's outcomes into what its caller is told. No I/O.

Every statement holds for the whole call. `retryable` is true only if nothing but reads may have
started, or if all that started is idempotent and a repeat cannot reach a write. A workflow's
failure also names what its steps did, from the gateway's own record of them.

Messages are worded so that a model can pass them on to its user.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.nesting import Impact
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.outcome import AttemptOutcome, Ending, started_effect
from skillway.gateway.dispatch.next_attempt import MOST_DEATHS, deaths

# The caller gets these failures as they are.
_PASSED_ON = (Ending.ANSWERED, Ending.REJECTED, Ending.INVALID_OUTPUT, Ending.TOO_LARGE)
_SLOW = (Ending.TIMED_OUT, Ending.CANCELLED, Ending.OVERTAKEN)
_MOST_NAMED = 20


def result_of(
    call: Call,
    trace_id: str,
    outcomes: Sequence[AttemptOutcome],
    out_of_time: bool,
    may_reach_write: Callable[[Call], bool],
) -> Result:
    skill, nested = call.skill[:80], call.requester.identity.parent is not None
    if not outcomes:
        failure = timed_out(skill) if out_of_time else unavailable(skill, nested)
        return Result(skill, trace_id, error=failure)
    # An answer wins. A later refusal must not hide that an earlier attempt ran.
    decisive = max(reversed(outcomes), key=lambda outcome: (outcome.answered, outcome.ran))
    version, instance = decisive.contract.version, decisive.instance
    if decisive.ending is Ending.SUCCEEDED:
        return Result(skill, trace_id, decisive.data_json, None, version, instance)
    started = started_effect(outcomes)
    safe = started is Effect.READ or (started is Effect.IDEMPOTENT and not may_reach_write(call))
    failure = _failure(decisive, safe, deaths(outcomes) >= MOST_DEATHS, nested, trace_id)
    failure = with_account(failure, outcomes, decisive)
    return Result(skill, trace_id, error=failure, version=version, instance=instance)


def with_account(
    failure: Failure, outcomes: Sequence[AttemptOutcome], decisive: AttemptOutcome
) -> Failure:
    """Adds to the message what a workflow's steps have left in effect."""
    account = _account(outcomes, decisive)
    return (
        replace(failure, message=f"{_sentence(failure.message)} {account}") if account else failure
    )


def outcome_unknown(skill: str) -> Failure:
    message = (
        f"{skill} was started but did not report back, so it may or may not have taken effect. "
        "Check before trying again."
    )
    return Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)


def goes_on_as_job(skill: str, job_id: str) -> Failure:
    message = (
        f"{skill} has not ended yet, and may still take effect. Do not call it again: if it was "
        f"stored, it goes on as the job {job_id}."
    )
    return Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message, details={"job_id": job_id})


def timed_out(skill: str) -> Failure:
    return Failure(Code.TIMEOUT, Stage.EXECUTE, f"{skill} did not answer in time.", retryable=True)


def unavailable(skill: str, nested: bool) -> Failure:
    """A step gets no advice, since its workflow may pass the message on as its own."""
    advice = "" if nested else " Please try again in a little while."
    message = f"{skill} is not available right now.{advice}"
    return Failure(Code.UNAVAILABLE, Stage.ROUTE, message, retryable=True)


def _failure(
    outcome: AttemptOutcome, safe: bool, killed_two: bool, nested: bool, trace_id: str
) -> Failure:
    skill, ending, given = outcome.contract.name, outcome.ending, outcome.failure
    if given and ending in _PASSED_ON:
        return replace(given, retryable=False)
    if ending is Ending.CRASHED:
        advice = "" if safe else " It may have done part of its work: check before trying again."
        message = f"{skill} failed with an internal error.{advice} Trace id: {trace_id}."
        told = Failure(Code.SKILL_CRASHED, Stage.EXECUTE, message, safe and not killed_two)
    elif not safe:
        told = outcome_unknown(skill)
    elif killed_two:
        message = (
            f"Two instances of {skill} were lost while they ran this call, which may be what stops "
            f"them. Do not send it again as it is. Trace id: {trace_id}."
        )
        told = Failure(Code.SKILL_CRASHED, Stage.EXECUTE, message)
    elif ending is Ending.CANCELLED and outcome.contract.effect != Effect.READ:
        message = (
            f"{skill} did not answer in time. It may have taken effect, and can be sent again."
        )
        told = replace(timed_out(skill), message=message)
    elif ending in _SLOW:
        told = timed_out(skill)
    elif ending is Ending.NO_ROOM:
        message = (
            f"{skill} ran, but the gateway has no room for its result (limits.bytes_in_flight)."
        )
        told = Failure(Code.OVERLOADED, Stage.OUTPUT, message, retryable=True)
    elif ending is Ending.BUSY:
        message = given.message if given and not nested else f"{skill} is too busy."
        told = Failure(Code.OVERLOADED, Stage.EXECUTE, message, retryable=True)
    else:
        told = replace(unavailable(skill, nested), stage=Stage.EXECUTE)
    return replace(told, details=given.details if given else None)


def _account(outcomes: Sequence[AttemptOutcome], decisive: AttemptOutcome) -> str:
    steps = [step for outcome in outcomes for step in outcome.steps if not step.compensation]
    done = _names(step.skill for step in steps if step.impact is Impact.DONE)
    unsure = _names(step.skill for step in steps if step.impact is Impact.UNKNOWN)
    undone = _names(_reported(decisive, "undone"))
    failed = _names(_reported(decisive, "not_undone"))
    in_part = undone and not failed and not all(o.undid_its_steps for o in outcomes)
    sentences = [
        done and (f"It had run {done}." if undone else f"Still in effect: {done}."),
        unsure and f"May have taken effect: {unsure}.",
        undone and f"{'Undone only in part,' if in_part else 'Already undone'} by {undone}.",
        "A step that had no undo of its own may still be in effect." if in_part else "",
        failed and f"The undo by {failed} failed, so what that was to undo is still in effect.",
    ]
    return " ".join(filter(None, sentences)) if done or unsure or failed else ""


def _reported(outcome: AttemptOutcome, part: str) -> list[str]:
    """The compensations that the workflow itself lists, among the skills that it may call."""
    listed: Any = ((outcome.failure and outcome.failure.details) or {}).get(part)
    names = (
        (item.get("skill") for item in listed if isinstance(item, dict))
        if isinstance(listed, list)
        else ()
    )
    return [name for name in names if isinstance(name, str) and name in outcome.contract.depends_on]


def _names(skills: Iterable[str]) -> str:
    counted = list(Counter(skills).items())
    named = [skill if n == 1 else f"{skill} ({n} times)" for skill, n in counted[:_MOST_NAMED]]
    return ", ".join(named) + (" and more" if counted[_MOST_NAMED:] else "")


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "。")) else f"{text}."
