"""A Consul, gateways and skills, all of which end with the `with` block."""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Self

from skillway.dev.local_consul import LocalConsul
from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port
from tools.harness.processes import SKILLWAY, Process, clean_environment

Environment = Mapping[str, str] | None


def local_consul(folder: Path, *, keep: bool = False, **config: object) -> LocalConsul:
    ports = {name: reserved_port() for name in ("http", "serf_lan", "server")}
    return LocalConsul(folder, keep=keep, config={"ports": ports, **config})


class Mesh:
    """Given a `consul`, it shares that one; otherwise it starts its own."""

    def __init__(self, folder: Path, name: str = "skillway", consul: LocalConsul | None = None):
        self.folder = folder
        self.name = name
        self.consul = consul or local_consul(folder / "consul")
        self.environment = clean_environment() | {
            "CONSUL_HTTP_ADDR": str(self.consul.address),
            "SKILLWAY_MESH": name,
            "SKILLWAY_EXAMPLES_DIR": str(folder / "examples"),
        }
        self.processes: list[Process] = []
        self._owns_consul = consul is None
        self._numbers = count(1)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if self._owns_consul:
            self._stack.enter_context(self.consul)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, command: Sequence[object], env: Environment = None) -> Process:
        log = self.folder / f"process-{next(self._numbers)}.log"
        process = Process(command, log, self.environment | dict(env or {}), self.folder)
        self._stack.callback(process.kill)
        self.processes.append(process)
        return process

    def skillway(self, *arguments: object, env: Environment = None) -> Process:
        return self.start([*SKILLWAY, *arguments], env)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def serve(self, *arguments: object, env: Environment = None, wait: bool = True) -> Process:
        """With `wait`, it returns once the skills are registered."""
        process = self.skillway("serve", *arguments, env=env)
        if wait:
            process.wait_until(lambda: "Serving " in process.log)
        return process

    def gateway(
        self,
        *options: object,
        store: str | None = None,
        key: str | None = None,
        env: Environment = None,
        wait: bool = True,
    ) -> Gateway:
        """The gateways of a mesh share one SQLite file, unless given a `store`."""
        http, grpc = f"127.0.0.1:{reserved_port()}", f"127.0.0.1:{reserved_port()}"
        where = ("--http", http, "--grpc", grpc, "--store", store or self.folder / "store.db")
        gateway = Gateway(self.skillway("gateway", *where, *options, env=env), http, grpc, key)
        if wait:
            gateway.wait_until_ready()
        return gateway
