"""Starts a skill process for `skillway dev`. That process runs this module as `__main__`."""

import asyncio
import contextlib
import json
import logging
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from skillway.contracts.errors import SkillwayError
from skillway.discovery.connection import Connection
from skillway.discovery.consul_settings import ConsulSettings
from skillway.discovery.contract_store import ContractStore
from skillway.discovery.mesh import Mesh
from skillway.running import run_until_stopped
from skillway.skill_services.loading import Service, load_services
from skillway.skill_services.process import Listening, serve
from skillway.skill_services.python_runner import python_runners
from skillway.tasks import Tasks
from skillway.terminal import LogFormat
from skillway.transport.network import Address

log = logging.getLogger(__name__)

_STOP_SECONDS = 5


class DevProcess:
    """A child process that serves the skills of one file or folder, and can be restarted."""

    def __init__(self, path: Path, environment: Mapping[str, str], tasks: Tasks) -> None:
        self.path = path
        self.loading = True
        # Each name and version, as of the last time that the source could be imported.
        self.served: list[tuple[str, str]] = []
        self._environment = environment
        self._tasks = tasks
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        self.loading = True
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                # -B: two saves in one second could otherwise be served from stale bytecode.
                *(sys.executable, "-B", "-P", "-m", __name__, str(self.path), str(theirs.fileno())),
                env=self._environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._tasks.spawn(self._listen(ours))

    async def restart(self) -> None:
        log.info("Reloading %s", self.path.name)
        await self.stop()
        await self.start()

    async def stop(self) -> None:
        if self._process is None:
            return
        with contextlib.suppress(ProcessLookupError):
            self._process.terminate()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), _STOP_SECONDS)
            self._process.kill()
        await self._process.wait()

    async def _listen(self, child_socket: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=child_socket, limit=2**24)
        with contextlib.closing(writer):
            if report := await reader.readline():
                self.served = json.loads(report)
            self.loading = False
            await reader.read()


async def _serve(
    services: list[Service], parent_socket: socket.socket, stop: asyncio.Event
) -> None:
    names = [(s.contract.name, s.contract.version) for service in services for s in service.skills]
    parent_socket.sendall(json.dumps(names).encode() + b"\n")
    # The socket becomes readable only when `dev` has exited.
    asyncio.get_running_loop().add_reader(parent_socket, stop.set)
    async with Connection(ConsulSettings.from_environment(), Mesh()) as consul:
        # A version is normally immutable, but in development each save may change its contract.
        for name in names:
            await ContractStore(consul).forget(*name)
        async with python_runners(services, None) as runners:
            await serve(
                runners, consul, Listening(Address("127.0.0.1", 0), notice_seconds=0.1), stop
            )


def main(path: str, descriptor: str) -> None:
    try:
        services, parent_socket = load_services([path]), socket.socket(fileno=int(descriptor))
        run_until_stopped(lambda stop: _serve(services, parent_socket, stop), LogFormat.TEXT)
    except SkillwayError as error:
        sys.exit(f"{error}\nSave the file to try again.")


if __name__ == "__main__":
    main(*sys.argv[1:])
