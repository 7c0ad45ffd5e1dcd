"""Runs skills that are written in Python, inside this process."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill, is_async
from skillway.authoring.durable import DurableWorkflow
from skillway.authoring.lifespans import Lifespan, open_lifespan
from skillway.authoring.running import run_skill
from skillway.authoring.workflow import Workflow
from skillway.contracts import json_text
from skillway.contracts.errors import Failure, SkillwayError
from skillway.contracts.job import ProgressSink
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.skill_services.default_executor import DefaultExecutor
from skillway.skill_services.importing import authors_traceback
from skillway.skill_services.loading import Service
from skillway.skill_services.nested_calls import NestedCalls
from skillway.skill_services.runner import ReadyCheck, Runner, Stuck, is_durable
from skillway.skill_services.threads import SkillThreads
from skillway.transport.network import Tls
from skillway.transport.tracing import Span


class PythonRunner:
    """The `Runner` of a Python skill."""

    def __init__(
        self,
        skill: Skill,
        state: Any,
        ready_checks: Sequence[ReadyCheck],
        nested: NestedCalls,
        shared_threads: DefaultExecutor,
    ) -> None:
        self.contract = skill.contract
        self.ready_checks = ready_checks
        self.threads = SkillThreads(skill.contract)
        self._skill = skill
        self._state = state
        self._nested = nested
        self._shared_threads = shared_threads

    async def run(
        self,
        request: SkillServiceInvokeRequest,
        timeout: float,
        span: Span,
        report: ProgressSink | None,
    ) -> str | Failure:
        call = request.context
        deadline = time.time() + call.timeout
        durable = send = None
        if is_durable(self.contract, request):
            recorder = self._nested.recorder(call, span.traceparent)
            durable = DurableWorkflow(recorder, self.contract.depends_on)
        elif call.gateway_token:
            send = partial(self._nested.send, call, span.traceparent)
        context = Context(
            call.caller,
            call.user or None,
            call.session or None,
            span.trace_id,
            call.idempotency_key or None,
            deadline,
            self._state,
            durable or Workflow(send, deadline),
            tuple(call.roles),
            json_text.loads(call.claims_json) if call.claims_json else {},
            call.user_verified,
            call.access_token or None,
            call.job_id or None,
            report,
        )
        in_thread = partial(self.threads.run, caller=call.caller, timeout=call.timeout / 2)
        if durable:
            # No timeout here: the gateway times a durable run, and lets a step in flight end first.
            run = run_skill(self._skill, request.arguments_json, context, None, in_thread)
            return await durable.guard(run)
        return await run_skill(self._skill, request.arguments_json, context, timeout, in_thread)

    def stuck(self) -> Stuck | None:
        return self._shared_threads.stuck() if self._skill.is_async else self.threads.stuck()


@asynccontextmanager
async def python_runners(
    services: Sequence[Service], tls: Tls | None
) -> AsyncIterator[list[Runner]]:
    """Opens each lifespan once, and closes it when its skills' threads are done or overdue."""
    timeouts = (skill.contract.timeout for service in services for skill in service.skills)
    shared_threads = DefaultExecutor(max(timeouts))
    asyncio.get_running_loop().set_default_executor(shared_threads)
    async with AsyncExitStack() as stack:
        nested = NestedCalls(tls)
        stack.push_async_callback(nested.close)
        runners: list[Runner] = []
        states: dict[Lifespan | None, Any] = {None: None}
        for service in services:
            if service.lifespan and service.lifespan not in states:
                states[service.lifespan] = await _open(service.lifespan, service.source, stack)
            state = states[service.lifespan]
            shared = [_ready_check(service.ready, state)] if service.ready else []
            for skill in service.skills:
                own = [_ready_check(skill.ready, state)] if skill.ready else []
                runner = PythonRunner(skill, state, shared + own, nested, shared_threads)
                if not skill.is_async:
                    stack.push_async_callback(runner.threads.close)
                runners.append(runner)
        yield runners


async def _open(lifespan: Lifespan, source: str, stack: AsyncExitStack) -> Any:
    try:
        return await open_lifespan(lifespan, stack)
    except Exception as error:
        message = f"The lifespan of {source} failed:\n{authors_traceback(error)}"
        raise SkillwayError(message) from None


def _ready_check(ready: Callable[..., Any], state: Any) -> ReadyCheck:
    ask = partial(ready, state) if inspect.signature(ready).parameters else ready

    async def check() -> bool:
        answer = ask() if is_async(ready) else await asyncio.to_thread(ask)
        return bool(await answer if inspect.isawaitable(answer) else answer)

    return check
