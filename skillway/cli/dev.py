"""`skillway dev`."""

from pathlib import Path
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option
from skillway.terminal import LogFormat


def dev(
    targets: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE|DIR]...", help="Without any, the examples."),
    ] = None,
    http: options.Http = options.DEFAULT_HTTP,
    grpc: options.Grpc = options.DEFAULT_GRPC,
    data: Annotated[Path, option("data", "Where to keep its data.", "DIR")] = Path(".skillway"),
    config: Annotated[Path | None, option("config", "The gateway's config file.", "FILE")] = None,
    model_url: options.ModelUrl = None,
    model: options.Model = None,
    model_api: options.ModelApi = None,
    model_params: options.ModelParams = None,
    embeddings: options.Embeddings = None,
) -> None:
    """Run Consul, a gateway and skills; reload on save."""
    from skillway.cli.extras import require_extra

    require_extra("gateway", "skillway dev")

    from skillway.dev import development
    from skillway.discovery.connection import ConsulSettings
    from skillway.discovery.mesh import Mesh
    from skillway.gateway.agent.model.options import ModelOptions
    from skillway.gateway.app.settings import Settings
    from skillway.running import run_until_stopped
    from skillway.transport.network import Address, listening_socket

    sources, addresses = (
        development.sources(targets or ()),
        (Address.parse(http), Address.parse(grpc)),
    )
    chosen = ModelOptions.parse(model_url, model, model_api, model_params) if model_url else None
    data = data.resolve()
    # Before Consul is started, or even installed.
    for address in addresses:
        listening_socket(address).close()
    with development.own_consul(data) as consul:
        settings = Settings(
            *addresses,
            ConsulSettings(consul),
            Mesh(),
            str(data / "store.db"),
            config=config,
            model=chosen,
            embeddings=embeddings,
            drain_notice=0,
            versions_may_change=True,
        )
        run_until_stopped(
            lambda stop: development.run(settings, sources, data, stop), LogFormat.TEXT
        )
