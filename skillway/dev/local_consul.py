"""A private Consul on loopback, for `skillway dev`, the demo and tests."""

import json
import subprocess
import time
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from skillway.contracts.errors import SkillwayError
from skillway.dev.consul_releases import release_of, settings_for
from skillway.dev.programs import find_program
from skillway.transport.network import Address, free_port

_START_SECONDS = 60


class LocalConsul:
    """Runs a Consul agent as a child process.

    With `keep`, its data survives a restart. `config` is merged into the agent's configuration.
    """

    def __init__(
        self, folder: Path, *, keep: bool = False, config: Mapping[str, Any] | None = None
    ) -> None:
        self._folder = folder
        self._keep = keep
        self._extra = dict(config or {})
        self.ports = {"http": free_port(), "serf_lan": free_port(), "server": free_port()}
        self.ports |= self._extra.pop("ports", {})
        self.address = Address("127.0.0.1", self.ports["http"])
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
            self.wait_for_leader()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        config = self._folder / "consul.json"
        program = find_program("consul")
        config.write_text(json.dumps(self._config(settings_for(release_of(program)))))
        command = [str(program), "agent", "-config-file", str(config)]
        with (self._folder / "consul.log").open("w") as output:
            self.process = subprocess.Popen(
                command if self._keep else [*command, "-dev"],
                stdout=output,
                stderr=output,
                # Ctrl-C must not reach Consul before the skills have deregistered.
                start_new_session=True,
            )

    def wait_for_leader(self) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        give_up = time.monotonic() + _START_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < give_up:
            try:
                with direct.open(f"http://{self.address}/v1/catalog/nodes", timeout=5) as reply:
                    if json.load(reply) or "acl" in self._extra:
                        return
            except OSError:
                pass
            time.sleep(0.05)
        log_tail = (self._folder / "consul.log").read_text().strip().splitlines()[-3:]
        raise SkillwayError("Consul did not start:\n" + "\n".join(log_tail))

    def stop(self) -> None:
        # Consul's data survives a kill, and a clean exit can take many seconds.
        if self.process:
            self.process.kill()
            self.process.wait()

    def _config(self, of_release: Mapping[str, Any]) -> dict[str, Any]:
        unused_ports = {"serf_wan": -1, "dns": -1, "grpc": -1, **of_release.get("ports", {})}
        config = {
            **of_release,
            "node_name": "local",
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "ports": unused_ports | self.ports,
            "disable_update_check": True,
            "disable_host_node_id": True,
            "connect": {"enabled": False},
            "log_level": "warn",
        }
        if self._keep:
            config |= {
                "server": True,
                "bootstrap_expect": 1,
                "data_dir": str(self._folder / "data"),
                "performance": {"raft_multiplier": 1},
            }
        return config | self._extra
