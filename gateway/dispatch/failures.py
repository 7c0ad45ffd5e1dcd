"""Whether a failed attempt may be followed by another, and what the caller is told. No I/O."""

from dataclasses import replace

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Stage

_FAULTS = (Code.SKILL_CRASHED, Code.OUTCOME_UNKNOWN, Code.TIMEOUT)
_FAIR_SECONDS = 0.5


def may_retry(contract: Contract, failure: Failure, ran: bool) -> bool:
    if not ran:
        return failure.code is not Code.INVALID_ARGUMENTS
    return repeatable(contract) and (failure.code in _FAULTS or failure.code is Code.INVALID_OUTPUT)


def repeatable(contract: Contract) -> bool:
    return contract.effect != Effect.WRITE


def blames_instance(
    failure: Failure | None, ran: bool, seconds: float, timeout: float
) -> bool | None:
    """For the breaker, of an attempt that had `seconds`. None where it says nothing either way."""
    if failure is None or failure.code is Code.SKILL_ERROR:
        return False
    if failure.code is Code.TIMEOUT:
        # Or a caller with next to no time could eject healthy instances.
        return seconds >= min(timeout / 2, _FAIR_SECONDS) or None
    if failure.code in _FAULTS or (failure.code is Code.UNAVAILABLE and not ran):
        return True
    return None


def for_caller(contract: Contract, failure: Failure, trace_id: str) -> Failure:
    """Worded so that a model can pass it on to its user."""
    name, safe = contract.name, repeatable(contract)
    if failure.code is Code.SKILL_CRASHED:
        advice = "" if safe else " It may have done part of its work: check before trying again."
        message = f"{name} failed with an internal error.{advice} Trace id: {trace_id}."
        return replace(failure, message=message, retryable=safe)
    if failure.code in (Code.TIMEOUT, Code.OUTCOME_UNKNOWN) and not safe:
        return replace(outcome_unknown(name), details=failure.details)
    if failure.code is Code.TIMEOUT:
        return replace(timed_out(name), details=failure.details)
    if failure.code in (Code.OUTCOME_UNKNOWN, Code.UNAVAILABLE):
        return replace(unavailable(name), stage=Stage.EXECUTE, details=failure.details)
    return failure


def outcome_unknown(skill: str) -> Failure:
    message = (
        f"{skill} was started but did not report back, so it may or may not have taken effect. "
        "Check before trying again."
    )
    return Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)


def timed_out(skill: str) -> Failure:
    return Failure(Code.TIMEOUT, Stage.EXECUTE, f"{skill} did not answer in time.", retryable=True)


def unavailable(skill: str) -> Failure:
    message = f"{skill} is not available right now. Please try again in a little while."
    return Failure(Code.UNAVAILABLE, Stage.ROUTE, message, retryable=True)
