"""Child processes with a log each, and waiting for a condition."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SKILLWAY = (sys.executable, "-P", "-m", "skillway")


def eventually(condition: Callable[[], T], timeout: float = 60, what: str = "") -> T:
    """The condition's first true value. A failed assertion in it counts as not yet."""
    give_up = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
            failure = AssertionError(f"waited {timeout} s for {what or 'a condition'}")
        except AssertionError as error:
            failure = error
        if time.monotonic() > give_up:
            raise failure
        time.sleep(0.03)


def clean_environment() -> dict[str, str]:
    """The user's own, less whatever would lead to the user's Consul, gateway or collector."""
    # Without bytecode, each of the many processes would compile the project anew.
    foreign = ("CONSUL_", "SKILLWAY_", "OTEL_", "SMTP_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


class Process:
    def __init__(
        self, command: Sequence[object], log: Path, environment: Mapping[str, str], cwd: Path
    ) -> None:
        self.command = [str(part) for part in command]
        self._log = log
        self._environment = environment
        self._cwd = cwd
        self.start()

    def start(self) -> None:
        with self._log.open("a") as output:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment,
                cwd=self._cwd,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], T], timeout: float = 90) -> T:
        """Fails at once, with the log, if the process ends first."""

        def check() -> T:
            ended = self.popen.poll() is not None
            if not (value := condition()) and ended:
                raise RuntimeError(
                    f"{self.command} ended with {self.popen.returncode}:\n{self.log}"
                )
            return value

        try:
            return eventually(check, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log}") from None

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def stop(self) -> int:
        """Drain it, and return its exit code."""
        self.signal(signal.SIGTERM)
        return self.popen.wait(90)

    def kill(self) -> None:
        if self.popen.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
