"""Builds a process that serves skills."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from skillway.authoring.definition import Skill
from skillway.cli.extras import require_extra
from skillway.contracts.errors import SkillwayError
from skillway.discovery.connection import Connection, ConsulSettings
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.mesh import Mesh
from skillway.skill_services.adapters.effects import EffectOverrides
from skillway.skill_services.build_runner import BuildRunner
from skillway.skill_services.exit_timer import exit_now
from skillway.skill_services.loading import Service, select
from skillway.skill_services.process import Listening, serve
from skillway.skill_services.python_runner import PythonRunner, python_runners
from skillway.skill_services.runner import Runner
from skillway.skill_services.termination import bounded_exit
from skillway.transport.network import Address, Tls


@dataclass(frozen=True, slots=True)
class Adapter:
    mcp: str | None
    openapi: Path | None
    version: str
    prefix: str
    base_url: str | None
    only: Sequence[str]
    timeout: float
    shared: bool
    max_sessions: int | None
    effects: EffectOverrides


def listening(
    listen: str,
    advertise: str | None,
    cert: Path | None,
    key: Path | None,
    ca: Path | None,
    name: str,
) -> Listening:
    if ca and not cert:
        raise SkillwayError("--tls-ca needs the skill's own --tls-cert and --tls-key.")
    return Listening(
        Address.parse(listen), advertise, Tls(cert, key, ca) if cert or key else None, name
    )


async def run(
    runners: AbstractAsyncContextManager[list[Runner]],
    build: str | None,
    mesh: str,
    where: Listening,
    stop: asyncio.Event,
) -> None:
    async with (
        Connection(ConsulSettings.from_environment(), Mesh(mesh)) as consul,
        runners as opened,
        bounded_exit(opened, stop),
    ):
        served = [BuildRunner(runner, build) if build else runner for runner in opened]
        await serve(served, consul, where, stop)
    # Python would wait for these threads before it exits.
    ours = (runner for runner in opened if isinstance(runner, PythonRunner))
    if hung := [
        str(runner.contract) for runner in ours if runner.threads.running or runner.stuck()
    ]:
        exit_now(f"threads of {', '.join(hung)} are past their timeout, and are not waited for.")


@asynccontextmanager
async def adapted_runners(
    adapter: Adapter, build: str | None, mesh: str
) -> AsyncIterator[list[Runner]]:
    require_extra("adapters", "Serving an MCP server or an OpenAPI document")
    async with _adapted_skills(adapter) as skills:
        # The OpenAPI adapter applies the filter itself, since it also knows operations' ids.
        services = select([Service("adapter", tuple(skills))], adapter.only if adapter.mcp else ())
        if not services:
            raise SkillwayError(f"{adapter.mcp or adapter.openapi} has nothing that can be served.")
        if adapter.mcp:
            services = [await _under_registered_words(services[0], build, mesh)]
        async with python_runners(services, None) as runners:
            yield runners


async def _under_registered_words(service: Service, build: str | None, mesh: str) -> Service:
    from skillway.skill_services.adapters.mcp.registered import under_registered_words

    async with Connection(ConsulSettings.from_environment(), Mesh(mesh)) as consul:
        skills = await under_registered_words(service.skills, ContractStore(consul), build)
    return replace(service, skills=tuple(skills))


def _adapted_skills(adapter: Adapter) -> AbstractAsyncContextManager[list[Skill]]:
    version, prefix, timeout = adapter.version, adapter.prefix, adapter.timeout
    if adapter.openapi:
        from skillway.skill_services.adapters.openapi import openapi_skills

        return openapi_skills(
            adapter.openapi,
            version,
            prefix=prefix,
            base_url=adapter.base_url,
            only=adapter.only,
            timeout=timeout,
            effects=adapter.effects,
        )
    from skillway.skill_services.adapters.mcp import mcp_skills

    return mcp_skills(
        adapter.mcp or "",
        version,
        prefix=prefix,
        timeout=timeout,
        shared=adapter.shared,
        max_sessions=adapter.max_sessions,
        effects=adapter.effects,
    )
