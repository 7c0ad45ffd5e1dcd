"""A private PostgreSQL on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from skillway.dev.programs import find_program
from tools.harness.ports import reserved_port


class Postgres:
    def __init__(self) -> None:
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = (debians[-1] if debians else find_program("initdb", "postgresql")).parent
        self._folder = Path(tempfile.mkdtemp(prefix="skillway-postgres-"))
        self._port = reserved_port()
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.url = f"postgresql://skillway@127.0.0.1:{self._port}/postgres"

    def __enter__(self) -> Self:
        if self._user:
            shutil.chown(self._folder, self._user)
            if not _open_to_all(self._programs):
                copy = shutil.copytree(
                    self._programs.parent, self._folder / "programs", symlinks=True
                )
                self._programs = copy / "bin"
        self._run(
            "initdb", "-U", "skillway", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale"
        )
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        settings = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-o", settings, "-l", str(self._folder / "log"))

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self._folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def _open_to_all(folder: Path) -> bool:
    return all(parent.stat().st_mode & 0o001 for parent in folder.parents)
