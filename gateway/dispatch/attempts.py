"""The loop around `next_attempt`: it picks instances, sends the call and collects the outcomes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from skillway.clock import Clock
from skillway.contracts.contract import Contract, Effect, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import LONGEST_TIMEOUT_SECONDS
from skillway.gateway.access.nesting import Step
from skillway.gateway.calls.outcome import AttemptOutcome, Ending
from skillway.gateway.calls.plan import AcceptedCall, Plan
from skillway.gateway.dispatch.blame import blame_for
from skillway.gateway.dispatch.deadlines import AttemptTimes, attempt_times, deadlines_of
from skillway.gateway.dispatch.following import Follower, job_attempt
from skillway.gateway.dispatch.next_attempt import Finish, Try, UnderWay, Wait, next_attempt
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.dispatch.retry_budget import RetryBudget
from skillway.gateway.dispatch.sender import Delivery, Sender
from skillway.gateway.store.job_documents import Sent
from skillway.gateway.upstream.backend import Backend
from skillway.gateway.upstream.balancer import Balancer

_FIRST_CONNECTION_SECONDS = 1

# Takes the plan, and whether an attempt has been sent. Returns the plan under the current route.
Renew = Callable[[Plan, bool], Plan]
# Stores that this version is about to run. If it raises `Refusal`, the version must not run.
RecordIntent = Callable[[Contract], Awaitable[None]]


@dataclass(slots=True)
class _Attempt:
    contract: Contract
    backend: Backend
    started_at: float
    probe: bool
    steps: dict[str, Step]
    delivery: asyncio.Task[Delivery]
    run_id: str


@dataclass(frozen=True, slots=True)
class Attempts:
    """Makes each call's loop, and keeps a retry budget for each skill."""

    _balancer: Balancer
    _sender: Sender
    _follower: Follower
    _policy: Policy
    _clock: Clock
    _budgets: dict[str, RetryBudget] = field(default_factory=dict)

    def loop(self, accepted: AcceptedCall, renew: Renew, intent: RecordIntent) -> "AttemptLoop":
        skill = accepted.plan.contract.name
        if skill not in self._budgets:
            self._budgets[skill] = RetryBudget(self._clock.time())
        budget = self._budgets[skill]
        budget.note_call()
        return AttemptLoop(
            accepted,
            renew,
            intent,
            budget,
            self._balancer,
            self._sender,
            self._follower,
            self._policy,
            self._clock,
        )


