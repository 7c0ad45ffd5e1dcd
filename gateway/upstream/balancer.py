"""The instances as this gateway finds them: which are healthy, and which takes the next attempt."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

from skillway.clock import Clock
from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.instances import Instance, Standing
from skillway.gateway.upstream.backend import Backend
from skillway.gateway.upstream.channel import Channel, ChannelState, Connect, ProcessKey
from skillway.gateway.upstream.drains import Drains
from skillway.gateway.upstream.losses import Losses
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
# How long an instance that Consul does not list is kept: if it is down, and if it still serves.
_UNLISTED_DOWN_SECONDS = 10
_UNLISTED_SECONDS = 300
# Shared by all idle processes, so that a large mesh costs the gateway no more than a small one.
_IDLE_CHECKS_A_SECOND = 100


@dataclass(slots=True)
class _Process:
    channel: Channel
    released: asyncio.Event = field(default_factory=asyncio.Event)
    backends: set[Backend] = field(default_factory=set)


class Balancer:
    """Follows the catalogue with a backend for each instance and a channel to each process."""

    def __init__(
        self, catalogue: Catalogue, connect: Connect, tasks: Tasks, clock: Clock, random: Random
    ) -> None:
        self._catalogue = catalogue
        self._connect = connect
        self._tasks = tasks
        self._clock = clock
        self._random = random
        self._backends: dict[str, dict[str, list[Backend]]] = {}
        self._processes: dict[ProcessKey, _Process] = {}
        self._visited: dict[ProcessKey, _Process] = {}
        self._unlisted: dict[Backend, float] = {}
        # Rises with each change of the snapshot, or of an instance's health, ejection or drain.
        self.revision = 0
        self.losses = Losses()
        self.drains = Drains()
        self.drains.subscribe(lambda _: self._note_change())
        catalogue.subscribe(self._follow)

    def backends(self, contract: Contract) -> list[Backend]:
        return self._backends.get(contract.name, {}).get(contract.version, [])

    def healthy(self, contract: Contract) -> bool:
        """Whether the version has an instance that serves, ejected by its breaker or not."""
        return any(backend.healthy for backend in self.backends(contract))

    def serves(self, skill: str, version: str) -> bool:
        contract = self._catalogue.contract(skill, version)
        return contract is not None and self.healthy(contract)

    def pick(
        self,
        contracts: Iterable[Contract],
        tried: Collection[Backend],
        stable: str,
        named: bool,
        *,
        with_token: bool = False,
    ) -> Backend | None:
        """The less busy of two instances, of the first version that has any.

        One caller's input may have ejected every instance, which must neither shut the others out
        nor move them off the `stable` version. So ejected instances are used all the same.
        """
        now = self._clock.monotonic()
        ejected: list[Backend] = []
        for contract in contracts:
            healthy = [b for b in self.backends(contract) if b.healthy and b not in tried]
            if with_token:
                # An older process would run the call with its own credential.
                healthy = [backend for backend in healthy if backend.instance.takes_tokens]
            while admitted := [b for b in healthy if b.lane(named).breaker.admits(now)]:
                if (backend := self._less_busy(admitted)).channel.connected:
                    return backend
                healthy.remove(backend)
            connected = [backend for backend in healthy if backend.channel.connected]
            if connected and contract.version == stable:
                return self._less_busy(ejected or connected)
            ejected = ejected or connected
        return self._less_busy(ejected) if ejected else None

    @contextmanager
    def channel_to(self, key: ProcessKey) -> Iterator[Channel]:
        """Also to a process that has left the catalogue, as one does when it drains."""
        if not (process := self._processes.get(key) or self._visited.get(key)):
            process = self._visited[key] = _Process(self._connect(key, lambda _: None))
            self._tasks.spawn(process.channel.run(process.released))
        process.channel.in_flight += 1
        try:
            yield process.channel
        finally:
            process.channel.in_flight -= 1
            if not process.channel.in_flight and self._visited.get(key) is process:
                self._visited.pop(key).released.set()

    async def settle(self, contracts: Iterable[Contract] | None, seconds: float) -> None:
        """Wait a little for first connections: to these versions' instances, or to all."""
        if contracts is None:
            channels = [process.channel for process in self._processes.values()]
        else:
            channels = [
                backend.channel for contract in contracts for backend in self.backends(contract)
            ]
        give_up = self._clock.monotonic() + seconds
        for channel in channels:
            while channel.state is ChannelState.CONNECTING:
                if self._clock.monotonic() > min(give_up, channel.since + 3):
                    break
                await asyncio.sleep(0.01)

    async def sweep(self) -> None:
        """Call every `SWEEP_SECONDS`, to pace health checks and drop long unlisted instances."""
        for process in self._processes.values():
            process.channel.idle_check_seconds = len(self._processes) / _IDLE_CHECKS_A_SECOND
        self.losses.expire(self._clock.time())
        now = self._clock.monotonic()
        if not self._catalogue.lists_any:
            # Consul is down, empty or hiding the mesh, so being unlisted says nothing.
            self._unlisted = dict.fromkeys(self._unlisted, now)
        self._catalogue.forget(
            backend.instance
            for backend, since in self._unlisted.items()
            if now - since > _UNLISTED_SECONDS
            or backend.channel.state is ChannelState.DRAINED
            or (not backend.healthy and now - backend.channel.since > _UNLISTED_DOWN_SECONDS)
        )

    def _note_change(self) -> None:
        self.revision += 1

    def _follow(self, skills: set[str]) -> None:
        self._note_change()
        for skill in sorted(skills):
            versions = self._backends.pop(skill, {})
            before = {b.instance.id: b for backends in versions.values() for b in backends}
            if view := self._catalogue.snapshot.get(skill):
                self._backends[skill] = {
                    version: [self._backend(instance, before) for instance in instances]
                    for version, instances in view.instances.items()
                }
            for backend in before.values():
                self._leave(backend)
        self._clear_drains(skills)

    def _backend(self, instance: Instance, before: dict[str, Backend]) -> Backend:
        key = instance.address, instance.process
        if instance.id in before and before[instance.id].channel.key == key:
            backend = before.pop(instance.id)
            backend.instance = instance
        else:
            if key not in self._processes:
                process = self._processes[key] = _Process(self._connect(key, self._channel_changed))
                self._tasks.spawn(process.channel.run(process.released))
            backend = Backend(instance, self._processes[key].channel, self._note_change)
            self._processes[key].backends.add(backend)
        if instance.standing is Standing.UNLISTED:
            self._unlisted.setdefault(backend, self._clock.monotonic())
        else:
            self._unlisted.pop(backend, None)
        return backend

    def _leave(self, backend: Backend) -> None:
        self._unlisted.pop(backend, None)
        process = self._processes[backend.channel.key]
        process.backends.remove(backend)
        if not process.backends:
            del self._processes[backend.channel.key]
            process.released.set()

    def _channel_changed(self, channel: Channel) -> None:
        self._note_change()
        process = self._processes.get(channel.key)
        instances = [backend.instance for backend in process.backends] if process else []
        skills = {instance.skill for instance in instances}
        if channel.state is ChannelState.DOWN:
            log.warning(
                "Cannot reach the skill process at %s: %s", channel.key[0], channel.last_error
            )
            for instance in instances:
                peers = self._backends[instance.skill][instance.version]
                ids = (peer.instance.id for peer in peers if peer.healthy)
                self.losses.died(instance, ids, self._clock.time())
        elif channel.state is ChannelState.SERVING:
            for instance in instances:
                self.losses.serves(instance)
        elif channel.state is ChannelState.STUCK:
            log.warning(
                "The skill process at %s is stuck, and gets no calls until it answers a health "
                "check. Its own log says where it is blocked.",
                channel.key[0],
            )
        elif channel.state is ChannelState.DRAINED:
            for instance in instances:
                self.drains.add(instance.skill, {instance.version: self._clock.time()})
        self._clear_drains(skills)

    def _clear_drains(self, skills: set[str]) -> None:
        for skill in skills & self.drains.by_skill.keys():
            versions = self._backends.get(skill, {})
            absent = [v for v, backends in versions.items() if not any(b.healthy for b in backends)]
            self.drains.keep_only(skill, absent)

    def _less_busy(self, backends: list[Backend]) -> Backend:
        if len(backends) == 1:
            return backends[0]
        first, second = self._random.sample(backends, 2)
        return first if first.in_flight <= second.in_flight else second
