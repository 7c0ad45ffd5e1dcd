"""Draws a history from a seed, and runs it."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from random import Random
from typing import Any

from sqlalchemy import select

from skillway.contracts import documents
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Refusal
from skillway.contracts.route import Action, Change, Route
from skillway.gateway.store import tables
from skillway.gateway.store.idempotency import LEASE_SECONDS
from skillway.gateway.telemetry.auditing import STARTED
from tools.simulation import job_ends
from tools.simulation.callers import Callers
from tools.simulation.consul import MESH, Consul
from tools.simulation.gateway import STAND_IN_SECONDS, Gateway
from tools.simulation.gateways import Gateways
from tools.simulation.history import History
from tools.simulation.job_faults import JobFaults
from tools.simulation.job_owners import JobOwners
from tools.simulation.job_skills import CHECKOUT, draw_job_versions
from tools.simulation.operators import Operators
from tools.simulation.processes import Process, Processes
from tools.simulation.store import empty_store
from tools.simulation.versions import JUDGE, Conduct, draw_versions
from tools.simulation.virtual_time import OWNER, REQUEST, VirtualLoop
from tools.simulation.world import World

Act = Callable[[], Coroutine[Any, Any, None]]

# In so many histories, two have hundreds of calls: a flood of good ones, which is enough to promote
# a canary, and a storm of crashes, which is enough to use up a retry budget.
_FLOOD_EVERY = 400
# One history in so many has jobs.
_JOBS_EVERY = 16
# No call takes this long, with all of its undoing.
_LONGEST_SECONDS = 200


def has_jobs(seed: int) -> bool:
    return seed % _JOBS_EVERY == 3


def simulate(seed: int) -> History:
    random, loop = Random(seed), VirtualLoop()
    storm, flood = (seed % _FLOOD_EVERY == place for place in (0, _FLOOD_EVERY // 2))
    calm = flood or (random.random() < 0.2 and not storm)
    effect = (
        Effect.READ
        if storm or (calm and random.random() < 0.6)
        else random.choice((*Effect, Effect.WRITE))
    )
    history = History(seed, draw_versions(random, not calm, effect), calm, has_jobs(seed))
    if history.has_jobs:
        history.versions |= draw_job_versions(random, not calm)
    logger, errors = logging.getLogger("skillway"), _Errors(history)
    logger.addHandler(errors)
    propagates, logger.propagate = logger.propagate, False
    loop.set_exception_handler(errors.in_loop)
    empty_store()
    try:
        loop.run_until_complete(_Scenario(World(loop, random, history)).run(storm, flood))
    finally:
        logger.removeHandler(errors)
        logger.propagate = propagates
        loop.close()
    return history


class _Errors(logging.Handler):
    """The gateway logs an exception that it did not expect, and goes on."""

    def __init__(self, history: History) -> None:
        super().__init__(logging.ERROR)
        self._errors = history.errors

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self._errors.append("".join(traceback.format_exception(*record.exc_info)))

    def in_loop(self, _: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        # Nobody retrieves these errors once their gateway is killed or their caller has left.
        if not isinstance(error, Refusal):
            self._errors.append("".join(traceback.format_exception(error) if error else context))


class _Scenario:
    def __init__(self, world: World) -> None:
        self._world = world
        self._consul = Consul(world)
        self._processes = Processes(world, self._consul)
        self._gateways = Gateways(world, self._consul, self._processes)
        self._callers = Callers(world, self._gateways)
        self._operators = Operators(world, self._gateways, self._processes)
        self._job_owners = JobOwners(world, self._gateways)
        self._job_faults = JobFaults(world, self._gateways, self._processes)

    async def run(self, storm: bool, flood: bool) -> None:
        world = self._world
        self._deploy()
        await asyncio.gather(self._gateways.add(), self._gateways.add())
        if storm:
            for _ in range(2):
                self._processes.start(world.history.versions["pay"][0])
            await asyncio.sleep(0.1)
            await self._callers.steady(800, provokes=Conduct.CRASH)
        for _ in range(world.random.choice((0, 1, 1, 2)) + world.history.calm):
            rollout = world.history.calm or world.chance(0.5)
            await self._operators.command("rollout" if rollout else "split")
        for _ in range(3 * flood):
            await self._callers.steady(400)
        for part in range(world.random.choice((1, 1, 1, 2, 2, 3))):
            if part:
                world.note("minutes pass")
                world.loop.leap(STAND_IN_SECONDS * world.random.choice((1, 2)) + 1)
            await self._act(world.random.randint(2, 7))
        await self._look_for_leftovers()
        while others := [t for t in world.loop.tasks if t is not asyncio.current_task()]:
            for task in others:
                task.cancel()
            await asyncio.wait(others)

    def _deploy(self) -> None:
        world = self._world
        for skill, versions in world.history.versions.items():
            for version in versions:
                first = version is versions[0]
                counts = (1, 1, 2, 3) if first else (0, 1, 1, 1, 2)
                for _ in range(1 if skill == JUDGE else world.random.choice(counts)):
                    self._processes.start(version)
            change = Change(Action.CREATE, "gateway", "The first.", world.loop.time())
            route = Route.first(skill, {versions[0].contract.version: 100}, change)
            self._consul.put(MESH.key("routes", skill, "current"), documents.encode_route(route))

    async def _act(self, count: int) -> None:
        """Acts overlap. It returns when they, and all that they set off, have ended."""
        world, callers, operators = self._world, self._callers, self._operators
        acts: dict[Act, float] = {
            callers.call: 9,
            callers.converse: 2,
            callers.impatient: 6 if world.history.calm else 0.3,
            callers.spendthrift: 0.4,
            partial(callers.steady, 6): 1,
            partial(operators.release, partial(callers.steady, 6, "order")): 0.3
            + 2 * world.history.calm,
            partial(callers.steady, 4, provokes=Conduct.CRASH): 0 if world.history.calm else 0.5,
            partial(callers.steady, 30): 0.1,
            operators.command: 3,
            operators.start: 0.5,
            partial(operators.switch_over, callers.converse_and_call): 0.8,
        }
        if not world.history.calm:
            acts |= {
                operators.drain: 1.5,
                operators.kill: 0.7,
                self._gateways.replace_one: 0.5,
                self._stall: 1,
                self._store_outage: 1,
                self._consul_outage: 0.3,
            }
        chosen = world.random.choices(list(acts), list(acts.values()), k=count)
        if world.history.has_jobs:
            chosen = self._with_jobs(chosen[:2])
        async with asyncio.TaskGroup() as group:
            for act in chosen:
                group.create_task(act())
                await asyncio.sleep(world.random.choice((0, 0.001, 0.005, 0.02, 0.1, 0.6)))
        give_up = world.loop.time() + _LONGEST_SECONDS
        while (busy := self._busy()) and (left := give_up - world.loop.time()) > 0:
            await asyncio.wait(busy, timeout=left)
        if world.history.has_jobs:
            await job_ends.await_rest(world)
        await self._await_free_slots(give_up)

    def _with_jobs(self, others: list[Act]) -> list[Act]:
        """Jobs come first, so that what follows finds them running."""
        world, faults, order = self._world, self._job_faults, self._job_owners.order
        acts: dict[Act, float] = {order: 3, partial(self._operators.command, None, CHECKOUT): 0.5}
        if not world.history.calm:
            acts |= {
                faults.kill: 2,
                faults.restart: 1,
                faults.stall: 0.5,
                faults.cut_off: 1,
                self._gateways.replace_one: 2,
                partial(self._gateways.replace_one, gently=True): 0.7,
                self._store_outage: 1,
            }
        later = others + world.random.choices(list(acts), list(acts.values()), k=3)
        return [order] * 3 + world.random.sample(later, len(later))

    async def _await_free_slots(self, give_up: float) -> None:
        """Replays and judges belong to no request, and may start a call at any time."""
        world = self._world
        while (  # noqa: ASYNC110
            any(g.path.admission.in_flight for g in self._gateways.ready)
            and world.loop.time() < give_up
        ):
            await asyncio.sleep(0.05)

    def _busy(self) -> list[asyncio.Task[Any]]:
        """The tasks of requests and of processes."""
        return [
            task
            for task, context in self._world.loop.tasks.items()
            if context.get(REQUEST) or isinstance(context.get(OWNER), Process)
        ]

    async def _stall(self) -> None:
        """Calls go on arriving at a process that does not read them."""
        await self._callers.steady(2)
        random, processes = self._world.random, self._processes.by_name.values()
        if streaming := [p for p in processes if any(not pipe.broken for pipe in p.pipes)]:
            self._processes.stop_reading(random.choice(streaming), random.choice((0.1, 1.5, 6, 6)))
            await self._callers.steady(4)

    async def _store_outage(self) -> None:
        seconds, now = self._world.random.choice((0.003, 0.05, 1, 3, 7)), self._world.loop.time()
        self._world.note(f"the store is down for {seconds} s")
        self._world.history.store_outages.append((now, now + seconds))
        await asyncio.sleep(seconds)

    async def _consul_outage(self) -> None:
        seconds = self._world.random.choice((0.01, 1, 4))
        self._world.note(f"Consul is down for {seconds} s")
        self._consul.down_until = self._world.loop.time() + seconds

    async def _look_for_leftovers(self) -> None:
        world, history = self._world, self._world.history
        history.left_behind += (f"the task {task.get_coro()}" for task in self._busy())
        # By then each gateway has renewed the leases that it still holds.
        await asyncio.sleep(0.6)
        await self._await_free_slots(world.loop.time() + _LONGEST_SECONDS)
        world.loop.leap(LEASE_SECONDS)
        await asyncio.sleep(1.5)
        if history.has_jobs:
            await job_ends.note_ends(world, self._gateways, self._processes)
        for gateway in self._gateways.ready:
            await self._await_free_slots(world.loop.time() + _LONGEST_SECONDS)
            history.left_behind += await _held_by(gateway)
            await gateway.store.audit.flush()
        keys, audit = tables.idempotency_keys.c, tables.audit.c
        leases = select(keys.scope).where(keys.alive_until > world.loop.time())
        rows = select(audit.trace_id).where(audit.kind.in_(("call", "replay", "refusal")))
        read = self._gateways.any().store.database.read
        if await read(lambda sql: sql.scalars(leases).all()):
            history.left_behind.append("a lease")
        ended = rows.where(audit.outcome != STARTED)
        history.audited.update(await read(lambda sql: sql.scalars(ended).all()))


async def _held_by(gateway: Gateway) -> list[str]:
    held = ["a slot of the gateway"] * bool(gateway.path.admission.in_flight)
    held += (f"a slot of {c.process.name}" for c in gateway.channels if c.in_flight)
    for token in gateway.tokens:
        with contextlib.suppress(Refusal):
            await gateway.access.authenticate(f"Bearer {token}", None)
            held.append("a workflow's token")
    return held
