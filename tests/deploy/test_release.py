"""The runbook's pipeline, with local processes in place of kubectl."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT

pytestmark = pytest.mark.slow

SKILLS = '''
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    def hr_leave({parameter}: str) -> str:
        """Days of leave."""
        return {answer}

    @skill(version="1.0.0", effect="read")
    def hr_pay(name: str) -> str:
        """Pay."""
        return name
'''
NAMES = ("hr_leave", "hr_pay")
OLD, NEW = "9b1e07d", "4f2a9c1"


class Pipeline:
    def __init__(self, mesh, gateway, ship):
        self.mesh, self.gateway, self._ship = mesh, gateway, ship
        mesh.write("kubectl", '#!/bin/sh\necho "ran kubectl $1"\n').chmod(0o755)
        for folder in ("deploy", "k8s"):
            (mesh.folder / folder).symlink_to(ROOT / folder)
        path = os.pathsep.join([str(mesh.folder), str(Path(sys.executable).parent), os.defpath])
        self.env = {"PATH": path, "SKILLWAY_URL": gateway.url}
        self.env |= {"SKILLWAY_STEPS": "50,100", "SKILLWAY_SOAK": "0"}

    def write(self, parameter="name", answer="name"):
        self.mesh.write("hr.py", SKILLS.format(parameter=parameter, answer=answer))

    def start(self, command, **env):
        return self.mesh.start(["sh", "-c", command], self.env | env)

    def finish(self, job):
        while job.popen.poll() is None:
            self.call()
        return job.popen.returncode, job.log

    def call(self):
        for name in NAMES:
            self.gateway.invoke(name, {"name": "Ada"})

    def run(self, command, **env):
        return self.finish(self.start(command, **env))

    def ship(self, build, **source):
        self.write(**source)
        job = self.start(self._ship.replace(NEW, build))
        job.wait_until(lambda: "ran kubectl apply" in job.log)
        self.mesh.serve("hr.py", "--build", build)
        return self.finish(job)

    def is_on(self, build):
        return all(self.gateway.weights(name) == {f"1.0.0+{build}": 100} for name in NAMES)


@pytest.mark.manual("runbook.md")
def test_a_pipeline_ships_only_what_is_sound_and_retires_with_care(mesh, manual):
    ship, retire = manual.take("sh")
    pipeline = Pipeline(mesh, mesh.gateway(), ship)
    assert pipeline.ship(OLD)[0] == 0

    pipeline.write(parameter="person")
    code, log = pipeline.run(ship)
    assert (code, "BREAKS" in log, "ran kubectl" in log) == (1, True, False)
    pipeline.write()
    code, log = pipeline.run(ship.replace("hr_*", "crm_*"))
    assert (code, "No skill in hr.py matches" in log, "ran kubectl" in log) == (1, True, False)
    code, log = pipeline.run(ship, RELEASE_TRIES="1")
    assert (code, "no healthy instance for hr_leave hr_pay" in log) == (1, True)

    assert pipeline.ship("bad", answer="1 / 0")[0] == 1
    assert pipeline.is_on(OLD)
    assert pipeline.ship(NEW)[0] == 0
    assert pipeline.is_on(NEW)
    assert pipeline.run(ship)[0] == 0

    code, log = pipeline.run(retire)
    assert (code, "--force" in log, "ran kubectl" in log) == (1, True, False)
    code, log = pipeline.run(retire.replace(OLD, NEW), SKILLWAY_FORCE="true")
    assert (code, "has weight" in log, "ran kubectl" in log) == (1, True, False)
    code, log = pipeline.run(retire, SKILLWAY_FORCE="true")
    assert (code, "ran kubectl delete" in log) == (0, True)
    assert all(f"1.0.0+{OLD}" not in pipeline.gateway.versions(name) for name in NAMES)


@pytest.mark.manual("runbook.md", "Releasing a version")
@pytest.mark.manual("rollouts.md", "Roll out every deploy automatically")
def test_with_auto_a_deploy_starts_the_rollout_and_a_pipeline_can_follow_it(mesh, manual):
    [policy], [ship] = manual.take("yaml"), manual.take("sh")
    config = mesh.write("gateway.yaml", policy.replace("}", ", steps: [50, 100], soak: 0}"))
    gateway = mesh.gateway("--config", config)
    pipeline = Pipeline(mesh, gateway, ship)
    assert pipeline.ship(OLD)[0] == 0

    process = mesh.serve("hr.py", "--build", NEW)
    process.wait_until(lambda: all(len(gateway.weights(name)) == 2 for name in NAMES))
    job = pipeline.start(ship)
    # With no calls the rollout stays under way, so the job's own start is refused.
    job.wait_until(lambda: "Following the rollout" in job.log)
    assert pipeline.finish(job)[0] == 0
    assert pipeline.is_on(NEW)
