"""Tries instances until one answers, as far as the call's effect, time and budget allow."""

import time
from collections.abc import Iterator

from opentelemetry.trace import SpanKind

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure
from skillway.contracts.result import Result
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.call import Attempt, Plan, Progress
from skillway.gateway.dispatch.fleet import Fleet, Member
from skillway.gateway.dispatch.retry_budget import RetryBudget
from skillway.gateway.dispatch.sender import Delivery, Sender
from skillway.tracing import Tracing

_MOST_RUNS = 3
_FIRST_CONNECTION_SECONDS = 1


class Attempts:
    def __init__(self, fleet: Fleet, sender: Sender, tracing: Tracing) -> None:
        self._fleet = fleet
        self._sender = sender
        self._tracing = tracing
        self._budgets: dict[str, RetryBudget] = {}

    async def run(self, progress: Progress, plan: Plan) -> Result:
        name, trace_id = plan.contract.name, progress.span.trace_id
        deadline = time.time() + plan.contract.timeout
        deadline = min(progress.call.requester.deadline or deadline, deadline)
        budget = self._budget(name)
        budget.note_call()
        order = [plan.contract, *plan.fallbacks]
        tried: list[Member] = []
        result = None
        while True:
            member = await self._pick(progress, plan, order, tried)
            seconds = deadline - time.time()
            if member is None or seconds <= 0 or progress.abandoned:
                refusal = failures.timed_out(name) if member else failures.unavailable(name)
                return result or Result(name, trace_id, error=refusal)
            contract = next(c for c in order if c.version == member.instance.version)
            delivery = await self._attempt(progress, contract, member, seconds)
            failure = delivery.failure and failures.for_caller(contract, delivery.failure, trace_id)
            # A later refusal must not hide that an earlier attempt ran.
            if delivery.ran or not progress.ran:
                instance = member.instance
                result = Result(
                    name, trace_id, delivery.data_json, failure, instance.version, instance.id
                )
            if delivery.failure is None or not failures.may_retry(
                contract, delivery.failure, delivery.ran
            ):
                return result or Result(name, trace_id, error=failure)
            tried.append(member)
            if delivery.ran:
                order = _after_failure(order, contract, delivery.failure, plan)
                if sum(a.ran for a in progress.attempts) >= _MOST_RUNS or not budget.spend(
                    time.time()
                ):
                    order = []

    async def _pick(
        self, progress: Progress, plan: Plan, order: list[Contract], tried: list[Member]
    ) -> Member | None:
        # A fallback is asked only once it is needed whether it takes these arguments.
        def fitting() -> Iterator[Contract]:
            arguments = progress.arguments
            return (c for c in order if c is plan.contract or not c.input_problems(arguments))

        if member := self._fleet.pick(fitting(), tried):
            return member
        await self._fleet.settle(order, _FIRST_CONNECTION_SECONDS)
        return self._fleet.pick(fitting(), tried)

    async def _attempt(
        self, progress: Progress, contract: Contract, member: Member, seconds: float
    ) -> Delivery:
        started, probe = time.time(), member.breaker.begin(time.monotonic())
        member.in_flight += 1
        member.link.in_flight += 1
        progress.running = contract
        code: Code | None = Code.OUTCOME_UNKNOWN
        ran, faulty = True, None
        with self._tracing.child("attempt", progress.span, SpanKind.CLIENT) as span:
            try:
                delivery = await self._sender.send(
                    progress, contract, member, seconds, span.traceparent
                )
                code, ran = delivery.failure.code if delivery.failure else None, delivery.ran
                faulty = failures.blames_instance(delivery.failure, ran, seconds, contract.timeout)
                return delivery
            finally:
                progress.running = None
                member.in_flight -= 1
                member.link.in_flight -= 1
                member.breaker.end(probe, faulty, time.monotonic())
                instance = member.instance
                progress.attempts.append(
                    Attempt(
                        instance.version, instance.id, started, time.time() - started, code, ran
                    )
                )
                span.set({"skillway.version": instance.version, "skillway.instance": instance.id})
                if code:
                    span.fail(code)

    def _budget(self, skill: str) -> RetryBudget:
        if skill not in self._budgets:
            self._budgets[skill] = RetryBudget(time.time())
        return self._budgets[skill]


def _after_failure(
    order: list[Contract], failed: Contract, failure: Failure, plan: Plan
) -> list[Contract]:
    if failure.code is Code.INVALID_OUTPUT:
        # Another instance of the same version would answer the same.
        return [contract for contract in order if contract is not failed]
    # After a canary fails, the stable version is the likelier to work.
    return sorted(order, key=lambda contract: contract.version != plan.stable)
