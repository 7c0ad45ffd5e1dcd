"""Three Consul servers and one client agent."""

import json
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from skillway.dev.local_consul import LocalConsul
from tools.harness.mesh import local_consul
from tools.harness.processes import eventually


class ConsulCluster:
    def __init__(self, folder: Path) -> None:
        join: list[str] = []
        shared = {"keep": True, "retry_join": join, "retry_interval": "1s"}
        self._servers = [
            local_consul(folder / name, node_name=name, bootstrap_expect=3, **shared)
            for name in ("one", "two", "three")
        ]
        join += [f"127.0.0.1:{server.ports['serf_lan']}" for server in self._servers]
        self.client = local_consul(folder / "client", server=False, bootstrap_expect=0, **shared)
        self.agents = [*self._servers, self.client]
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for agent in self.agents:
                agent.start()
                stack.callback(agent.stop)
            self.client.wait_for_leader()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def leader(self) -> LocalConsul:
        def ask() -> LocalConsul | None:
            try:
                with urllib.request.urlopen(
                    f"http://{self.client.address}/v1/status/leader"
                ) as reply:
                    address = json.load(reply)
            except OSError:
                return None
            return next(
                (s for s in self._servers if address.endswith(f":{s.ports['server']}")), None
            )

        return eventually(ask, 120, "a leader")
