"""Waits for a history's jobs to rest, and notes how they ended and what they left behind."""

import asyncio

from sqlalchemy import select

from skillway.contracts.job import JobState
from skillway.gateway.store.tables import job_steps, jobs
from tools.simulation.gateways import Gateways
from tools.simulation.processes import Processes
from tools.simulation.store import peek
from tools.simulation.world import World

# A checkout's timeout, several takeovers, and the time of every compensation.
_LONGEST_SECONDS = 700


async def await_rest(world: World) -> None:
    give_up = world.loop.time() + _LONGEST_SECONDS
    busy = (jobs.c.state == JobState.RUNNING.value) | (jobs.c.wake_at <= give_up - _LONGEST_SECONDS)
    while peek(select(jobs.c.id).where(busy)) and world.loop.time() < give_up:  # noqa: ASYNC110
        await asyncio.sleep(1)


async def note_ends(world: World, gateways: Gateways, processes: Processes) -> None:
    history = world.history
    await await_rest(world)
    # A cancelled write runs on after its job's end, and a process is then told to forget it.
    give_up = world.loop.time() + 30
    while any(g.scheduler.running for g in gateways.ready) and world.loop.time() < give_up:  # noqa: ASYNC110
        await asyncio.sleep(1)
    await asyncio.sleep(1)
    for (job_id,) in peek(select(jobs.c.id).order_by(jobs.c.id)):
        history.jobs.append((await gateways.any().store.jobs.get(job_id)).job)
    unfinished = select(jobs.c.id).where(jobs.c.ended_at.is_(None))
    left = {
        "a step of an ended job": peek(select(job_steps).where(job_steps.c.job.not_in(unfinished))),
        "a running leg": any(gateway.scheduler.running for gateway in gateways.ready),
        # After a fault, a process may hold an outcome until that expires.
        "an outcome in a process": history.calm
        and any(process.detached._runs for process in processes.by_name.values()),
    }
    history.left_behind += (what for what, found in left.items() if found)
