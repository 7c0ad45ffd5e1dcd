"""Runs a seeded schedule of faults, and reports on it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.chaos.checker import Observation, violations
from tools.chaos.faults import Rig
from tools.harness.cluster import ConsulCluster
from tools.harness.mesh import Mesh

Fault = Callable[[Rig], None]

FAULTS = (
    Rig.kill_an_instance,
    Rig.freeze_an_instance,
    Rig.stop_reading,
    Rig.break_streams,
    Rig.crash_on_every_call,
    Rig.rolling_restart,
    Rig.kill_consul,
    Rig.plain_deploy,
)


@dataclass(frozen=True)
class Report:
    told: list[Observation]
    violations: list[str]


def schedule(seed: int, rounds: int) -> list[Fault]:
    shuffler = random.Random(seed)
    return [fault for _ in range(rounds) for fault in shuffler.sample(FAULTS, len(FAULTS))]


def run_faults(folder: Path, seed: int, faults: Sequence[Fault], write_effect="write") -> Report:
    with Mesh(folder) as mesh:
        return _run(Rig(mesh, seed, write_effect), faults)


def run_leader_loss(folder: Path, seed: int) -> Report:
    with ConsulCluster(folder) as cluster, Mesh(folder, consul=cluster.client) as mesh:

        def kill_leader(rig: Rig) -> None:
            rig.kill_leader(cluster)

        return _run(Rig(mesh, seed, "write"), [kill_leader])


def _run(rig: Rig, faults: Sequence[Fault]) -> Report:
    with rig.load as load:
        load.let_pass(50)
        for fault in faults:
            load.fault = fault.__name__
            fault(rig)
    return Report(load.told, list(violations(load.told, rig.ledger(), rig.broken)))
