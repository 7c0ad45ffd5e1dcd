"""The runbook's pipeline, with local processes in place of kubectl."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT
from tests.support.snippets import blocks

pytestmark = pytest.mark.slow

SKILL = '''
    from skillway import skill

    @skill(version="{version}", effect="read")
    def get_weather({parameter}: str) -> str:
        """Forecast."""
        return {answer}
'''


@pytest.fixture
def pipeline(mesh):
    gateway = mesh.gateway()
    kubectl = mesh.write("kubectl", '#!/bin/sh\necho "ran kubectl $1"\n')
    kubectl.chmod(0o755)
    (mesh.folder / "deploy").symlink_to(ROOT / "deploy")
    path = os.pathsep.join([str(mesh.folder), str(Path(sys.executable).parent), os.defpath])
    env = {"PATH": path, "SKILLWAY_URL": gateway.url}
    env |= {"SKILLWAY_STEPS": "50,100", "SKILLWAY_SOAK": "0"}

    def run(command, skill=None, deploys=True, **more):
        if skill:
            mesh.write(
                "weather.py", SKILL.format(**{"parameter": "city", "answer": "city"} | skill)
            )
        job = mesh.start(["sh", "-c", command], env | more)
        if skill and deploys:
            job.wait_until(lambda: "ran kubectl apply" in job.log)
            mesh.serve("weather.py")
        while job.popen.poll() is None:
            gateway.invoke("get_weather", {"city": "Oslo"})
        return job.popen.returncode, job.log

    return gateway, run


def test_a_pipeline_ships_only_what_is_sound_and_retires_with_care(pipeline):
    gateway, run = pipeline
    ship, retire = blocks("runbook.md", "sh")
    assert run(ship.replace("2.0.0", "1.0.0"), {"version": "1.0.0"})[0] == 0

    code, log = run(ship, {"version": "2.0.0", "parameter": "town"}, deploys=False)
    assert (code, "BREAKS" in log, "ran kubectl" in log) == (1, True, False)
    code, log = run(ship.replace("2.0.0", "1.0.1"), {"version": "1.0.1", "answer": "1 / 0"})
    assert (code, gateway.weights("get_weather")) == (1, {"1.0.0": 100})

    assert run(ship, {"version": "2.0.0"})[0] == 0
    assert gateway.weights("get_weather") == {"2.0.0": 100}
    assert run(ship)[0] == 0

    code, log = run(retire)
    assert (code, "--force" in log, "ran kubectl" in log) == (1, True, False)
    code, log = run(retire, SKILLWAY_FORCE="true")
    assert (code, "ran kubectl delete" in log) == (0, True)
    assert "1.0.0" not in gateway.versions("get_weather")
