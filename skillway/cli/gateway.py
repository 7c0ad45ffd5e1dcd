"""`skillway gateway`."""

from pathlib import Path
from typing import Annotated

from skillway.cli import options
from skillway.cli.options import option
from skillway.terminal import LogFormat


def gateway(
    http: options.Http = options.DEFAULT_HTTP,
    grpc: options.Grpc = options.DEFAULT_GRPC,
    store: Annotated[
        str | None, option("store", "sqlite:///FILE or postgresql://...; see docs.", "URL")
    ] = None,
    config: Annotated[
        Path | None, option("config", "Callers, roles, limits, rollouts and webhooks.", "FILE")
    ] = None,
    model_url: options.ModelUrl = None,
    model: options.Model = None,
    model_api: options.ModelApi = None,
    model_params: options.ModelParams = None,
    embeddings: options.Embeddings = None,
    mesh: options.MeshName = options.DEFAULT_MESH,
    advertise: options.Advertise = None,
    public_url: Annotated[
        str | None, option("public-url", "Its address behind a proxy, for links to it.", "URL")
    ] = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    skill_tls_ca: Annotated[
        Path | None, option("skill-tls-ca", "Reach skills by TLS, under this authority.", "FILE")
    ] = None,
    skill_tls_cert: Annotated[
        Path | None, option("skill-tls-cert", "The certificate to show to skills.", "FILE")
    ] = None,
    skill_tls_key: Annotated[Path | None, option("skill-tls-key", "Its key.", "FILE")] = None,
    skill_tls_name: Annotated[
        str | None, option("skill-tls-name", "The name in every skill's certificate.", "NAME")
    ] = None,
    audit_days: Annotated[
        float, option("audit-days", "How long to keep the audit log.", "DAYS", min=0.001)
    ] = 90,
    stand_in_seconds: Annotated[
        float, option("stand-in-seconds", "When a plain deploy gets the route.", "SECONDS", min=0)
    ] = 300,
    drain_notice: Annotated[
        float, option("drain-notice", "How long to serve on after SIGTERM.", "SECONDS", min=0)
    ] = 1,
    log_format: options.Logs = LogFormat.TEXT,
) -> None:
    """Run a gateway."""
    from skillway.cli.extras import require_extra

    require_extra("gateway", "The gateway")

    from skillway.discovery.connection import ConsulSettings
    from skillway.discovery.mesh import Mesh
    from skillway.gateway.agent.model.options import ModelOptions
    from skillway.gateway.app.gateway import run_gateway
    from skillway.gateway.app.settings import Settings, checked_public_url, default_store
    from skillway.gateway.upstream.grpc_channel import SkillTls
    from skillway.running import run_until_stopped
    from skillway.transport.network import Address, Tls

    consul, to_skills = (
        ConsulSettings.from_environment(),
        (skill_tls_cert, skill_tls_key, skill_tls_ca),
    )
    settings = Settings(
        http=Address.parse(http),
        grpc=Address.parse(grpc),
        consul=consul,
        mesh=Mesh(mesh),
        store=store or default_store(Mesh(mesh), consul),
        config=config,
        model=ModelOptions.parse(model_url, model, model_api, model_params) if model_url else None,
        embeddings=embeddings,
        advertise=advertise,
        public_url=checked_public_url(public_url) if public_url else None,
        tls=Tls(tls_cert, tls_key) if tls_cert or tls_key else None,
        skill_tls=SkillTls(Tls(*to_skills), skill_tls_name) if any(to_skills) else None,
        audit_days=audit_days,
        stand_in_seconds=stand_in_seconds,
        drain_notice=drain_notice,
    )
    run_until_stopped(lambda stop: run_gateway(settings, stop), log_format)
