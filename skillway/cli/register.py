"""`skillway register`."""

from functools import partial
from typing import Annotated

import typer

from skillway.cli import options
from skillway.terminal import LogFormat


def register(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The skill's loopback port.")],
    listen: options.Listen = "127.0.0.1:0",
    advertise: options.Advertise = None,
    build: options.Build = None,
    mesh: options.MeshName = options.DEFAULT_MESH,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    gateway_name: options.GatewayName = "skillway-gateway",
    log_format: options.Logs = LogFormat.TEXT,
) -> None:
    """Register and guard a skill in another language."""
    from skillway.cli import skill_process
    from skillway.running import run_until_stopped
    from skillway.skill_services.sidecar import sidecar_runners
    from skillway.transport.network import Address

    listening = skill_process.listening(listen, advertise, tls_cert, tls_key, tls_ca, gateway_name)
    runners = sidecar_runners(Address.parse(address))
    run_until_stopped(partial(skill_process.run, runners, build, mesh, listening), log_format)
