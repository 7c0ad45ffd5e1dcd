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
from skillway.discovery.snapshot import SkillView
from skillway.gateway.dispatch.breaker import Breaker
from skillway.gateway.dispatch.link import Link, LinkState, SkillTls
from skillway.gateway.dispatch.planning import stand_in
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
# How long an instance that Consul does not list is kept: if it is down, and if it still serves.
_UNLISTED_DOWN_SECONDS = 10
_UNLISTED_SECONDS = 300


@dataclass(slots=True, eq=False)
class Member:
    instance: Instance
    link: Link
    breaker: Breaker = field(default_factory=Breaker)
    in_flight: int = 0

    @property
    def healthy(self) -> bool:
        serving = self.link.state is LinkState.SERVING
        return serving and self.instance.standing is not Standing.NOT_READY


@dataclass(slots=True)
class _Process:
    link: Link
    released: asyncio.Event = field(default_factory=asyncio.Event)
    members: set[Member] = field(default_factory=set)


class Fleet:
    def __init__(self, catalogue: Catalogue, tasks: Tasks, tls: SkillTls | None = None) -> None:
        self._catalogue = catalogue
        self._tasks = tasks
        self._tls = tls
        self._members: dict[str, dict[str, list[Member]]] = {}
        self._processes: dict[tuple[str, str], _Process] = {}
        self._unlisted: dict[Member, float] = {}
        # By skill, the versions whose last healthy instance drained, and Unix time at which it did.
        self.drained: dict[str, dict[str, float]] = {}
        self.on_drained: Callable[[set[str]], None] = lambda _: None
        catalogue.subscribe(self._follow)

    def members(self, contract: Contract) -> list[Member]:
        return self._members.get(contract.name, {}).get(contract.version, [])

    def healthy(self, contract: Contract) -> bool:
        """Whether the version has an instance that serves, ejected by its breaker or not."""
        return any(member.healthy for member in self.members(contract))

    def stand_in(self, view: SkillView) -> str | None:
        drained = self.drained.get(view.name)
        return stand_in(view, drained, self.healthy) if drained else None

    def pick(self, contracts: Iterable[Contract], tried: Collection[Member]) -> Member | None:
        """The less busy of two instances, of the first version that has any."""
        now, ejected = time.monotonic(), None
        for contract in contracts:
            healthy = [m for m in self.members(contract) if m.healthy and m not in tried]
            while admitted := [member for member in healthy if member.breaker.admits(now)]:
                if (member := _less_busy(admitted)).link.connected:
                    return member
                healthy.remove(member)
            ejected = ejected or [member for member in healthy if member.link.connected]
        # One caller's input may have crashed them all, which must not shut the others out.
        return _less_busy(ejected) if ejected else None

    async def settle(self, contracts: Iterable[Contract] | None, seconds: float) -> None:
        """Wait a little for first connections: to these versions' instances, or to all."""
        if contracts is None:
            links = [process.link for process in self._processes.values()]
        else:
            links = [member.link for contract in contracts for member in self.members(contract)]
        give_up = time.monotonic() + seconds
        for link in links:
            while link.state is LinkState.CONNECTING:
                if time.monotonic() > min(give_up, link.since + 3):
                    break
                await asyncio.sleep(0.01)

    async def sweep(self) -> None:
        """Call every `SWEEP_SECONDS`, to drop instances that Consul has not listed for long."""
        now = time.monotonic()
        if not self._catalogue.lists_any:
            # Consul is down, empty or hiding the mesh, so being unlisted says nothing.
            self._unlisted = dict.fromkeys(self._unlisted, now)
        self._catalogue.forget(
            member.instance
            for member, since in self._unlisted.items()
            if now - since > _UNLISTED_SECONDS
            or member.link.state is LinkState.DRAINED
            or (not member.healthy and now - member.link.since > _UNLISTED_DOWN_SECONDS)
        )

    def _follow(self, skills: set[str]) -> None:
        for skill in skills:
            versions = self._members.pop(skill, {})
            before = {m.instance.id: m for members in versions.values() for m in members}
            if view := self._catalogue.snapshot.get(skill):
                self._members[skill] = {
                    version: [self._member(instance, before) for instance in instances]
                    for version, instances in view.instances.items()
                }
            for member in before.values():
                self._leave(member)
        self._clear_drained(skills)

    def _member(self, instance: Instance, before: dict[str, Member]) -> Member:
        key = instance.address, instance.process
        if instance.id in before and before[instance.id].link.key == key:
            member = before.pop(instance.id)
            member.instance = instance
        else:
            if key not in self._processes:
                process = self._processes[key] = _Process(Link(*key, self._tls, self._link_changed))
                self._tasks.spawn(process.link.run(process.released))
            member = Member(instance, self._processes[key].link)
            self._processes[key].members.add(member)
        if instance.standing is Standing.UNLISTED:
            self._unlisted.setdefault(member, time.monotonic())
        else:
            self._unlisted.pop(member, None)
        return member

    def _leave(self, member: Member) -> None:
        self._unlisted.pop(member, None)
        process = self._processes[member.link.key]
        process.members.remove(member)
        if not process.members:
            del self._processes[member.link.key]
            process.released.set()

    def _link_changed(self, link: Link) -> None:
        process = self._processes.get(link.key)
        instances = [member.instance for member in process.members] if process else []
        skills = {instance.skill for instance in instances}
        if link.state is LinkState.DOWN:
            log.warning("Cannot reach the skill process at %s: %s", link.key[0], link.last_error)
        elif link.state is LinkState.DRAINED:
            for instance in instances:
                self.drained.setdefault(instance.skill, {})[instance.version] = time.time()
            self.on_drained(skills)
        self._clear_drained(skills)

    def _clear_drained(self, skills: set[str]) -> None:
        """A version is not drained while it has a healthy instance."""
        for skill in skills & self.drained.keys():
            members = self._members.get(skill, {})
            self.drained[skill] = {
                version: since
                for version, since in self.drained[skill].items()
                if version in members and not any(m.healthy for m in members[version])
            }
            if not self.drained[skill]:
                del self.drained[skill]
            self.on_drained({skill})


def _less_busy(members: list[Member]) -> Member:
    if len(members) == 1:
        return members[0]
    first, second = random.sample(members, 2)
    return first if first.in_flight <= second.in_flight else second
