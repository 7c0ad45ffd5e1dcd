"""`skillway serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option
from skillway.terminal import LogFormat


def serve(
    targets: Annotated[list[str] | None, typer.Argument(metavar="FILE|DIR|MODULE")] = None,
    listen: options.Listen = "127.0.0.1:0",
    advertise: options.Advertise = None,
    only: Annotated[
        list[str] | None, option("only", "Serve only NAME or NAME@VERSION; * is any text.", "NAME")
    ] = None,
    build: options.Build = None,
    mcp: Annotated[str | None, option("mcp", "Serve an MCP server's tools.", "URL|COMMAND")] = None,
    openapi: Annotated[Path | None, option("openapi", "Serve a REST API.", "FILE")] = None,
    version: Annotated[str | None, option("version", "The version of those skills.", "V")] = None,
    prefix: Annotated[str, option("prefix", "Put before their names.", "TEXT")] = "",
    base_url: Annotated[str | None, option("base-url", "Where that API is.", "URL")] = None,
    timeout: Annotated[float, option("timeout", "Their timeout.", "SECONDS")] = 30,
    effect: Annotated[
        list[str] | None,
        option("effect", "Their effect: read, idempotent or write.", "PATTERN=EFFECT"),
    ] = None,
    shared: Annotated[bool, option("shared", "One MCP session for all callers.")] = False,
    max_sessions: Annotated[
        int | None, option("max-sessions", "The most MCP sessions of users.", "N", min=1)
    ] = None,
    mesh: options.MeshName = options.DEFAULT_MESH,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    gateway_name: options.GatewayName = "skillway-gateway",
    log_format: options.Logs = LogFormat.TEXT,
) -> None:
    """Serve skills, and register them in Consul."""
    from skillway.cli import skill_process
    from skillway.contracts.errors import SkillwayError
    from skillway.running import run_until_stopped
    from skillway.skill_services.adapters.effects import EffectOverrides
    from skillway.skill_services.loading import load_services
    from skillway.skill_services.python_runner import python_runners

    if sum(map(bool, (targets, mcp, openapi))) != 1:
        raise SkillwayError("Say what to serve: files, folders or modules; --mcp; or --openapi.")
    if (shared or max_sessions) and not mcp:
        raise SkillwayError("--shared and --max-sessions are for --mcp only.")
    if effect and targets:
        raise SkillwayError("--effect is for --mcp and --openapi. A function's is set in @skill.")
    effects = EffectOverrides.parse(effect or ())
    listening = skill_process.listening(listen, advertise, tls_cert, tls_key, tls_ca, gateway_name)
    # Skills are chosen by their own versions, before those name the build.
    only = [pattern.removesuffix(f"+{build}") if build else pattern for pattern in only or ()]
    if targets:
        runners = python_runners(load_services(targets, only), listening.tls)
    elif version is None:
        raise SkillwayError("--mcp and --openapi need --version, such as --version 1.0.0.")
    else:
        adapter = skill_process.Adapter(
            mcp, openapi, version, prefix, base_url, only, timeout, shared, max_sessions, effects
        )
        runners = skill_process.adapted_runners(adapter, build, mesh)
    run_until_stopped(partial(skill_process.run, runners, build, mesh, listening), log_format)
