"""Runs a seeded schedule of faults, and reports on it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.chaos.checker import Told, violations
from tools.chaos.faults import Stage
from tools.harness.cluster import ConsulCluster
from tools.harness.mesh import Mesh

Fault = Callable[[Stage], None]

FAULTS = (
    Stage.kill_an_instance,
    Stage.freeze_an_instance,
    Stage.stop_reading,
    Stage.break_streams,
    Stage.crash_on_every_call,
    Stage.rolling_restart,
    Stage.kill_consul,
    Stage.plain_deploy,
)


@dataclass(frozen=True)
class Report:
    told: list[Told]
    violations: list[str]


def schedule(seed: int, rounds: int) -> list[Fault]:
    shuffler = random.Random(seed)
    return [fault for _ in range(rounds) for fault in shuffler.sample(FAULTS, len(FAULTS))]


def run_faults(folder: Path, seed: int, faults: Sequence[Fault], write_effect="write") -> Report:
    with Mesh(folder) as mesh:
        return _run(Stage(mesh, seed, write_effect), faults)


def run_leader_loss(folder: Path, seed: int) -> Report:
    with ConsulCluster(folder) as cluster, Mesh(folder, consul=cluster.client) as mesh:

        def kill_leader(stage: Stage) -> None:
            stage.kill_leader(cluster)

        return _run(Stage(mesh, seed, "write"), [kill_leader])


def _run(stage: Stage, faults: Sequence[Fault]) -> Report:
    with stage.load as load:
        load.let_pass(50)
        for fault in faults:
            load.fault = fault.__name__
            fault(stage)
    return Report(load.told, list(violations(load.told, stage.ledger(), stage.broken)))
