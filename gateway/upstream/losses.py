"""Instances that have died and have not been replaced. No I/O.

Consul forgets a dead instance after about a minute. Without this record, a version that lost half
of its instances would soon look as healthy as before.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from skillway.discovery.instances import Instance

KEPT_SECONDS = 24 * 3600
_MOST_PER_VERSION = 100


@dataclass(slots=True)
class Loss:
    instance: Instance
    # Unix time.
    at: float
    # The ids of the instances that cannot replace it: they ran beside it, or replaced another.
    peers: set[str]


class Losses:
    def __init__(self) -> None:
        self._by_version: dict[tuple[str, str], list[Loss]] = {}

    def of(self, skill: str, version: str) -> list[Loss]:
        """The oldest first."""
        return self._by_version.get((skill, version), [])

    def died(self, instance: Instance, peers: Iterable[str], now: float) -> None:
        losses = self._by_version.setdefault((instance.skill, instance.version), [])
        if all(loss.instance.id != instance.id for loss in losses):
            losses.append(Loss(instance, now, set(peers)))
            del losses[:-_MOST_PER_VERSION]

    def serves(self, instance: Instance) -> None:
        """An instance that is back ends its own loss, and a new one ends the oldest."""
        losses = self.of(instance.skill, instance.version)
        own = [loss for loss in losses if loss.instance.id == instance.id]
        for ended in (own or [loss for loss in losses if instance.id not in loss.peers])[:1]:
            losses.remove(ended)
        for loss in losses:
            loss.peers.add(instance.id)

    def expire(self, now: float) -> None:
        self._by_version = {
            version: kept
            for version, losses in self._by_version.items()
            if (kept := [loss for loss in losses if now - loss.at < KEPT_SECONDS])
        }
