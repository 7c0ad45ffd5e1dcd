from pathlib import Path

import pytest

from tools.harness.processes import eventually

STEPS = "from job_skills import STEP_SKILLS as skills"
WORKFLOWS = "from job_skills import WORKFLOWS as skills"


class Shop:
    """A gateway, a process of steps and a process of workflows."""

    def __init__(self, mesh, *options, **more):
        self.mesh, self._options, self._more = mesh, options, more
        mesh.write("ledger", "")
        self.steps, self.workflows = self.serve(STEPS), self.serve(WORKFLOWS)
        self.gateway = self.another_gateway()

    def serve(self, source, version="1.0.0"):
        path = self.mesh.write("steps.py" if source == STEPS else "workflows.py", source)
        env = {"VERSION": version, "PYTHONPATH": self._python_path()}
        return self.mesh.serve(path, env=env, wait=False)

    def another_gateway(self, version="1.0.0"):
        gateway = self.mesh.gateway(*self._options, **self._more)
        for name in ("pay", "order", "threaded"):
            gateway.wait_for(name, version)
        return gateway

    def start(self, name, arguments, headers=None, gateway=None, **more):
        path, body = f"/v1/skills/{name}/jobs", {"arguments": arguments}
        reply = (gateway or self.gateway).request("POST", path, body, headers, **more)
        assert reply.status == 202, reply.text
        return reply.json["id"]

    def order(self, *script, name="order"):
        return self.start(name, {"script": script})

    def job(self, job_id, wait=0, **more):
        return self.gateway.get(f"/v1/jobs/{job_id}?wait={wait}", **more).json

    def until(self, job_id, state, **more):
        def reached():
            job = self.job(job_id, **more)
            assert job["state"] == state, job
            return job

        return eventually(reached, 90)

    def result(self, job_id):
        return self.until(job_id, "done")["result"]

    def cancel(self, job_id):
        return self.gateway.request("DELETE", f"/v1/jobs/{job_id}").json

    def answer(self, job_id, approve=True):
        approval = self.until(job_id, "waiting")["approval_id"]
        return self.gateway.request("POST", f"/v1/approvals/{approval}", {"approve": approve})

    def ledger(self, mark):
        lines = (self.mesh.folder / "ledger").read_text().splitlines()
        return [line.replace(f" {mark}", "") for line in lines if mark in line.split()]

    def noted(self, mark, line):
        eventually(lambda: line in self.ledger(mark))

    def let_go(self, name):
        self.mesh.write(name, "")

    def _python_path(self):
        given = self.mesh.environment.get("PYTHONPATH")
        return ":".join(filter(None, [str(Path(__file__).parent), given]))


@pytest.fixture(scope="module")
def shop(module_mesh):
    """For tests that break nothing."""
    return Shop(module_mesh)


@pytest.fixture
def own_shop(mesh):
    return Shop(mesh)


def invoke(skill, mark, **more):
    return ["invoke", skill, {"mark": mark, **more}]


def undo(skill, mark, **more):
    return ["compensate", skill, {"mark": mark, **more}]
