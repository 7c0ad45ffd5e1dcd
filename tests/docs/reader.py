"""Runs the manual's blocks, on free ports in place of the default ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port

LONG_LIVED = re.compile(r"skillway (dev|gateway|serve)\s")
EXPORTS = re.compile(r"(?:export .*\n)*")


def swap(block, replacements):
    """Fails if a text is absent, so that a stale test cannot reach an example's real address."""
    for old, new in replacements.items():
        assert old in block, old
        block = block.replace(old, str(new))
    return block


class Reader:
    def __init__(self, mesh):
        self.mesh = mesh
        http, grpc = (f"127.0.0.1:{reserved_port()}" for _ in range(2))
        self.gateway = Gateway(None, http, grpc)
        self._running = {}
        mesh.environment |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SKILLWAY_HTTP": http,
            "SKILLWAY_GRPC": grpc,
            "SKILLWAY_URL": self.gateway.url,
            "SKILLWAY_STORE": str(mesh.folder / "store.db"),
        }

    def shell(self, block, **env):
        """Leading exports apply to later blocks too. Starting a server again restarts it."""
        if exports := EXPORTS.match(block)[0]:
            self._export(exports)
            block = block.removeprefix(exports)
        if server := LONG_LIVED.match(block):
            if server[1] in self._running:
                self._running[server[1]].stop()
            command = ["sh", "-c", f"exec {self._local(block)}"]
            process = self._running[server[1]] = self.mesh.start(command, env)
            return process.wait_until(self.gateway.is_ready)
        return self._run("sh", "-ec", block, env)

    def python(self, block):
        """A block that begins with a file's name is saved under it."""
        if named := re.match(r"# (\w+\.py)\n", block):
            return self.mesh.write(named[1], block)
        return self._run(sys.executable, "-c", block)

    def close(self):
        for process in self._running.values():
            process.stop()

    def _export(self, lines):
        for name in re.findall(r"(\w+)=", lines):
            self.mesh.environment[name] = self._run("sh", "-ec", f'{lines}printf %s "${name}"')

    def _local(self, text):
        gateway = self.gateway
        return text.replace("127.0.0.1:8080", gateway.http).replace("127.0.0.1:50051", gateway.grpc)

    def _run(self, interpreter, option, block, env=None):
        command, mesh = [interpreter, option, self._local(block)], self.mesh
        done = subprocess.run(
            command,
            cwd=mesh.folder,
            env=mesh.environment | (env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
