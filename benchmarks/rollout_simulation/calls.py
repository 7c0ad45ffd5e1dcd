"""The records of simulated calls. Building each only once makes millions of calls affordable."""

import math
import random
import statistics
from functools import cache, reduce

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.contracts.rollout import Rollout, RolloutState
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.telemetry.signals import Outcome, outcome_of

STABLE = Contract("tool", "1.0.0", "A tool.", {}, effect=Effect.READ)
CANARY = Contract("tool", "1.1.0", "A reworded tool.", {}, effect=Effect.READ)
FAULTS, INVALID_OUTPUT, SKILL_ERRORS, BAD_ARGUMENTS = 0.01, 0.001, 0.05, 0.03
CALLS_PER_SECOND = 10

_ROLLOUT = Rollout(CANARY.version, RolloutState.RUNNING, "", STABLE.version)
_ENDINGS = {
    None: (Ending.SUCCEEDED, Blame.NOBODY),
    Code.SKILL_CRASHED: (Ending.CRASHED, Blame.INSTANCE),
    Code.INVALID_OUTPUT: (Ending.INVALID_OUTPUT, Blame.VERSION),
    Code.SKILL_ERROR: (Ending.ANSWERED, Blame.NOBODY),
}


def attempt_of(
    contract: Contract, code: Code | None, seconds: float = 0, at: float = 0
) -> AttemptOutcome:
    return AttemptOutcome(contract, "instance", at, seconds, *_ENDINGS[code], True)


def record_of(
    canary: bool, code: Code | None = None, seconds: float = 0, revision: int | None = 1
) -> CallRecord:
    """A call by a model that was shown the version."""
    contract = CANARY if canary else STABLE
    error = code and Failure(code, Stage.EXECUTE, "")
    return CallRecord(
        id="",
        trace_id="",
        call=Call(Requester(NOBODY), contract.name, "{}"),
        result=Result(contract.name, "", error=error, version=contract.version),
        started_at=0,
        seconds=seconds,
        plan=Plan(contract, (contract,), Draw(revision, pinned=True), STABLE.version),
        arguments_json="{}",
        attempts=() if code is Code.INVALID_ARGUMENTS else (attempt_of(contract, code, seconds),),
    )


@cache
def possible_records(canary: bool, faults: float) -> list[CallRecord]:
    """A list of records, each of them equally likely."""
    size = 10_000
    rates = {
        Code.SKILL_CRASHED: faults,
        Code.INVALID_ARGUMENTS: BAD_ARGUMENTS,
        Code.INVALID_OUTPUT: INVALID_OUTPUT,
        Code.SKILL_ERROR: SKILL_ERRORS,
    }
    records = []
    for code, rate in rates.items():
        records += [record_of(canary, code)] * min(round(rate * size), size - len(records))
    successes = size - len(records)
    # Latency is log-normal, with a median of 80 ms.
    spread = [statistics.NormalDist(0, 0.5).inv_cdf((n + 0.5) / 500) for n in range(500)]
    timed = [record_of(canary, None, 0.08 * math.exp(each)) for each in spread]
    return records + [timed[n * 500 // successes] for n in range(successes)]


@cache
def possible_outcomes(canary: bool, faults: float, session_calls: int = 1) -> list[Outcome]:
    """Equally likely outcomes: of single calls, or of a large sample of sessions."""
    if session_calls == 1:
        found = (outcome_of(_ROLLOUT, record) for record in possible_records(canary, faults))
        return [outcome for outcome in found if outcome]
    calls, draw = possible_outcomes(canary, faults), random.Random(faults)
    return [reduce(Outcome.joined, draw.choices(calls, k=session_calls)) for _ in range(20_000)]
