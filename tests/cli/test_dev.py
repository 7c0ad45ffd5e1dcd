import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.dev import start_dev
from tools.harness.gateway import run_skillway
from tools.harness.processes import SKILLWAY, eventually

pytestmark = pytest.mark.slow


def stop(gateway):
    children = psutil.Process(gateway.process.pid).children(recursive=True)
    gateway.process.signal(signal.SIGINT)
    assert gateway.process.popen.wait(60) == 0
    assert [child for child in children if child.is_running()] == []
    assert "Traceback" not in gateway.process.log


def test_a_new_skill_passes_its_test_runs_reloads_and_keeps_its_history(mesh):
    assert run_skillway("new", "greet", cwd=mesh.folder).returncode == 0
    assert "exists already" in run_skillway("new", "greet", cwd=mesh.folder).stderr
    assert (
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "test_greet.py"], cwd=mesh.folder
        ).returncode
        == 0
    )
    path = mesh.folder / "greet.py"

    def save(old, new):
        path.write_text(path.read_text().replace(old, new))

    with start_dev(mesh, SKILLWAY, "greet.py") as gateway:
        eventually(
            lambda: gateway.invoke("greet", {"person": "Ada"}).data == {"text": "Hello, Ada!"}
        )
        save("person", "friend")
        eventually(lambda: gateway.invoke("greet", {"friend": "Ada"}).data)
        save("class Greeting", "clas Greeting")
        eventually(lambda: "SyntaxError" in gateway.process.log)
        save("clas Greeting", "class Greeting")
        save("friend", "guest")
        save("1.0.0", "2.0.0")
        eventually(lambda: gateway.invoke("greet", {"guest": "Ada"}).data)
        stop(gateway)

    save("guest", "visitor")
    with start_dev(mesh, SKILLWAY, "greet.py") as gateway:
        eventually(lambda: gateway.invoke("greet", {"visitor": "Ada"}).data)
        history = gateway.get("/v1/skills/greet/history").json["history"]
        assert [entry["weights"] for entry in history] == [{"1.0.0": 100}, {"2.0.0": 100}]
        stop(gateway)
