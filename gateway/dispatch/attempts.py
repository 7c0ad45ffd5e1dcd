"""Tries instances until one answers, as far as the call's effect, time and budget allow."""

import time
from collections.abc import Iterator

from opentelemetry.trace import SpanKind

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Attempt, CallState, Plan
from skillway.gateway.dispatch import failures
from skillway.gateway.dispatch.retry_budget import RetryBudget
from skillway.gateway.dispatch.sender import Delivery, Sender
from skillway.gateway.upstream.balancer import Backend, Balancer
from skillway.transport.tracing import Tracing

_MOST_RUNS = 3
_FIRST_CONNECTION_SECONDS = 1


class Attempts:
    def __init__(self, balancer: Balancer, sender: Sender, tracing: Tracing) -> None:
        self._balancer = balancer
        self._sender = sender
        self._tracing = tracing
        self._budgets: dict[str, RetryBudget] = {}

    async def run(self, state: CallState, plan: Plan) -> Result:
        name, trace_id = plan.contract.name, state.span.trace_id
        deadline = time.time() + plan.contract.timeout
        deadline = min(state.call.requester.deadline or deadline, deadline)
        budget = self._budget(name)
        budget.note_call()
        order = [plan.contract, *plan.fallbacks]
        tried: list[Backend] = []
        result = None
        while True:
            backend = await self._pick(state, plan, order, tried)
            seconds = deadline - time.time()
            if backend is None or seconds <= 0 or state.abandoned:
                refusal = failures.timed_out(name) if backend else failures.unavailable(name)
                return result or Result(name, trace_id, error=refusal)
            contract = next(c for c in order if c.version == backend.instance.version)
            delivery = await self._attempt(state, contract, backend, seconds)
            failure = delivery.failure and failures.for_caller(contract, delivery.failure, trace_id)
            # A later refusal must not hide that an earlier attempt ran.
            if delivery.ran or not state.ran:
                instance = backend.instance
                result = Result(
                    name, trace_id, delivery.data_json, failure, instance.version, instance.id
                )
            if delivery.failure is None or not failures.may_retry(
                contract, delivery.failure, delivery.ran
            ):
                return result or Result(name, trace_id, error=failure)
            tried.append(backend)
            if delivery.ran:
                order = _after_failure(order, contract, delivery.failure, plan)
                if sum(a.ran for a in state.attempts) >= _MOST_RUNS or not budget.spend(
                    time.time()
                ):
                    order = []

    async def _pick(
        self, state: CallState, plan: Plan, order: list[Contract], tried: list[Backend]
    ) -> Backend | None:
        # A fallback is asked only once it is needed whether it takes these arguments.
        def fitting() -> Iterator[Contract]:
            arguments = state.arguments
            return (c for c in order if c is plan.contract or not c.input_problems(arguments))

        if backend := self._balancer.pick(fitting(), tried):
            return backend
        await self._balancer.settle(order, _FIRST_CONNECTION_SECONDS)
        return self._balancer.pick(fitting(), tried)

    async def _attempt(
        self, state: CallState, contract: Contract, backend: Backend, seconds: float
    ) -> Delivery:
        started, probe = time.time(), backend.breaker.begin(time.monotonic())
        backend.in_flight += 1
        backend.channel.in_flight += 1
        state.running = contract
        code: Code | None = Code.OUTCOME_UNKNOWN
        ran, faulty = True, None
        with self._tracing.child("attempt", state.span, SpanKind.CLIENT) as span:
            try:
                delivery = await self._sender.send(
                    state, contract, backend, seconds, span.traceparent
                )
                code, ran = delivery.failure.code if delivery.failure else None, delivery.ran
                faulty = failures.blames_instance(delivery.failure, ran, seconds, contract.timeout)
                return delivery
            finally:
                state.running = None
                backend.in_flight -= 1
                backend.channel.in_flight -= 1
                backend.breaker.end(probe, faulty, time.monotonic())
                instance = backend.instance
                state.attempts.append(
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
