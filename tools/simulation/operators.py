"""Operators' commands and deploys, in any order, sensible or not."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from skillway.contracts.errors import Refusal
from skillway.gateway.access.identity import Grants, Identity, Patterns
from skillway.gateway.control.operations import Order
from skillway.gateway.rollout.commands import Verb
from skillway.gateway.rollout.options import Request
from tools.simulation.gateway import Gateway
from tools.simulation.gateways import Gateways
from tools.simulation.processes import Processes
from tools.simulation.versions import JUDGE, Version
from tools.simulation.world import World

_ADMIN = Order(Identity("admin", None, Grants((), Patterns(["*"]), Patterns(["*"]))))


class Operators:
    def __init__(self, world: World, gateways: Gateways, processes: Processes) -> None:
        self._world = world
        self._gateways = gateways
        self._processes = processes

    async def command(self, name: str | None = None, skill: str | None = None) -> None:
        names = ("split", "split", "rollout", "rollout", "order", "undo", "switch", "retire")
        gateway = self._gateways.any()
        command = self._run(gateway, name or self._world.random.choice(names), skill)
        await asyncio.wait([gateway.spawn(command)])

    async def switch_over(self, meanwhile: Callable[[], Awaitable[None]]) -> None:
        """Splits the calls over to another version, or back, and restarts the one that has them."""
        world = self._world
        old, *others = world.history.versions["pay"]
        new = world.random.choice((*others, others[-1]))
        winner = new if world.chance(0.7) else old
        for version in (old, new):
            if not self._processes.serving(version):
                self._processes.start(version)
        for weights in ({old: 50, new: 50}, {winner: 100}):
            gateway, named = (
                self._gateways.any(),
                {v.contract.version: w for v, w in weights.items()},
            )
            split = gateway.control.operations.split(_ADMIN, "pay", named, allow_breaking=True)
            await asyncio.wait([gateway.spawn(split)])
            await meanwhile()
        if not world.history.calm:
            for process in self._processes.serving(winner):
                self._processes.drain(process)
            await meanwhile()

    async def release(self, meanwhile: Callable[[], Awaitable[None]]) -> None:
        """Half of the calls go to the second version of every skill that has it."""
        gateway, second = self._gateways.any(), self._world.history.versions["pay"][1]
        if not self._processes.serving(second):
            self._processes.start(second)

        async def start() -> None:
            commands = gateway.control.commands
            with contextlib.suppress(Refusal):
                await commands.obey(_ADMIN, "pay", Verb.ABORT)
            with contextlib.suppress(Refusal):
                await commands.start(_ADMIN, "*", Request(second.contract.version, (50, 100)))

        await asyncio.wait([gateway.spawn(start())])
        await meanwhile()

    async def start(self) -> None:
        self._processes.start(self._version())

    async def kill(self) -> None:
        for process in self._processes.serving(self._version())[:1]:
            self._processes.kill(process)

    async def drain(self) -> None:
        """All of one version's processes, as in a restart, a deploy or a mistake."""
        world, version = self._world, self._version()
        route = self._gateways.any().catalogue.routes.get(version.contract.name)
        if route and world.chance(0.7):
            version = world.history.version(route.skill, route.stable)
        if world.chance(0.3):
            self._processes.start(
                world.random.choice(world.history.versions[version.contract.name])
            )
            await asyncio.sleep(world.random.choice((0, 0.5)))
        for process in self._processes.serving(version):
            self._processes.drain(process)
        if world.chance(0.4):
            await asyncio.sleep(world.random.uniform(0, 3))
            self._processes.start(version)

    def _version(self) -> Version:
        skill = self._world.random.choices(("pay", "order", "refund"), (8, 2, 1))[0]
        return self._world.random.choice(self._world.history.versions[skill])

    async def _run(self, gateway: Gateway, name: str, skill: str | None) -> None:
        world, choice = self._world, self._world.random.choice
        operations, commands = gateway.control.operations, gateway.control.commands
        skill = skill or ("order" if world.chance(0.2) else "pay")
        world.history.commanded.add(skill)
        versions = [version.contract.version for version in world.history.versions[skill]]
        one, other = world.random.sample(versions, 2)
        breaking, route = world.chance(0.8), gateway.catalogue.routes.get(skill)
        if route and route.stable != other and world.chance(0.7):
            one = route.stable
        with contextlib.suppress(Refusal):
            if name == "split":
                weight = choice((0, 1, 50, 50, 50, 99, 100))
                await operations.split(_ADMIN, skill, {one: 100 - weight, other: weight}, breaking)
            elif name == "rollout":
                canary = other if one == operations.route(skill).stable else one
                steps, soak = choice(((50, 100), (5, 50, 100))), choice((0, 60))
                reads = world.history.version(skill, canary).contract.effect == "read"
                request = Request(
                    canary,
                    steps,
                    soak,
                    reads and world.chance(0.3),
                    breaking,
                    within=choice((None, None, 2, 400)),
                    replay=choice((None, None, 3)) if reads else None,
                    judge=choice((None, None, None, JUDGE)),
                    first=choice((None, None, None, ["user:ann"])),
                )
                await commands.start(_ADMIN, "*" if world.chance(0.4) else skill, request)
            elif name == "order":
                await commands.obey(_ADMIN, skill, choice(list(Verb)))
            elif name == "undo":
                await operations.undo(_ADMIN, skill)
            elif name == "retire":
                await operations.retire(_ADMIN, skill, one, force=True)
            else:
                switch = choice((operations.disable, operations.enable))
                await switch(_ADMIN, skill, choice((one, one, None)))
