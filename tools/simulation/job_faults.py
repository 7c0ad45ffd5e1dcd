"""What goes wrong while jobs run, beyond what goes wrong in any history."""

import asyncio

from skillway.gateway.jobs.scheduler import SILENT_SECONDS
from tools.simulation.gateways import Gateways
from tools.simulation.job_skills import CHECKOUT, JOB_SKILLS
from tools.simulation.processes import Process, Processes
from tools.simulation.world import World


class JobFaults:
    def __init__(self, world: World, gateways: Gateways, processes: Processes) -> None:
        self._world = world
        self._gateways = gateways
        self._processes = processes

    async def kill(self) -> None:
        if process := self._process():
            self._processes.kill(process)

    async def restart(self) -> None:
        """A process drains. Its successor may be of another version."""
        if process := self._process():
            self._processes.drain(process)
            await asyncio.sleep(self._world.random.choice((0, 0.5, 3)))
            versions = self._world.history.versions[process.instance.skill]
            self._processes.start(self._world.random.choice(versions))

    async def stall(self) -> None:
        if process := self._process():
            self._processes.stop_reading(process, self._world.random.choice((0.1, 1.5, 6)))

    async def cut_off(self) -> None:
        """One gateway loses the store for so long that it is taken for dead, and then goes on."""
        seconds = SILENT_SECONDS + self._world.random.uniform(0, 6)
        self._gateways.any().cut_off(seconds)
        await asyncio.sleep(seconds)

    def _process(self) -> Process | None:
        """Picks a process, most often of the version that was last sent a call."""
        world, history = self._world, self._world.history
        sent = [a for request in history.job_requests.values() for a in request.attempts]
        if sent and world.chance(0.6):
            version = max(sent, key=lambda attempt: attempt.at).version
        else:
            version = history.versions[world.random.choice((CHECKOUT, CHECKOUT, *JOB_SKILLS))][0]
        serving = self._processes.serving(version)
        return world.random.choice(serving) if serving else None
