"""A gateway made of the real parts, from its gate down to the channel."""

import asyncio
import json
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from skillway.authoring.workflow import NestedCall
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.limits import LATE_STEP_SECONDS
from skillway.contracts.result import Result
from skillway.contracts.route import Route
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.app.call_path import build_call_path
from skillway.gateway.app.control import build_control
from skillway.gateway.app.jobs import JobsBuilder
from skillway.gateway.calls.call import Call
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.control.snapshot_keeper import SnapshotKeeper
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.dispatch.sender import Sender
from skillway.gateway.fronts.gate import Gate, Operation, Rule, TurnedAway
from skillway.gateway.fronts.requests import Header
from skillway.gateway.rollout.controller import TICK_SECONDS
from skillway.gateway.store.store import store_on, when_possible
from skillway.gateway.upstream.balancer import Balancer
from skillway.gateway.upstream.channel import Channel, ProcessKey
from skillway.protos.skill_pb2 import (
    RUN_ACTION_FOLLOW,
    RUN_ACTION_FORGET,
    SkillServiceInvokeRequest,
)
from skillway.tasks import Tasks
from skillway.transport import tokens
from skillway.transport.tracing import Tracing
from tools.simulation.consul import Client, Consul
from tools.simulation.engine import Legs, SimulatedEngine
from tools.simulation.history import Attempt, Request
from tools.simulation.job_skills import JOB_SKILLS
from tools.simulation.processes import RESULT_BYTES, Process, Processes
from tools.simulation.recorder import SimulatedRecorder
from tools.simulation.store import SimulatedDatabase
from tools.simulation.transport import SimulatedChannel
from tools.simulation.versions import JUDGE, Conduct
from tools.simulation.virtual_time import REQUEST
from tools.simulation.world import World

STAND_IN_SECONDS = 300
_HEARTBEAT_SECONDS = 2
# The caller "limited" may call each skill this often at each gateway.
RATE_LIMIT = 3
INVOKE = Operation("Invoke", Rule.CALLER_OR_SKILL, is_call=True)

_SIGNER = tokens.Signer(bytes(32), "skillway")
# The simulated processes do not check tokens, so one for each skill will do.
_SIGNER.sign = cache(_SIGNER.sign)
_NO_ANSWER = Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, "The gateway gave no answer.")


@cache
def _access() -> Access:
    """Each caller's key is its name, many times over."""
    with tempfile.TemporaryDirectory() as folder:
        callers = {}
        for name in ("app", "limited"):
            Path(folder, name).write_text(key_of(name))
            callers[name] = {"key_file": name, "roles": ["all"]}
        callers["limited"]["rate_limits"] = {"*": f"{RATE_LIMIT}/day"}
        roles = {"all": {"skills": ["*"], "admin": True}}
        config = {"callers": callers, "roles": roles, "limits": {"result_bytes": RESULT_BYTES}}
        (path := Path(folder, "gateway.yaml")).write_text(json.dumps(config))
        return Access(path)


def key_of(caller: str) -> str:
    return caller * 12


def headers_of(request: Request, token: str | None = None) -> Header:
    return {
        "authorization": f"Bearer {token or key_of(request.caller)}",
        "traceparent": f"00-{request.trace_id}-{1:016x}-00",
        "x-user-id": request.user,
        "x-session-id": request.session,
        "x-timeout": request.timeout and str(request.timeout),
    }.get


