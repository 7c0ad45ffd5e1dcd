"""Places the orders in batches, kills one process in each batch, and reports."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tools.chaos.orders.callers import Callers
from tools.chaos.orders.checker import Order, violations
from tools.chaos.orders.shop import ROLES, Kill, Shop
from tools.chaos.orders.store import StoreView
from tools.harness.mesh import Mesh
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

KILLS = tuple(Kill(role, during_undo) for role in ROLES for during_undo in (False, True))
_ORDERS_A_KILL = 20


@dataclass(frozen=True)
class Report:
    orders: list[Order]
    kills: Counter[Kill]
    takeovers: list[float]
    violations: list[str]

    def summary(self) -> Iterator[str]:
        endings = Counter(order.ending for order in self.orders)
        for ending in ("done", "undone", "in doubt", "unfinished"):
            yield f"Orders {ending}: {endings[ending]:,}"
        unplanned = sum(o.ending == "undone" and not o.meant_to_fail for o in self.orders)
        yield f"Undone although not meant to fail: {unplanned:,}"
        yield f"Starts repeated under their key: {sum(o.repeated_start for o in self.orders):,}"
        for role in ROLES:
            undoing = self.kills[Kill(role, True)]
            total = undoing + self.kills[Kill(role, False)]
            yield f"Kills of a {role} process: {total}, of which {undoing} during a compensation"
        if self.takeovers:
            yield f"Longest takeover after a gateway's death: {max(self.takeovers):.1f} s"


def schedule(seed: int, orders: int) -> list[Kill]:
    shuffler, rounds = random.Random(seed), max(orders // (_ORDERS_A_KILL * len(KILLS)), 1)
    return [kill for _ in range(rounds) for kill in shuffler.sample(KILLS, len(KILLS))]


def run_orders(
    folder: Path, orders: int, kills: Sequence[Kill], write_effect: str = "write"
) -> Report:
    with (
        Postgres() as postgres,
        psycopg.connect(postgres.url, autocommit=True) as connection,
        ThreadPoolExecutor(len(kills)) as timers,
        Mesh(folder) as mesh,
    ):
        store = StoreView(connection)
        shop = Shop(mesh, postgres.url, store, timers, write_effect)
        with Callers(shop.gateways, shop.killed_steps) as callers:
            for place, kill in enumerate(kills):
                batch = range(orders * place // len(kills), orders * (place + 1) // len(kills))
                _kill_during(batch, kill, shop, callers)
            told = callers.results()
        takeovers = [takeover.result() for takeover in shop.takeovers]
        found = list(violations(told, shop.entries(), store.jobs(), takeovers))
    return Report(told, shop.kills, takeovers, found)


def _kill_during(batch: range, kill: Kill, shop: Shop, callers: Callers) -> None:
    """If every order ends before a write is caught under way, nothing is killed or counted."""
    seen = len(shop.entries())
    callers.place(batch)
    target = eventually(lambda: shop.aim(kill, seen) or callers.all_ended(), 300)
    if isinstance(target, tuple):
        shop.kill_and_replace(kill.role, *target)
