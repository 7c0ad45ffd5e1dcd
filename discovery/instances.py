"""Instances, and how they are written in Consul's services and health checks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from skillway.contracts.contract import NAME, Contract
from skillway.contracts.errors import SkillwayError
from skillway.contracts.versions import is_version
from skillway.discovery.mesh import Mesh
from skillway.transport.network import Address

# The check status that a skill reports when it is not ready. "critical" means a missed heartbeat.
NOT_READY = "warning"


class Standing(StrEnum):
    """What Consul says of an instance.

    A missed heartbeat does not change the standing. The miss may be Consul's fault, and a gateway
    watches each process itself.
    """

    LISTED = "listed"
    # The skill reported this, or an operator put the instance or its node in maintenance.
    NOT_READY = "not_ready"
    # Consul no longer lists the instance. It may still be running, if Consul lost its data.
    UNLISTED = "unlisted"


@dataclass(frozen=True, slots=True)
class Instance:
    """One version of one skill, as served by one process."""

    id: str
    skill: str
    version: str
    digest: str
    address: str
    # A random id of the process. gRPC health checks use it as the service name.
    process: str
    standing: Standing = Standing.LISTED
    # Whether its runtime uses a call's `access_token`, instead of a credential of its own.
    takes_tokens: bool = False
    # Whether its runtime holds a job's outcome for whichever gateway asks.
    holds_outcomes: bool = False

    @classmethod
    def of(cls, mesh: Mesh, contract: Contract, address: Address, process: str) -> "Instance":
        name, version = contract.name, contract.version
        identifier = f"{mesh.service(name)}-{version.replace('+', '_')}-{process}"
        where = str(address), process
        return cls(identifier, name, version, contract.digest, *where, Standing.LISTED, True, True)

    def labels(self, mesh: Mesh) -> dict[str, str]:
        """The instance's Meta. It is registered as tags too, since health checks show only tags."""
        return {
            "format": "1",
            "mesh": mesh.name,
            "version": self.version,
            "digest": self.digest,
            "address": self.address,
            "process": self.process,
            "tokens": str(int(self.takes_tokens)),
            "jobs": str(int(self.holds_outcomes)),
        }


class CheckReader:
    """Turns the mesh's list of health checks into instances, parsing only those that changed."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._prefix = mesh.service("")
        self._parsed: dict[tuple[Any, ...], Instance | None] = {}

    def read(self, checks: Iterable[Mapping[str, Any]]) -> dict[str, Instance]:
        own, stopped = [], set()
        for check in checks:
            if check["ServiceName"].startswith(self._prefix):
                own.append(check)
            if check["Status"] != "passing" and _is_deliberate(check):
                stopped.add((check["Node"], check["ServiceID"]))
        # A process that has moved to another agent is listed on both nodes for a while.
        not_ready = {
            check["ServiceID"]
            for check in own
            if (check["Node"], check["ServiceID"]) in stopped or (check["Node"], "") in stopped
        }
        parsed = {}
        for check in own:
            identifier = check["ServiceID"]
            ready = identifier not in not_ready
            facts = (identifier, check["ServiceName"], ready, tuple(check["ServiceTags"] or ()))
            parsed[facts] = self._parsed[facts] if facts in self._parsed else self._parse(*facts)
        self._parsed = parsed
        return {instance.id: instance for instance in parsed.values() if instance}

    def _parse(
        self, identifier: str, service: str, ready: bool, tags: Iterable[str]
    ) -> Instance | None:
        labels = dict(tag.partition("=")[::2] for tag in tags)
        # The name comes from the service, which ACLs guard, and never from a tag.
        skill = service.removeprefix(self._prefix)
        try:
            version, address = labels["version"], str(Address.parse(labels["address"]))
            standing = Standing.LISTED if ready else Standing.NOT_READY
            instance = Instance(
                identifier,
                skill,
                version,
                labels["digest"],
                address,
                labels["process"],
                standing,
                labels.get("tokens") == "1",
                labels.get("jobs") == "1",
            )
        except (KeyError, SkillwayError):
            return None
        # Mesh `a` with skill `b-c` and mesh `a-b` with skill `c` share a service name.
        ours = labels.get("mesh") == self._mesh.name and identifier.startswith(service + "-")
        return instance if ours and NAME.fullmatch(skill) and is_version(version) else None


def _is_deliberate(check: Mapping[str, Any]) -> bool:
    if check["CheckID"] == f"service:{check['ServiceID']}":
        return bool(check["Status"] == NOT_READY)
    return str(check["CheckID"]).startswith(("_service_maintenance", "_node_maintenance"))