class Gateway:
    def __init__(
        self, name: str, world: World, consul: Consul, processes: Processes, legs: Legs
    ) -> None:
        self.name = name
        self.killed = False
        self.access = _access()
        self.tokens: list[str] = []
        self.channels: list[SimulatedChannel] = []
        self._world = world
        self._consul = consul
        self._processes = processes
        self._legs = legs
        self._routes: defaultdict[str, list[tuple[float, Route]]] = defaultdict(list)
        self._database, self._client = SimulatedDatabase(world), Client(consul)

    async def start(self) -> None:
        """Run it with `spawn`. Raises `StoreDown`."""
        clock, random = self._world.loop, Random(self._world.random.random())
        tasks, tracing, client = Tasks(), Tracing(), self._client
        self.store = store = store_on(self._database, 90, tasks)
        self.catalogue = catalogue = Catalogue(clock)
        catalogue.subscribe(self._note_routes)
        self.balancer = balancer = Balancer(catalogue, self._connect, tasks, clock, random)
        keeper = SnapshotKeeper(catalogue, balancer.drains, store.snapshot)
        await keeper.restore()
        sender = Sender(_SIGNER, self.access, self.name, tracing, clock)
        engine = SimulatedEngine(self.name, self._legs, self._database, tasks)
        jobs = JobsBuilder(self.name, engine, self.access, store, tasks, clock)
        self.path = path = build_call_path(
            self.name, self.access, catalogue, balancer, sender, jobs.intake, store, client,
            tracing, tasks, clock, random, self._note_record,
        )  # fmt: skip
        self.control = build_control(
            catalogue, balancer, path, client, client, keeper, store, self.access, STAND_IN_SECONDS,
            tasks, clock, random,
        )  # fmt: skip
        lifecycle = Lifecycle()
        self.gate = Gate(
            self.access, lifecycle, path.capacity, path.auditor, path.counts, tracing, clock
        )
        if clock.time() >= self._consul.down_until:
            self._consul.copy_into(catalogue)
        tasks.spawn(self._consul.watch(catalogue))
        await balancer.settle(None, 2)
        tasks.every(TICK_SECONDS, self.control.controller.tick)
        # Looking for jobs twice a second would slow down the histories that have none.
        if self._world.history.has_jobs:
            self.jobs, self.scheduler = jobs.build(path, catalogue)
            await self._beat()
            tasks.every(_HEARTBEAT_SECONDS, when_possible(self._beat))
            self.scheduler.start()
        lifecycle.has_snapshot = True

    def spawn(
        self, work: Coroutine[Any, Any, Any], request: Request | None = None
    ) -> asyncio.Task[Any]:
        task = self._world.loop.spawn(work, self, request)
        if self.killed:
            task.cancel()
        return task

    def cut_off(self, seconds: float) -> None:
        now = self._world.loop.time()
        self._world.note(f"{self.name} cannot reach the store for {seconds:.1f} s")
        self._world.history.cut_offs.append((now, now + seconds))
        self._database.cut_off_until = max(self._database.cut_off_until, now + seconds)

    def kill(self) -> None:
        """Nothing that its tasks do as they unwind reaches the store, Consul or a process."""
        self._world.note(f"{self.name} is killed")
        self.killed = self._database.killed = self._client.killed = True
        for task in self._world.loop.tasks_of(self):
            task.cancel()

    def request(
        self, caller: str, user: str | None, skill: str, *rest: Any, **more: Any
    ) -> Request:
        requests, now = self._world.history.requests, self._world.loop.time()
        request = Request(len(requests) + 1, self.name, now, caller, user, skill, *rest, **more)
        request.registered = frozenset(c.version for c in self.catalogue.contracts_of(skill))
        requests.append(request)
        return request

    async def ask(self, request: Request, wait: float, token: str | None = None) -> Result:
        """As a client does, which hangs up after `wait` seconds."""
        fields = ("arguments", "version", "key", "session", "timeout", "parent", "compensation")
        given = ", ".join(f"{f} {value}" for f in fields if (value := getattr(request, f)))
        who = f"{request.caller}/{request.user}"
        self._world.note(f"{who} calls {request.skill} at {self.name}: {given}", request)
        if not self.killed:
            serving = self.spawn(self._serve(request, token), request)
            try:
                await asyncio.wait([serving], timeout=wait)
            finally:
                serving.cancel()
            if serving.done() and not serving.cancelled():
                return self.answered(request, serving.result())
        self._world.note("has no answer", request)
        return Result(request.skill, request.trace_id, error=_NO_ANSWER)

    def answered(self, request: Request, result: Result) -> Result:
        request.result, request.last_route = result, self.catalogue.routes.get(request.skill)
        error = result.error
        said = error and f"{error.code}, retryable {error.retryable}: {error.message}"
        self._world.note(f"is told {said or result.data_json}", request)
        return result

    async def _serve(self, request: Request, token: str | None) -> Result:
        request.records_due += 1
        try:
            async with self.gate.admit(INVOKE, headers_of(request, token), request.skill) as by:
                call = Call(
                    by,
                    request.skill,
                    json.dumps(request.arguments),
                    version=request.version,
                    idempotency_key=request.key,
                    own_purpose=Purpose.COMPENSATION if request.compensation else Purpose.CALLER,
                )
                return await self.path.dispatcher.dispatch(call)
        except TurnedAway as away:
            return away.result

    async def _send_step(
        self, parent: Attempt, token: str, call: NestedCall, deadline: float
    ) -> Result:
        by, timeout = parent.request, deadline - self._world.loop.time()
        if timeout <= 0:
            return Result(call.skill, "", error=Failure(Code.TIMEOUT, Stage.EXECUTE, "Too late."))
        step = self.request(
            by.caller, by.user, call.skill, json.loads(call.arguments_json),
            timeout=timeout, parent=parent, compensation=call.compensation, copy=by.copy,
        )  # fmt: skip
        parent.steps.append(step)
        return await self.ask(step, timeout + LATE_STEP_SECONDS, token)

    async def _beat(self) -> None:
        await self.store.heartbeats.write(self.name, self._world.loop.time())

    def _open_recorder(self, token: str) -> SimulatedRecorder:
        return SimulatedRecorder(self._world, self.spawn, self.gate, self.scheduler, token)

    def _connect(self, key: ProcessKey, changed: Callable[[Channel], None]) -> Channel:
        hooks = self._note_attempt, self._send_step, self._open_recorder
        self.channels.append(SimulatedChannel(self._world, self._processes, *hooks, key, changed))
        return self.channels[-1]

    def _note_attempt(self, process: Process, sent: SkillServiceInvokeRequest) -> Attempt | None:
        if self.killed:
            raise asyncio.CancelledError
        if sent.action in (RUN_ACTION_FOLLOW, RUN_ACTION_FORGET):
            return None
        if sent.skill in JOB_SKILLS:
            return self._note_job_attempt(process, sent)
        request = REQUEST.get()
        if request is None or sent.skill == JUDGE:
            by, arguments = sent.context, json.loads(sent.arguments_json)
            request = self.request(
                by.caller, by.user or None, sent.skill, arguments, sent.version, copy=True
            )
        elif sent.context.trace_id != request.trace_id:
            request = self.request(
                request.caller, request.user, sent.skill, request.arguments, sent.version, copy=True
            )
        self.tokens += filter(None, [sent.context.gateway_token])
        routes = self._routes[sent.skill]
        first = max(bisect_left(routes, request.at, key=lambda pair: pair[0]) - 1, 0)
        reachable = (
            channel.process.instance.version
            for channel in self.channels
            if channel.process.instance.skill == sent.skill
            and channel.serving_since < request.at
            and not channel.released.is_set()
        )
        provoked = request.arguments.get("provokes")
        attempt = Attempt(
            request,
            process.version,
            process.name,
            self._world.loop.time(),
            Conduct(provoked) if provoked else process.version.conduct(self._world.random),
            [route for _, route in routes[first:]],
            frozenset(reachable),
        )
        request.attempts.append(attempt)
        self._world.history.attempts.append(attempt)
        self._world.note(f"is sent to {attempt}, which {attempt.conduct}", request)
        return attempt

    def _note_job_attempt(self, process: Process, sent: SkillServiceInvokeRequest) -> Attempt:
        world, version = self._world, process.version
        request, conduct = (
            world.history.job_requests[sent.context.trace_id],
            version.conduct(world.random),
        )
        # Faults must often find a step under way.
        if conduct is Conduct.ANSWER and world.chance(0.3):
            conduct = Conduct.SLOW
        step = json.loads(sent.arguments_json).get("step", 0)
        attempt = Attempt(
            request, version, process.name, world.loop.time(), conduct, [], frozenset(), step=step
        )
        request.attempts.append(attempt)
        self.tokens += filter(None, [sent.context.gateway_token])
        world.note(f"{self.name} sends step {step} to {attempt}, which {conduct}", request)
        return attempt

    def _note_record(self, record: CallRecord) -> None:
        # Replays and judges have traces of their own.
        if (number := int(record.trace_id, 16)) <= len(self._world.history.requests):
            self._world.history.requests[number - 1].records.append(record)

    def _note_routes(self, skills: set[str]) -> None:
        for skill in skills & self.catalogue.routes.keys():
            route, seen = self.catalogue.routes[skill], self._routes[skill]
            if not seen or seen[-1][1] is not route:
                seen.append((self._world.loop.time(), route))
