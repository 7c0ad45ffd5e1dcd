"""Callers that start jobs, repeat them, answer their approvals, and cancel them."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from skillway.contracts.errors import Refusal
from skillway.contracts.job import Job, JobState
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Call, Requester
from skillway.gateway.fronts.gate import Operation, TurnedAway
from tools.simulation.gateway import Gateway, headers_of
from tools.simulation.gateways import Gateways
from tools.simulation.history import JobOrder, Request
from tools.simulation.job_skills import CHECKOUT, draw_script
from tools.simulation.world import World

T = TypeVar("T")

# A request's number is its trace id, so jobs are numbered apart from calls.
_FIRST_NUMBER = 1_000_001
_JOBS = Operation("Jobs")
_WAIT_SECONDS, _MOST_WAITS = 30, 10


class JobOwners:
    def __init__(self, world: World, gateways: Gateways) -> None:
        self._world = world
        self._gateways = gateways
        self._numbers = count(_FIRST_NUMBER)

    async def order(self) -> None:
        """One operation, which is sent again if that is said to be safe, or if it has a key."""
        world, random = self._world, self._world.random
        skill = random.choices((CHECKOUT, "reserve", "tag", "export"), (12, 4, 1, 1))[0]
        orders = world.history.job_orders
        order = orders[len(orders) + 1] = JobOrder(
            len(orders) + 1, skill, draw_script(random) if skill == CHECKOUT else None
        )
        key = f"j{order.amount}" if world.chance(0.4) else None
        async with asyncio.TaskGroup() as group:
            for _ in range(1 + bool(key and world.chance(0.4))):
                group.create_task(self._persist(order, key))
                await asyncio.sleep(random.choice((0, 0.005, 0.5)))

    async def _persist(self, order: JobOrder, key: str | None) -> None:
        world = self._world
        for _ in range(3):
            request = Request(
                next(self._numbers), "", world.loop.time(), "app", "ann", order.skill,
                {"amount": order.amount}, key=key,
            )  # fmt: skip
            world.history.job_requests[request.trace_id] = request
            error = (result := await self._see_through(order, request)) and result.error
            if not ((error and error.retryable) or (key and world.chance(0.4))):
                return
            await asyncio.sleep(world.random.choice((0, 0.05, 1)))

    async def _see_through(self, order: JobOrder, request: Request) -> Result | None:
        world = self._world

        def start(gateway: Gateway, by: Requester) -> Awaitable[Job | Result]:
            what = f"{order.skill} {order.amount}, key {request.key}, {order.script}"
            world.note(f"starts a job at {gateway.name}: {what}", request)
            arguments = json.dumps(request.arguments)
            return gateway.jobs.start(Call(by, order.skill, arguments, idempotency_key=request.key))

        told = await self._ask(request, start)
        if isinstance(told, Job):
            if world.chance(0.2):
                await asyncio.sleep(world.random.choice((0, 0.01, 0.05, 0.5, 1.5)))
                await self._cancel(order, request, told.id)
            told = await self._follow(order, request, told)
        if told:
            request.result, error = told, told.error
            said = error and f"{error.code}, retryable {error.retryable}: {error.message}"
            world.note(f"is told {said or told.data_json}", request)
        return told

    async def _follow(self, order: JobOrder, request: Request, job: Job) -> Result | None:
        """None if the job is left to wait, or does not end."""
        world, job_id = self._world, job.id
        for _ in range(_MOST_WAITS):
            if job.ended:
                return job.result
            if job.state is JobState.WAITING:
                await asyncio.sleep(world.random.choice((0, 0.1, 2)))
                answer = world.random.choices(("yes", "no", "cancel", None), (6, 1, 1, 1))[0]
                if answer is None:
                    return None
                if answer == "cancel":
                    await self._cancel(order, request, job_id)
                else:
                    await self._answer(order, request, job.approval_id, answer == "yes")
            for wait in (0, _WAIT_SECONDS):
                latest = await self._ask(request, lambda g, by, s=wait: g.jobs.get(by, job_id, s))
                if (job := latest or job).state is not JobState.RUNNING:
                    break
            if not latest:
                await asyncio.sleep(2)
        return None

    async def _cancel(self, order: JobOrder, request: Request, job_id: str) -> None:
        self._world.note("is cancelled", request)
        order.cancel_sent = True
        if await self._ask(request, lambda g, by: g.jobs.cancel(by, job_id, wait=False)):
            order.settled.add(job_id)

    async def _answer(self, order: JobOrder, request: Request, approval_id: str, yes: bool) -> None:
        self._world.note(f"has a step {'approved' if yes else 'declined'}", request)
        order.yeses += yes
        if await self._ask(request, lambda g, by: g.path.approvals.confirm(by, approval_id, yes)):
            order.settled.add(approval_id)

    async def _ask(
        self, request: Request, work: Callable[[Gateway, Requester], Awaitable[T]]
    ) -> T | None:
        """None if it is refused, or has no answer."""
        gateway = self._gateways.any()

        async def serve() -> T | None:
            with contextlib.suppress(Refusal, TurnedAway):
                async with gateway.gate.admit(_JOBS, headers_of(request)) as by:
                    return await work(gateway, by)
            return None

        await asyncio.wait([serving := gateway.spawn(serve())], timeout=2 * _WAIT_SECONDS)
        serving.cancel()
        return serving.result() if serving.done() and not serving.cancelled() else None
