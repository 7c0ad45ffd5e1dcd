"""The two gateways of a history, either of which may be killed and replaced."""

import asyncio
import contextlib
from itertools import count

from skillway.contracts.errors import Refusal
from tools.simulation.consul import Consul
from tools.simulation.engine import Legs
from tools.simulation.gateway import Gateway
from tools.simulation.processes import Processes
from tools.simulation.world import World


class Gateways:
    def __init__(self, world: World, consul: Consul, processes: Processes) -> None:
        self._world = world
        self._consul = consul
        self._processes = processes
        self._numbers = count(1)
        self.legs = Legs()
        self.ready: list[Gateway] = []

    def any(self) -> Gateway:
        return self._world.random.choice(self.ready)

    async def add(self) -> None:
        """Like a supervisor, it tries until the store lets a gateway start."""
        while True:
            name = f"gateway {next(self._numbers)}"
            gateway = Gateway(name, self._world, self._consul, self._processes, self.legs)
            with contextlib.suppress(Refusal):
                await gateway.spawn(gateway.start())
                self.ready.append(gateway)
                return
            gateway.kill()
            await asyncio.sleep(1)

    async def replace_one(self, *, gently: bool = False) -> None:
        if len(self.ready) > 1:
            self.ready.remove(gateway := self.any())
            self._world.history.killed_gateways.add(gateway.name)
            if gently:
                self._world.note(f"{gateway.name} hands its jobs over")
                await gateway.spawn(gateway.scheduler.hand_over())
            gateway.kill()
            await asyncio.sleep(self._world.random.uniform(0, 2))
            await self.add()
