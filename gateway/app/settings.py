"""All that a gateway is started with."""

from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from yarl import URL

from skillway.contracts.errors import SkillwayError
from skillway.discovery.connection import ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.gateway.agent.model.options import ModelOptions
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
    model: ModelOptions | None = None
    embeddings: str | None = None
    advertise: str | None = None
    # The gateway's address behind a proxy, without a final slash.
    public_url: str | None = None
    tls: Tls | None = None
    skill_tls: SkillTls | None = None
    audit_days: float = 90
    stand_in_seconds: float = 300
    drain_notice: float = 1
    # For `dev`, where an author changes a contract without raising its version.
    versions_may_change: bool = False


def checked_public_url(text: str) -> str:
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and " " not in url.host
    except ValueError:
        usable = False
    if not usable or url.user or url.password or url.query_string or url.fragment:
        raise SkillwayError(
            "--public-url must be the gateway's address in a browser, with no user, query or "
            "fragment, such as https://skillway.example.com."
        )
    return str(url).rstrip("/")


def default_store(mesh: Mesh, consul: ConsulSettings) -> str:
    """A file for each mesh and Consul, so that one's routes are never restored into another."""
    name = f"{mesh.name}-{consul.address.host}-{consul.address.port}.db"
    return str(platformdirs.user_state_path("skillway") / name)
