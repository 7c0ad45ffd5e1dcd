"""One tree's gateway and skills, with a key, audit, metrics and splits on."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks import contenders, scale
from benchmarks.load import ARGUMENTS
from benchmarks.servers import wide_skills
from benchmarks.wide.catalogue import Document, sample
from benchmarks.wide.trees import Tree
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.ports import reserved_port
from tools.harness.processes import Process, eventually

MODEL = "scripted"
# Room for 64 calls of 1 MB each way from one caller.
_LIMITS = {"bytes_in_flight": 2**30}


@dataclass(frozen=True)
class Deployment:
    name: str
    mesh: Mesh
    gateway: Gateway
    skills: Sequence[Process]
    # The catalogue's skills that have answered a call, and so have all of their metrics.
    called: Sequence[str]

    def runs(self) -> int:
        """How often the benchmark's own skills have run, by their own count."""
        return self.gateway.invoke("runs").data

    def flush_audit(self) -> None:
        """Flushes by reading the log, which writes the waiting rows without waiting for a timer."""
        reply = self.gateway.get("/v1/audit?limit=1")
        assert reply.status == 200, reply.text


def deploy(mesh: Mesh, tree: Tree, contracts: Sequence[Document]) -> Deployment:
    mesh.environment |= tree.environment
    port = reserved_port()
    model = mesh.start(
        [sys.executable, contenders.SERVERS / "scripted_model.py", port, json.dumps(ARGUMENTS)]
    )
    catalogue = mesh.write("catalogue.jsonl", "\n".join(map(json.dumps, contracts)))
    skills = [
        mesh.serve(contenders.SERVERS / "wide_skills.py"),
        mesh.serve(scale.ECHO, env={"ECHO_CATALOGUE": str(catalogue)}),
    ]
    contenders.listening(model, port)
    limits = {name: value for name, value in _LIMITS.items() if name in tree.limits}
    config = mesh.write("config.yaml", f"{contenders.CONFIG}limits: {json.dumps(limits)}")
    gateway = mesh.gateway(
        *("--config", config, "--model-url", f"http://127.0.0.1:{port}/v1", "--model", MODEL),
        env={"KEY": contenders.KEY},
        key=contenders.KEY,
    )
    weights = dict(zip(wide_skills.VERSIONS, (95, 5), strict=True))
    for name in wide_skills.SPLIT:
        eventually(partial(gateway.split, name, weights))
    size = len(contracts) + len(wide_skills.NAMES)
    gateway.process.wait_until(lambda: len(gateway.get("/v1/tools").json["tools"]) == size)
    called = [
        contract["name"]
        for contract in contracts
        if gateway.invoke(contract["name"], sample(contract["input_schema"])).status == 200
    ]
    return Deployment(tree.name, mesh, gateway, skills, called)
