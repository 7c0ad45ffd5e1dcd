"""Runs the manual's blocks, on free ports in place of the default ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port

LONG_LIVED = re.compile(r"skillway (dev|gateway|serve)\s")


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
        }

    def shell(self, block, **env):
        """A server that is started again is stopped first."""
        if server := LONG_LIVED.match(block):
            if server[1] in self._running:
                self._running[server[1]].stop()
            command = ["sh", "-c", f"exec {self._local(block)}"]
            process = self._running[server[1]] = self.mesh.start(command, env)
            return process.wait_until(self.gateway.is_ready)
        return self._run("sh", "-ec", block)

    def python(self, block):
        """A block that begins with a file's name is saved under it."""
        if named := re.match(r"# (\w+\.py)\n", block):
            return self.mesh.write(named[1], block)
        return self._run(sys.executable, "-c", block)

    def close(self):
        for process in self._running.values():
            process.stop()

    def _local(self, text):
        gateway = self.gateway
        return text.replace("127.0.0.1:8080", gateway.http).replace("127.0.0.1:50051", gateway.grpc)

    def _run(self, interpreter, option, block):
        command, mesh = [interpreter, option, self._local(block)], self.mesh
        done = subprocess.run(
            command, cwd=mesh.folder, env=mesh.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
