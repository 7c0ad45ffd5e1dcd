"""All that a gateway is started with."""

from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from skillway.discovery.connection import ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.gateway.upstream.grpc_channel import SkillTls
from skillway.transport.network import Address, Tls


@dataclass(frozen=True, slots=True)
class Settings:
    http: Address
    grpc: Address
    consul: ConsulSettings
    mesh: Mesh
    store: str = field(repr=False)
    config: Path | None = None
    model_url: str | None = None
    model: str | None = None
    embeddings: str | None = None
    advertise: str | None = None
    tls: Tls | None = None
    skill_tls: SkillTls | None = None
    audit_days: float = 90
    stand_in_seconds: float = 300
    drain_notice: float = 1
    # For `dev`, where an author changes a contract without raising its version.
    versions_may_change: bool = False


def default_store(mesh: Mesh, consul: ConsulSettings) -> str:
    """A file for each mesh and Consul, so that one's routes are never restored into another."""
    name = f"{mesh.name}-{consul.address.host}-{consul.address.port}.db"
    return str(platformdirs.user_state_path("skillway") / name)
