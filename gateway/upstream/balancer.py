"""The instances as this gateway finds them: which are healthy, how busy, and which drained."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.instances import Instance, Standing
from skillway.gateway.upstream.breaker import Breaker
from skillway.gateway.upstream.channel import Channel, ChannelState, SkillTls
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
# How long an instance that Consul does not list is kept: if it is down, and if it still serves.
_UNLISTED_DOWN_SECONDS = 10
_UNLISTED_SECONDS = 300


@dataclass(slots=True, eq=False)
class Backend:
    instance: Instance
    channel: Channel
    breaker: Breaker = field(default_factory=Breaker)
    in_flight: int = 0

    @property
    def healthy(self) -> bool:
        serving = self.channel.state is ChannelState.SERVING
        return serving and self.instance.standing is not Standing.NOT_READY


@dataclass(slots=True)
class _Process:
    channel: Channel
    released: asyncio.Event = field(default_factory=asyncio.Event)
    backends: set[Backend] = field(default_factory=set)


class Balancer:
    def __init__(self, catalogue: Catalogue, tasks: Tasks, tls: SkillTls | None = None) -> None:
        self._catalogue = catalogue
        self._tasks = tasks
        self._tls = tls
        self._backends: dict[str, dict[str, list[Backend]]] = {}
        self._processes: dict[tuple[str, str], _Process] = {}
        self._unlisted: dict[Backend, float] = {}
        # By skill, the versions whose last healthy instance drained, and Unix time at which it did.
        self.drained: dict[str, dict[str, float]] = {}
        self.on_drained: Callable[[set[str]], None] = lambda _: None
        catalogue.subscribe(self._follow)

    def backends(self, contract: Contract) -> list[Backend]:
        return self._backends.get(contract.name, {}).get(contract.version, [])

    def healthy(self, contract: Contract) -> bool:
        """Whether the version has an instance that serves, ejected by its breaker or not."""
        return any(backend.healthy for backend in self.backends(contract))

    def pick(self, contracts: Iterable[Contract], tried: Collection[Backend]) -> Backend | None:
        """The less busy of two instances, of the first version that has any."""
        now, ejected = time.monotonic(), None
        for contract in contracts:
            healthy = [m for m in self.backends(contract) if m.healthy and m not in tried]
            while admitted := [backend for backend in healthy if backend.breaker.admits(now)]:
                if (backend := _less_busy(admitted)).channel.connected:
                    return backend
                healthy.remove(backend)
            ejected = ejected or [backend for backend in healthy if backend.channel.connected]
        # One caller's input may have crashed them all, which must not shut the others out.
        return _less_busy(ejected) if ejected else None

    async def settle(self, contracts: Iterable[Contract] | None, seconds: float) -> None:
        """Wait a little for first connections: to these versions' instances, or to all."""
        if contracts is None:
            channels = [process.channel for process in self._processes.values()]
        else:
            channels = [
                backend.channel for contract in contracts for backend in self.backends(contract)
            ]
        give_up = time.monotonic() + seconds
        for channel in channels:
            while channel.state is ChannelState.CONNECTING:
                if time.monotonic() > min(give_up, channel.since + 3):
                    break
                await asyncio.sleep(0.01)

    async def sweep(self) -> None:
        """Call every `SWEEP_SECONDS`, to drop instances that Consul has not listed for long."""
        now = time.monotonic()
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

    def _follow(self, skills: set[str]) -> None:
        for skill in skills:
            versions = self._backends.pop(skill, {})
            before = {m.instance.id: m for backends in versions.values() for m in backends}
            if view := self._catalogue.snapshot.get(skill):
                self._backends[skill] = {
                    version: [self._backend(instance, before) for instance in instances]
                    for version, instances in view.instances.items()
                }
            for backend in before.values():
                self._leave(backend)
        self._clear_drained(skills)

    def _backend(self, instance: Instance, before: dict[str, Backend]) -> Backend:
        key = instance.address, instance.process
        if instance.id in before and before[instance.id].channel.key == key:
            backend = before.pop(instance.id)
            backend.instance = instance
        else:
            if key not in self._processes:
                process = self._processes[key] = _Process(
                    Channel(*key, self._tls, self._channel_changed)
                )
                self._tasks.spawn(process.channel.run(process.released))
            backend = Backend(instance, self._processes[key].channel)
            self._processes[key].backends.add(backend)
        if instance.standing is Standing.UNLISTED:
            self._unlisted.setdefault(backend, time.monotonic())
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
        process = self._processes.get(channel.key)
        instances = [backend.instance for backend in process.backends] if process else []
        skills = {instance.skill for instance in instances}
        if channel.state is ChannelState.DOWN:
            log.warning(
                "Cannot reach the skill process at %s: %s", channel.key[0], channel.last_error
            )
        elif channel.state is ChannelState.DRAINED:
            for instance in instances:
                self.drained.setdefault(instance.skill, {})[instance.version] = time.time()
            self.on_drained(skills)
        self._clear_drained(skills)

    def _clear_drained(self, skills: set[str]) -> None:
        """A version is not drained while it has a healthy instance."""
        for skill in skills & self.drained.keys():
            backends = self._backends.get(skill, {})
            self.drained[skill] = {
                version: since
                for version, since in self.drained[skill].items()
                if version in backends and not any(m.healthy for m in backends[version])
            }
            if not self.drained[skill]:
                del self.drained[skill]
            self.on_drained({skill})


def _less_busy(backends: list[Backend]) -> Backend:
    if len(backends) == 1:
        return backends[0]
    first, second = random.sample(backends, 2)
    return first if first.in_flight <= second.in_flight else second
