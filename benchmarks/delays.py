"""How soon a change takes hold, and how soon the command starts."""

import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import contenders
from benchmarks.load import ARGUMENTS
from tools.harness.mesh import Mesh
from tools.harness.processes import clean_environment, eventually

_TIMES = 10
_EMPTY_APP = "import typer; app = typer.Typer(); app.command()(lambda: None); app()"
# A process exits if it has been frozen for longer than a minute and its longest timeout.
_PING = '''
    from skillway import skill

    @skill(version="1.0.0", effect="read", timeout=300)
    async def ping() -> None:
        """Answer at once."""
'''


def run(folder: Path) -> None:
    with Mesh(folder) as mesh:
        first, _ = contenders.start_skillway(mesh)
        key = contenders.KEY
        second = mesh.gateway("--config", "config.yaml", env={"KEY": key}, key=key)

        def answer() -> dict:
            return second.invoke("plus", ARGUMENTS).json

        def split(turn: int) -> float:
            version, started = ("1.1.0", "1.0.0")[turn % 2], time.monotonic()
            first.split("plus", {version: 100})
            eventually(lambda: second.weights("plus") == {version: 100})
            return time.monotonic() - started

        def new_instance(_: int) -> float:
            known = {answer()["instance"]}
            process = mesh.serve(contenders.SERVERS / "trivial_skill.py")
            seconds = _until(lambda: any(answer()["instance"] not in known for _ in range(5)))
            process.stop()
            return seconds

        _report("A split holds on another gateway", split)
        _report("A new instance gets calls, from its registration", new_instance)
        skill = mesh.serve(mesh.write("ping.py", _PING))
        second.wait_for("ping")
        skill.signal(signal.SIGSTOP)
        print(f"A frozen instance is out after {_until(lambda: not second.healthy('ping')):.1f} s")
        time.sleep(120)
        skill.signal(signal.SIGCONT)
        seconds = _until(lambda: second.invoke("ping").code == "success")
        print(f"Back after two minutes, it gets calls in {seconds:.2f} s")

    commands = ([Path(sys.executable).with_name("skillway")], [sys.executable, "-c", _EMPTY_APP])
    pairs = [[_seconds([*command, "--help"]) for command in commands] for _ in range(20)]
    print(
        f"--help takes {statistics.median(a / b for a, b in pairs):.2f} times an empty Typer app's"
    )


def _until(condition: Callable[[], object]) -> float:
    started = time.monotonic()
    eventually(condition)
    return time.monotonic() - started


def _report(what: str, trial: Callable[[int], float]) -> None:
    millis = [1000 * trial(turn) for turn in range(_TIMES)]
    print(f"{what}: median {statistics.median(millis):.0f} ms, at worst {max(millis):.0f} ms")


def _seconds(command: list) -> float:
    started = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True, env=clean_environment())
    return time.perf_counter() - started
