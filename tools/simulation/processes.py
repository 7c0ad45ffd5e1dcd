"""Skill processes. They run the real `run_skill` and `Workflow`, with handlers that misbehave."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.authoring.durable import DurableWorkflow, Recorder
from skillway.authoring.running import run_skill
from skillway.authoring.workflow import NestedCall, Workflow
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Failure, SkillError, Stage
from skillway.contracts.result import Result
from skillway.discovery.instances import Instance
from skillway.gateway.upstream.channel import ChannelState
from skillway.protos.skill_pb2 import CallContext
from skillway.skill_services.detached_runs import DetachedRuns
from skillway.transport.network import Address
from tools.simulation.consul import MESH, Consul
from tools.simulation.history import Attempt
from tools.simulation.pipe import Pipe
from tools.simulation.versions import JUDGE, TIMEOUT_SECONDS, Conduct, Version
from tools.simulation.world import World

RESULT_BYTES = 4096
SLOW_SECONDS = 0.4 * TIMEOUT_SECONDS

# Sends a workflow's step, with the workflow's token, back to the gateway that called it.
SendStep = Callable[[Attempt, str, NestedCall, float], Awaitable[Result]]
# Gives a durable skill with this token its way back to that gateway.
OpenRecorder = Callable[[str], Recorder]

_UNSTARTED = {
    Conduct.REJECT: Failure(Code.INVALID_ARGUMENTS, Stage.VALIDATE, "Not these."),
    Conduct.NOT_READY: Failure(Code.UNAVAILABLE, Stage.EXECUTE, "Not ready.", True),
    Conduct.BUSY: Failure(Code.OVERLOADED, Stage.EXECUTE, "Too busy.", True),
}


@dataclass(eq=False, slots=True)
class Process:
    version: Version
    instance: Instance
    offers_stream: bool
    detached: DetachedRuns
    state: ChannelState = ChannelState.SERVING
    # One for each gateway that watches its health.
    watches: list[asyncio.Event] = field(default_factory=list)
    pipes: list[Pipe] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.instance.process


class Processes:
    def __init__(self, world: World, consul: Consul) -> None:
        self._world = world
        self._consul = consul
        self._numbers = count(1)
        self.by_name: dict[str, Process] = {}

    def serving(self, version: Version) -> list[Process]:
        processes = self.by_name.values()
        return [p for p in processes if p.version is version and p.state is ChannelState.SERVING]

    def start(self, version: Version) -> None:
        number = next(self._numbers)
        instance = Instance.of(MESH, version.contract, Address("127.0.0.1", number), f"p{number}")
        streams, detached = self._world.chance(0.85), DetachedRuns(self._world.loop)
        self.by_name[instance.process] = Process(version, instance, streams, detached)
        self._world.note(f"p{number} starts {version.contract} ({version.contract.effect})")
        self._consul.register(instance, version.contract)

    def drain(self, process: Process) -> None:
        """Its calls still end. It leaves Consul."""
        self._become(process, ChannelState.DRAINED, "drains")
        key = process.instance.skill, process.instance.version
        self._world.history.drained.setdefault(key, self._world.loop.time())
        self._consul.deregister(process.instance)

    def kill(self, process: Process) -> None:
        """Consul goes on listing it. Mostly, another takes its place."""
        if process.state is ChannelState.DOWN:
            return
        self._become(process, ChannelState.DOWN, "dies")
        self._world.history.dead_processes[process.name] = process.instance.skill
        for pipe in process.pipes:
            pipe.cut()
        for task in self._world.loop.tasks_of(process):
            task.cancel()
        if self._world.chance(0.8):
            self._world.loop.call_later(
                self._world.random.uniform(0.1, 4), self.start, process.version
            )

    def stop_reading(self, process: Process, seconds: float) -> None:
        self._world.note(f"{process.name} stops reading its streams for {seconds} s")
        for pipe in process.pipes:
            pipe.processes_end.stalled_until = self._world.loop.time() + seconds

    async def run(
        self,
        process: Process,
        attempt: Attempt,
        call: CallContext,
        text: str,
        send: SendStep,
        open_recorder: OpenRecorder,
    ) -> str | Failure:
        if process.state is ChannelState.DRAINED:
            return _UNSTARTED[Conduct.NOT_READY]
        if attempt.conduct in _UNSTARTED:
            return _UNSTARTED[attempt.conduct]
        contract, loop = process.version.contract, self._world.loop
        deadline = loop.time() + call.timeout
        skill = Skill(contract, partial(self._handle, process, attempt))
        if contract.durable:
            durable = DurableWorkflow(open_recorder(call.gateway_token), contract.depends_on)
            context = Context(deadline=deadline, workflow=durable)
            return await durable.guard(run_skill(skill, text, context, None))
        steps = partial(send, attempt, call.gateway_token) if call.gateway_token else None
        context = Context(deadline=deadline, workflow=Workflow(steps, deadline, loop))
        timeout = call.timeout if contract.effect == Effect.READ else contract.timeout
        return await run_skill(skill, text, context, timeout)

    async def _handle(
        self, process: Process, attempt: Attempt, arguments: dict[str, Any], context: Context
    ) -> dict[str, Any]:
        attempt.started_again = attempt.started
        attempt.started, conduct, unit = True, attempt.conduct, process.version.unit
        if process.instance.skill == "order":
            await self._order(attempt, {"amount": arguments["amount"]}, context)
        if process.version.contract.durable:
            amount = arguments["amount"]
            await self._world.history.job_orders[amount].script.follow(amount, context)
        slow = {Conduct.SLOW: SLOW_SECONDS, Conduct.HANG: 1000}
        await asyncio.sleep(slow.get(conduct) or 5 * self._world.latency())
        if conduct is Conduct.SKILL_ERROR:
            raise SkillError("No.")
        if conduct is Conduct.CRASH:
            raise RuntimeError
        if conduct is Conduct.DIE:
            self.kill(process)
            await asyncio.sleep(0)
        attempt.finished = True
        if conduct is Conduct.TOO_LARGE:
            return {unit: 0, "more": " " * RESULT_BYTES}
        if process.instance.skill == JUDGE:
            return {unit: 0, "score": self._world.random.choice((0, 1, 1, 1))}
        return {} if conduct is Conduct.INVALID_OUTPUT else {unit: arguments["amount"]}

    async def _order(self, attempt: Attempt, step: dict[str, Any], context: Context) -> None:
        async def pay() -> None:
            await context.invoke("pay", step)
            if attempt.effect is not Effect.READ and self._world.chance(0.9):
                context.compensate("refund", step)

        if self._world.chance(0.3):
            await asyncio.gather(pay(), pay())
        else:
            for _ in range(self._world.random.randint(1, 2)):
                await pay()

    def _become(self, process: Process, state: ChannelState, verb: str) -> None:
        process.state = state
        self._world.note(f"{process.name} {verb}")
        for watch in process.watches:
            watch.set()
