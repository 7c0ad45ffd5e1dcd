"""Two gateways, two workflow processes and two step processes, and how to kill each kind."""

import time
from collections import Counter
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

from tools.chaos.orders.checker import COMPENSATIONS, LONGEST_TAKEOVER_SECONDS, STEPS, Entry
from tools.chaos.orders.store import StoreView
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.processes import Process, eventually

ROLES = ("workflow", "step", "gateway")


@dataclass(frozen=True)
class Kill:
    role: str
    during_undo: bool


class Shop:
    def __init__(
        self, mesh: Mesh, store_url: str, store: StoreView, timers: Executor, write_effect: str
    ) -> None:
        self._mesh = mesh
        self._store_url = store_url
        self._store = store
        self._timers = timers
        self._write_effect = write_effect
        self.kills: Counter[Kill] = Counter()
        self.killed_steps: list[int] = []
        self.takeovers: list[Future[float]] = []
        for name in ("ledger", "finished", "workflows"):
            mesh.write(name, "")
        self._servers = [self._serve(role) for role in ("workflow", "step") * 2]
        self._by_id: dict[str, Gateway] = {}
        self.gateways = [self._gateway() for _ in range(2)]

    def entries(self, file: str = "ledger") -> list[Entry]:
        # The last piece is empty, or a line that is still being written.
        lines = (self._mesh.folder / file).read_text().split("\n")[:-1]
        return [Entry(s, int(order), job, int(pid)) for s, order, job, pid in map(str.split, lines)]

    def aim(self, kill: Kill, seen: int) -> tuple[Entry, Process] | None:
        """Finds a write in flight after the first `seen` entries, and the process to kill."""
        skills = COMPENSATIONS.values() if kill.during_undo else STEPS
        for entry in reversed(self.entries()[seen:]):
            if entry.skill in skills:
                victim = self._process(kill.role, entry)
                return (entry, victim) if victim and self._is_under_way(entry) else None
        return None

    def kill_and_replace(self, role: str, entry: Entry, victim: Process) -> None:
        if role == "step":
            # Record the kill first, so that no caller sees the death before it is listed.
            self.killed_steps.append(victim.pid)
        died_at = time.monotonic()
        victim.kill()
        self.kills[Kill(role, entry.skill not in STEPS and self._is_under_way(entry))] += 1
        if role == "gateway":
            self._replace_gateway(victim, died_at)
        else:
            fresh = self._servers[self._servers.index(victim)] = self._serve(role)
            fresh.wait_until(lambda: "Serving " in fresh.log)

    def _replace_gateway(self, victim: Process, died_at: float) -> None:
        [name] = (name for name, gateway in self._by_id.items() if gateway.process is victim)
        timing = self._store.takeover_seconds, name, died_at, 2 * LONGEST_TAKEOVER_SECONDS
        self.takeovers.append(self._timers.submit(*timing))
        self.gateways[self.gateways.index(self._by_id[name])] = self._gateway()

    def _is_under_way(self, entry: Entry) -> bool:
        return entry not in self.entries("finished")

    def _process(self, role: str, entry: Entry) -> Process | None:
        if role == "gateway":
            gateway = self._by_id.get(self._store.gateway_of(entry.job) or "")
            return gateway.process if gateway in self.gateways else None
        if role == "workflow":
            entry = [run for run in self.entries("workflows") if run.order == entry.order][-1]
        return next((server for server in self._servers if server.pid == entry.pid), None)

    def _serve(self, role: str) -> Process:
        env = {"CHAOS_ROLE": role, "CHAOS_WRITE_EFFECT": self._write_effect}
        return self._mesh.serve(Path(__file__).with_name("skills.py"), env=env, wait=False)

    def _gateway(self) -> Gateway:
        gateway = self._mesh.gateway(store=self._store_url)
        for skill in ("order", *STEPS, *COMPENSATIONS.values()):
            gateway.wait_for(skill)
        [name] = eventually(lambda: self._store.gateways() - self._by_id.keys())
        self._by_id[name] = gateway
        return gateway