class AttemptLoop:
    """The attempts of one call. None of them outlives `run`."""

    def __init__(
        self,
        accepted: AcceptedCall,
        renew: Renew,
        record_intent: RecordIntent,
        budget: RetryBudget,
        balancer: Balancer,
        sender: Sender,
        follower: Follower,
        policy: Policy,
        clock: Clock,
    ) -> None:
        self._accepted = accepted
        self._renew = renew
        self._record_intent = record_intent
        self._budget = budget
        self._balancer = balancer
        self._sender = sender
        self._follower = follower
        self._policy = policy
        self._clock = clock
        self._plan = plan = accepted.plan
        self._deadlines = deadlines_of(
            plan.contract, accepted.call.requester.deadline, clock.time()
        )
        self._answer_by = self._deadlines.answer_by
        self._tried: list[Backend] = []
        self._under_way: list[_Attempt] = []
        self._outcomes = list(accepted.earlier)
        self._job = accepted.call.job
        # For a job, the attempt that has been stored and not yet sent.
        self._stored: tuple[Backend, Sent] | None = None
        # The riskiest effect for which an intent has been committed.
        self._intent_effect: str = Effect.READ
        self._awaited_connections = False
        self._loop = asyncio.get_running_loop()
        self._woken: asyncio.Future[None] | None = None
        self.no_instance = False

    @property
    def out_of_time(self) -> bool:
        return self._clock.time() >= self._answer_by

    @property
    def only_reading(self) -> bool:
        """Whether attempts are under way, all of which could be cancelled without harm."""
        return {attempt.contract.effect for attempt in self._under_way} == {Effect.READ}

    def outcomes(self) -> tuple[AttemptOutcome, ...]:
        """In the order of their start. An attempt that is still under way counts as cancelled."""
        unfinished = [self._outcome(a, Delivery(Ending.CANCELLED)) for a in self._under_way]
        return tuple(sorted(self._outcomes + unfinished, key=lambda outcome: outcome.started_at))

    def abandon(self) -> None:
        """The caller has left, so no further attempt may start."""
        self._answer_by = 0

    async def run(self) -> None:
        """Raises `Refusal` only if no handler has started."""
        leftover = Ending.CANCELLED
        try:
            while not isinstance(step := self._next(), Finish):
                if isinstance(step, Try) and await self._try(step):
                    continue
                if not self._under_way:
                    break
                # A job's reads are not hedged, since no caller is waiting for them.
                await self._wait(step.until if isinstance(step, Wait) and not self._job else None)
            leftover = Ending.OVERTAKEN
        except Refusal:
            if not any(outcome.ran for outcome in self._outcomes):
                raise
        finally:
            for attempt in list(self._under_way):
                attempt.delivery.cancel()
                self._end(attempt, Delivery(leftover))

    def _next(self) -> Try | Wait | Finish:
        now = self._clock.time()
        under_way = [UnderWay(a.contract, a.started_at) for a in self._under_way]
        budget = self._budget.available(now)
        return next_attempt(self._plan, self._outcomes, under_way, budget, self._answer_by, now)

    async def _try(self, step: Try) -> bool:
        """Starts an attempt, or does one thing that must come first. False if no instance is left.

        The route may change during any wait, so after one the loop must decide again.
        """
        plan, accepted = self._plan, self._accepted
        if self._stored and self._start_stored(step, *self._stored):
            return True
        # A generator, so that a fallback version's schema and rules are checked only if needed.
        fitting = (
            c
            for c in step.versions
            if c is plan.contract
            or self._policy.may_run_on(accepted.call, c, accepted.arguments_json)
        )
        # Other callers' faults must not move a job off the version that made its steps.
        stays = self._job and self._job.is_replay and not self._tried
        backend = self._balancer.pick(
            fitting,
            self._tried,
            plan.contract.version if stays else plan.despite_ejection,
            plan.draw.named,
            with_token=accepted.access_token is not None,
        )
        if not self._tried and not (backend and backend.instance.version == plan.contract.version):
            self.no_instance = not self._balancer.healthy(plan.contract)
        if backend is None:
            if accepted.access_token and not self._tried and self._only_too_old(plan.contract):
                raise _too_old(plan.contract)
            if self._awaited_connections or self._under_way:
                return False
            self._awaited_connections = True
            await self._balancer.settle(step.versions, _FIRST_CONNECTION_SECONDS)
        else:
            contract = next(c for c in step.versions if c.version == backend.instance.version)
            if riskier(contract.effect, self._intent_effect):
                await self._record_intent(contract)
                self._intent_effect = contract.effect
            elif self._job and not contract.durable:
                sent = job_attempt(contract, backend, self._clock.time())
                await self._job.note_sent(sent, self._outcomes)
                self._stored = backend, sent
            else:
                self._start(contract, backend)
                return True
        self._plan = self._renew(plan, bool(self._tried))
        return True

    def _start_stored(self, step: Try, backend: Backend, sent: Sent) -> bool:
        self._stored = None
        contract = next((c for c in step.versions if c.version == sent.version), None)
        if contract and backend.channel.connected:
            self._start(contract, backend, sent)
            return True
        return False

    def _only_too_old(self, contract: Contract) -> bool:
        backends = self._balancer.backends(contract)
        return bool(backends) and not any(backend.instance.takes_tokens for backend in backends)

    def _start(self, contract: Contract, backend: Backend, sent: Sent | None = None) -> None:
        now = self._clock.time()
        if self._tried:
            self._budget.spend(now)
        elif contract is self._plan.contract:
            self.no_instance = False
        self._tried.append(backend)
        probe = backend.begin(self._plan.draw.named, self._clock.monotonic())
        steps: dict[str, Step] = {}
        times = attempt_times(contract, self._deadlines, now)
        if self._job and contract.durable:
            # The job enforces the timeout itself, so that it can let a running step end first.
            times = AttemptTimes(times.skill_timeout, 2 * LONGEST_TIMEOUT_SECONDS)
        run_id = sent.run_id if sent else ""
        send = partial(self._sender.send, self._accepted, contract, backend, times, steps, run_id)
        if sent:
            requester = self._accepted.call.requester
            send = partial(self._follower.send_and_follow, send, sent, contract, requester)
        delivery = self._loop.create_task(send())
        delivery.add_done_callback(self._wake)
        self._under_way.append(_Attempt(contract, backend, now, probe, steps, delivery, run_id))

    async def _wait(self, until: float | None) -> None:
        """Waits for an attempt to end. `asyncio.wait` would add a twentieth to a call's cost."""
        if not any(attempt.delivery.done() for attempt in self._under_way):
            self._woken = self._loop.create_future()
            timer = until and self._loop.call_later(until - self._clock.time(), self._wake)
            try:
                await self._woken
            finally:
                if timer:
                    timer.cancel()
        for attempt in [attempt for attempt in self._under_way if attempt.delivery.done()]:
            self._end(attempt, attempt.delivery.result())
        if not (self._outcomes and self._outcomes[-1].answered):
            self._plan = self._renew(self._plan, True)

    def _wake(self, *_: object) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def _end(self, attempt: _Attempt, delivery: Delivery) -> None:
        outcome = self._outcome(attempt, delivery)
        self._under_way.remove(attempt)
        self._outcomes.append(outcome)
        attempt.backend.end(self._plan.draw.named, attempt.probe, outcome, self._clock.monotonic())

    def _outcome(self, attempt: _Attempt, delivery: Delivery) -> AttemptOutcome:
        now, contract = self._clock.time(), attempt.contract
        seconds = now - attempt.started_at
        return AttemptOutcome(
            contract,
            attempt.backend.instance.id,
            attempt.started_at,
            seconds,
            delivery.ending,
            blame_for(delivery.ending, contract, self._deadlines, seconds, now),
            # A handler that made nested calls has started, whatever the skill reports.
            delivery.ran or bool(attempt.steps),
            delivery.data_json,
            delivery.failure,
            tuple(attempt.steps.values()),
            attempt.run_id,
        )


def _too_old(contract: Contract) -> Refusal:
    message = (
        f"{contract} must act as its user, but its processes are of a skillway release that cannot "
        "use a user's token. Upgrade them."
    )
    return Refusal(Code.UNAVAILABLE, Stage.ROUTE, message, advice="Nothing was done.")
