"""The messages that say what a job waits for, and how it ended. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Stage
from skillway.gateway.access.nesting import Impact, Step
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.approvers import waited_for
from skillway.gateway.store.held_call import HeldCall
from skillway.gateway.store.job_documents import JobRequest, StepRecord
from skillway.gateway.store.outbox import Notification

UNSTORED = Failure(Code.UNAVAILABLE, Stage.EXECUTE, "The gateway cannot reach its store.", True)


@dataclass(frozen=True, slots=True)
class Waiting:
    """A call needs an approval or a token. Its job tries again when it is woken, or at `until`."""

    failure: Failure
    until: float
    wants_token: bool = False
    # The call is a child job that has begun.
    is_job: bool = False


def approval_wait(held: HeldCall) -> Waiting:
    details: dict[str, Any] = {"expires_at": held.expires_at}
    if held.by:
        details["approvers"] = [list(group) for group in held.by]
    message = f"{held.skill} waits for {waited_for(held)}."
    failure = Failure(Code.APPROVAL_REQUIRED, Stage.CONFIRM, message, False, details, held.id)
    return Waiting(failure, held.expires_at)


def token_wait(skill: str, job_id: str, until: float) -> Waiting:
    message = (
        f"{skill} acts as its user, and waits for a live token. Sign in again, "
        f"and resume the job {job_id}."
    )
    return Waiting(Failure(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message), until, wants_token=True)


def of_waits(request: JobRequest, waits: list[Waiting]) -> Waiting:
    """Combines the waits of a job's calls into the job's own."""
    first = waits[0].failure
    failure = replace(first, details={**(first.details or {}), "job_id": request.id})
    return Waiting(failure, min(w.until for w in waits), any(w.wants_token for w in waits))


def stopped(skill: str) -> Failure:
    return Failure(
        Code.CANCELLED, Stage.EXECUTE, f"{skill} was not run, since its job has stopped."
    )


def cancelled(skill: str, more: str = "") -> Failure:
    return Failure(Code.CANCELLED, Stage.EXECUTE, f"{skill} was cancelled. {more}".strip())


def cancelled_too_late(skill: str) -> Failure:
    message = (
        f"{skill} was cancelled, but it had started and cannot be stopped, so it may still take "
        "effect. Check before trying again."
    )
    return Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message)


def timed_out(skill: str) -> Failure:
    return Failure(Code.TIMEOUT, Stage.EXECUTE, f"{skill} ran out of time.")


def with_steps(
    failure: Failure,
    job_id: str,
    contract: Contract | None,
    records: Iterable[StepRecord],
    *,
    may_lack_compensation: bool,
) -> tuple[Failure, Impact]:
    """Adds the account of the steps to a durable job's failure, and gives the job's impact."""
    ended = [(step, step.result.error) for step in records if step.result]
    steps = [
        {"skill": step.skill, "outcome": error.code.value if error else "success"}
        for step, error in ended
        if not step.compensation
    ]
    undoing = [(step.skill, error) for step, error in ended if step.compensation]
    details = {
        **(failure.details or {}),
        "job_id": job_id,
        "steps": steps,
        "undone": [{"skill": skill} for skill, error in undoing if not error],
        "not_undone": [{"skill": skill, "error": e.to_dict()} for skill, e in undoing if e]
        + [left for _, error in ended for left in _not_undone(error)],
    }
    in_doubt = any(step["outcome"] == Code.OUTCOME_UNKNOWN for step in steps)
    code = Code.OUTCOME_UNKNOWN if in_doubt else failure.code
    failure = replace(
        failure, code=code, details=details, retryable=failure.retryable and not ended
    )
    if contract is None:
        return failure, Impact.UNKNOWN
    # If a compensation may be missing, the number that ran is no proof that every step is undone.
    left = tuple(
        Step(step.skill, Impact(step.impact), step.compensation)
        for step, _ in ended
        if not (step.compensation and may_lack_compensation)
    )
    whole = AttemptOutcome(
        contract, "", 0, 0, Ending.ANSWERED, Blame.NOBODY, True, "", failure, left
    )
    impact = Impact.NONE if whole.undid_its_steps and not in_doubt else Impact.UNKNOWN
    return failures.with_account(failure, [whole], whole), impact


def _not_undone(error: Failure | None) -> list[Any]:
    """The failed compensations that a nested workflow lists in its error."""
    listed = ((error and error.details) or {}).get("not_undone")
    return listed if isinstance(listed, list) else []


def notification(request: JobRequest, version: str, failure: Failure, now: float) -> Notification:
    """The failure's own message may quote arguments or results, so it is left out."""
    reason = f"The job {request.id} of {request.caller} ended in {failure.code}."
    if (failure.details or {}).get("not_undone"):
        reason += " A compensation failed, so a step is still in effect."
    data = {"reason": reason, "id": request.id, "version": version}
    path = {"path": f"#/traces/{request.trace_id}"}
    return Notification(f"job {request.id}", "job.failed", now, [request.skill], data | path)
