"""What `skillway dev` runs: its own Consul, a gateway, and a process for each source of skills."""

import asyncio
import contextlib
import fcntl
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import watchfiles

from skillway.contracts.errors import SkillwayError
from skillway.contracts.route import Action, Change, Route
from skillway.contracts.versions import oldest_first
from skillway.dev.local_consul import LocalConsul
from skillway.dev.skill_process import DevProcess
from skillway.gateway.app.gateway import Gateway, open_gateway
from skillway.gateway.app.settings import Settings
from skillway.gateway.control import changes
from skillway.skill_services import examples
from skillway.tasks import Tasks
from skillway.transport.network import Address

log = logging.getLogger(__name__)


def sources(targets: Sequence[Path]) -> list[Path]:
    for target in targets:
        if not target.exists():
            raise SkillwayError(f"There is no file or folder {target}.")
    bundled = sorted(Path(examples.__file__).parent.glob("[!_]*.py"))
    return list(dict.fromkeys(path.resolve() for path in targets or bundled))


@contextlib.contextmanager
def own_consul(data: Path) -> Iterator[Address]:
    data.mkdir(parents=True, exist_ok=True)
    if not any(data.iterdir()):
        (data / ".gitignore").write_text("*\n")
    with (data / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            message = f"Another `skillway dev` is using {data}. Stop it, or give another --data."
            raise SkillwayError(message) from None
        with LocalConsul(data / "consul", keep=True) as consul:
            yield consul.address


async def run(settings: Settings, paths: list[Path], data: Path, stop: asyncio.Event) -> None:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("CONSUL_")
    }
    environment["CONSUL_HTTP_ADDR"] = str(settings.consul.address)
    environment.setdefault("SKILLWAY_EXAMPLES_DIR", str(data / "examples"))
    async with open_gateway(settings) as gateway, Tasks() as tasks:
        log.info("To serve more skills here, set CONSUL_HTTP_ADDR=%s", settings.consul.address)
        processes = [DevProcess(path, environment, tasks) for path in paths]
        try:
            for process in processes:
                await process.start()
            tasks.every(0.2, lambda: _route_what_is_served(gateway, processes))
            await _reload_on_save(processes, stop)
        finally:
            await asyncio.gather(*(process.stop() for process in processes))


async def _reload_on_save(processes: list[DevProcess], stop: asyncio.Event) -> None:
    paths = {process.path for process in processes}
    # A file's folder is watched, since editors save by replacing the file.
    folders = {path if path.is_dir() else path.parent for path in paths}
    async for saved in watchfiles.awatch(
        *folders,
        watch_filter=watchfiles.PythonFilter(),
        stop_event=stop,
        recursive=any(path.is_dir() for path in paths),
        ignore_permission_denied=True,
    ):
        files = {Path(name) for _, name in saved}
        # A file that is not served itself may be imported by served files in the same folder.
        shared = {file.parent for file in files - paths if not file.name.startswith("test_")}
        touched = [
            process
            for process in processes
            if any(file.is_relative_to(process.path) for file in files)
            or (process.path.is_file() and process.path.parent in shared)
        ]
        await asyncio.gather(*(process.restart() for process in touched))


async def _route_what_is_served(gateway: Gateway, processes: list[DevProcess]) -> None:
    """Routes calls to the versions in the files, so that an author never has to run `split`."""
    if any(process.loading for process in processes):
        return
    served = defaultdict(set)
    for process in processes:
        for skill, version in process.served:
            served[skill].add(version)
    for skill, versions in served.items():
        route, oldest = gateway.catalogue.routes.get(skill), oldest_first(versions)[0]
        if skill not in gateway.catalogue.snapshot or (route is None and len(versions) == 1):
            continue
        # If two versions start together, either may have registered first. Prefer the older.
        by_chance = route and route.change.action is Action.CREATE and route.stable != oldest
        if route is None or by_chance or not _can_serve(gateway, route, versions):
            await _give_all(gateway, skill, oldest)


def _can_serve(gateway: Gateway, route: Route, versions: set[str]) -> bool:
    contracts = (gateway.catalogue.contract(route.skill, version) for version in route.weights)
    served_by_hand = any(contract and gateway.balancer.healthy(contract) for contract in contracts)
    return served_by_hand or not versions.isdisjoint(route.weights)


async def _give_all(gateway: Gateway, skill: str, version: str) -> None:
    change = Change(Action.DEPLOY, "dev", f"{version} is what the files hold.", time.time())
    await gateway.editor.edit(
        skill,
        lambda route: (
            changes.deploy(route, {version: 100}, version, change)
            if route
            else Route.first(skill, {version: 100}, change)
        ),
    )
