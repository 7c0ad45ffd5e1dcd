"""The faults. Each leaves the mesh with three healthy instances again."""

import random
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.chaos.load import Load
from tools.harness.cluster import ConsulCluster
from tools.harness.mesh import Mesh
from tools.harness.processes import Process, eventually

SKILLS = ("look", "record")
_CALLS_A_FAULT = 150


class Rig:
    """Two gateways and three instances, and the ways to break them."""

    def __init__(self, mesh: Mesh, seed: int, write_effect: str) -> None:
        self._mesh = mesh
        self._random = random.Random(seed)
        self._write_effect = write_effect
        self._patch = 0
        self._ledger = mesh.write("ledger", "")
        self.broken: set[str] = set()
        self.gateways = [mesh.gateway() for _ in range(2)]
        self._instances = self._start(3)
        self.load = Load(self.gateways)

    def ledger(self) -> list[str]:
        return [line.split()[0] for line in self._ledger.read_text().splitlines()]

    def kill_an_instance(self) -> None:
        with self._victim() as victim:
            victim.kill()

    def freeze_an_instance(self) -> None:
        with self._victim() as victim:
            victim.signal(signal.SIGSTOP)
            for gateway in self.gateways:
                eventually(lambda g=gateway: g.healthy("look") == 2)
            self.load.let_pass(_CALLS_A_FAULT)
            victim.signal(signal.SIGCONT)
            self._wait_for([victim])

    def stop_reading(self) -> None:
        """Blocks an instance's event loop, while gRPC's own threads go on answering pings."""
        with self._victim() as victim:
            block = self._mesh.write(f"block-{victim.pid}", "")
            for gateway in self.gateways:
                eventually(lambda g=gateway: g.healthy("look") == 2)
            self.load.let_pass(_CALLS_A_FAULT)
            block.unlink()
            self._wait_for([victim])

    def break_streams(self) -> None:
        with self._victim() as victim:
            self._mesh.write(f"break-{victim.pid}", "")
            eventually(lambda: "told to break" in victim.log)

    def crash_on_every_call(self) -> None:
        with self._victim() as victim:
            self._mesh.write(f"crash-{victim.pid}", "")

    def rolling_restart(self) -> None:
        for old in list(self._instances):
            self._instances.remove(old)
            assert old.stop() == 0, old.log
            self._instances += self._start(1)

    def plain_deploy(self) -> None:
        self._patch += 1
        old, self._instances = self._instances, self._start(3)
        for instance in old:
            instance.signal(signal.SIGTERM)
        for instance in old:
            assert instance.popen.wait(90) == 0, instance.log
        self.load.let_pass(_CALLS_A_FAULT)

    def kill_consul(self) -> None:
        """Kills Consul, and starts it again with no data."""
        consul = self._mesh.consul
        consul.stop()
        self.load.let_pass(_CALLS_A_FAULT)
        consul.start()
        consul.wait_for_leader()
        self.load.let_pass(2 * _CALLS_A_FAULT)

    def kill_leader(self, cluster: ConsulCluster) -> None:
        leader = cluster.leader()
        leader.stop()
        self.load.let_pass(_CALLS_A_FAULT)
        eventually(lambda: cluster.leader() is not leader, 120)
        leader.start()
        # Shows that discovery works again, and not only that the old snapshot does.
        self.rolling_restart()

    @contextmanager
    def _victim(self) -> Iterator[Process]:
        victim = self._random.choice(self._instances)
        self.broken |= {i["id"] for skill in SKILLS for i in self._listed(0, skill, victim)}
        # Inject the fault just after the victim has begun a write.
        seen = len(self._ledger.read_text())
        eventually(lambda: f" {victim.pid}\n" in self._ledger.read_text()[seen:])
        yield victim
        self.load.let_pass(_CALLS_A_FAULT)
        victim.stop()
        self._instances.remove(victim)
        self._instances += self._start(1)

    def _start(self, number: int) -> list[Process]:
        env = {"CHAOS_VERSION": f"1.0.{self._patch}", "CHAOS_WRITE_EFFECT": self._write_effect}
        source = Path(__file__).with_name("ledger_skills.py")
        started = [self._mesh.serve(source, env=env, wait=False) for _ in range(number)]
        self._wait_for(started)
        return started

    def _wait_for(self, processes: Sequence[Process]) -> None:
        for process in processes:
            process.wait_until(lambda p=process: self._serves(p))

    def _serves(self, process: Process) -> bool:
        return "Serving" in process.log and all(
            gateway.weights(skill)
            and any(i["healthy"] for i in self._listed(place, skill, process))
            for place, gateway in enumerate(self.gateways)
            for skill in SKILLS
        )

    def _listed(self, gateway: int, skill: str, process: Process) -> list[dict]:
        versions = self.gateways[gateway].versions(skill).values()
        instances = (instance for version in versions for instance in version["instances"])
        return [i for i in instances if f" on {i['address']}\n" in process.log]
