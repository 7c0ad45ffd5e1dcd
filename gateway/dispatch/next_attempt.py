"""Decides what a call does next, from the outcomes of its attempts so far. No I/O.

At most once: nothing follows a write that may have started, and no write follows any other attempt
that may have changed something. The effect is that of the version which ran, since versions of one
skill may differ in it. Only reads ever run side by side.

Bounded work: every attempt after the first needs the retry budget, a call runs at most three times,
and after two processes have died under it, it is not sent to a third.
"""

from collections.abc import Sequence

from msgspec import Struct

from skillway.contracts.contract import Contract, Effect
from skillway.gateway.calls.outcome import AttemptOutcome, Ending, started_effect
from skillway.gateway.calls.plan import Plan
from skillway.gateway.dispatch.retry_budget import MOST_SAVED

MOST_RUNS = 3
MOST_DEATHS = 2
# Slow reads are hedged only while half of the budget is left, which keeps the rest for retries.
_BUDGET_TO_HEDGE = MOST_SAVED / 2
# These endings are not retried, because no other instance would answer differently.
_FINAL = (Ending.REJECTED, Ending.TOO_LARGE, Ending.NO_ROOM)


class UnderWay(Struct, frozen=True):
    contract: Contract
    started_at: float


class Try(Struct, frozen=True):
    """Send the call to an untried instance, of the first of these versions that has any."""

    versions: Sequence[Contract]


class Wait(Struct, frozen=True):
    """Decide again when an attempt ends, or at this time."""

    until: float | None = None


class Finish(Struct, frozen=True):
    """Make no further attempt."""


def next_attempt(
    plan: Plan,
    outcomes: Sequence[AttemptOutcome],
    under_way: Sequence[UnderWay],
    budget: float,
    answer_by: float,
    now: float,
) -> Try | Wait | Finish:
    if any(outcome.answered for outcome in outcomes):
        return Finish()
    if now >= answer_by:
        return Wait() if under_way else Finish()
    if under_way:
        return _hedge(plan, outcomes, under_way, budget, answer_by, now)
    if outcomes and (budget < 1 or _exhausted(outcomes, 0)):
        return Finish()
    versions = _allowed(plan, outcomes)
    return Try(versions) if versions else Finish()


def is_final(outcomes: Sequence[AttemptOutcome]) -> bool:
    """Whether no attempt may follow these, whatever the plan."""
    answered = any(outcome.answered for outcome in outcomes)
    return answered or started_effect(outcomes) is Effect.WRITE or _exhausted(outcomes, 0)


def deaths(outcomes: Sequence[AttemptOutcome]) -> int:
    return sum(outcome.ending is Ending.LOST for outcome in outcomes)


def _hedge(
    plan: Plan,
    outcomes: Sequence[AttemptOutcome],
    under_way: Sequence[UnderWay],
    budget: float,
    answer_by: float,
    now: float,
) -> Try | Wait:
    """A read that has used half of its time is also sent to another instance."""
    slow = under_way[0]
    if len(under_way) > 1 or slow.contract.effect != Effect.READ:
        return Wait()
    halfway = (slow.started_at + answer_by) / 2
    if now < halfway:
        return Wait(halfway)
    if budget < _BUDGET_TO_HEDGE or _exhausted(outcomes, 1):
        return Wait()
    # The call itself may be what is slow, so a hedge never moves it onto a canary.
    versions = [
        contract
        for contract in _stable_first(plan, _allowed(plan, outcomes))
        if contract.effect == Effect.READ
        and contract.version in (plan.stable, slow.contract.version)
    ]
    if plan.previous and plan.previous in plan.versions:
        versions.insert(0, plan.previous)
    return Try(versions) if versions else Wait()


def _exhausted(outcomes: Sequence[AttemptOutcome], under_way: int) -> bool:
    """Whether the limits forbid another attempt. One under way counts as a run and as a death."""
    return (
        sum(outcome.ran for outcome in outcomes) + under_way >= MOST_RUNS
        or deaths(outcomes) + under_way >= MOST_DEATHS
        or any(outcome.ending in _FINAL for outcome in outcomes)
    )


def _allowed(plan: Plan, outcomes: Sequence[AttemptOutcome]) -> Sequence[Contract]:
    if not any(outcome.ran for outcome in outcomes):
        return plan.versions
    # Only its job may run a durable skill again, since that replays its steps.
    if plan.contract.durable:
        return ()
    # Another instance of the same version would break its contract in the same way.
    broken = [o.contract for o in outcomes if o.ending is Ending.INVALID_OUTPUT]
    versions = safe_after(started_effect(outcomes), plan.versions)
    ordered = _stable_first(plan, [contract for contract in versions if contract not in broken])
    # The last run is kept for the version before a watched promotion.
    if sum(outcome.ran for outcome in outcomes) == MOST_RUNS - 1:
        ordered.sort(key=lambda contract: contract is not plan.previous)
    return ordered


def safe_after(started: Effect, versions: Sequence[Contract]) -> tuple[Contract, ...]:
    """The versions that may still run, once a handler with this effect may have started."""
    if started is Effect.WRITE:
        return ()
    return tuple(c for c in versions if started is Effect.READ or c.effect != Effect.WRITE)


def _stable_first(plan: Plan, versions: Sequence[Contract]) -> list[Contract]:
    """After a canary has failed, the stable version is the likelier to work."""
    return sorted(versions, key=lambda contract: contract.version != plan.stable)
