"""What a large catalogue costs: to register, on each call, and in memory."""

import contextlib
import json
import statistics
import threading
import time
import timeit
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import contenders
from benchmarks.load import memory_mib
from benchmarks.speed import ratio, rounds
from skillway import Contract
from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.route import Action, Change, Route
from skillway.discovery.catalogue import Catalogue
from skillway.discovery.instances import Instance
from skillway.gateway.agent.search.index import Index
from tools.harness import gateway as harness_gateway
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually

CATALOGUE = Path(__file__).resolve().parents[2] / "shared" / "data" / "catalogue.jsonl"
ECHO = Path(harness_gateway.__file__).with_name("echo_skills.py")


def run(folder: Path) -> None:
    if not CATALOGUE.exists():
        print("Skipped: the public file ../shared/data/catalogue.jsonl is absent.")
        return
    lines = CATALOGUE.read_text(encoding="utf-8").splitlines()
    with Mesh(folder / "small") as small, Mesh(folder / "large") as large:
        few, _ = serve(small, lines[:8])
        many, seconds = serve(large, lines)
        print(f"{len(lines):,} skills were listed {seconds:.1f} s after their process was started")
        many.get("/v1/tools?query=weather")
        entrants = [
            replace(front, name=f"{front.name} {size}")
            for size, gateway in (("few", few), ("many", many))
            for front in contenders.fronts(gateway)
        ]
        with _coming_and_going(large) as changes:
            measured = rounds(sorted(entrants, key=lambda each: each.name), 64, times=9)
        print(f"With {len(changes)} instances come and gone meanwhile, against 10 skills:")
        for front in contenders.fronts(few):
            cost = ratio(measured, f"{front.name} many", f"{front.name} few", "cpu_us")
            print(f"  {front.name}: {cost:.2f} times the CPU a call")
        print(
            f"The gateway holds {memory_mib(many.process.pid):.0f} MiB, with search and MCP in use"
        )

    rows = [json.loads(line) for line in lines]
    catalogue_cost(rows, 1)
    (memory, seconds), (more_memory, more_seconds) = (
        catalogue_cost(rows, 1),
        catalogue_cost(rows, 10),
    )
    print(f"Ten times the catalogue: {more_memory / memory:.1f} times the memory,", end=" ")
    print(f"{more_seconds / seconds:.1f} times the CPU to index")


def serve(mesh: Mesh, lines: list[str]) -> tuple[Gateway, float]:
    gateway, _ = contenders.start_skillway(mesh)
    before, started = len(gateway.get("/v1/tools").json["tools"]), time.monotonic()
    mesh.serve(ECHO, env={"ECHO_CATALOGUE": str(mesh.write("catalogue.jsonl", "\n".join(lines)))})
    eventually(lambda: len(gateway.get("/v1/tools").json["tools"]) == before + len(lines), 300)
    return gateway, time.monotonic() - started


@contextlib.contextmanager
def _coming_and_going(mesh: Mesh) -> Iterator[list[int]]:
    stop, exits = threading.Event(), []

    def churn() -> None:
        while not stop.is_set():
            instance = mesh.serve(contenders.SERVERS / "trivial_skill.py", "--only", "slow")
            stop.wait(2)
            exits.append(instance.stop())

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        yield exits
    finally:
        stop.set()
        thread.join()


def catalogue_cost(rows: list[dict], copies: int) -> tuple[int, float]:
    """The bytes that a snapshot and its index hold, and the CPU seconds that indexing takes."""
    tracemalloc.start()
    contracts = [
        Contract(**row | {"name": f"c{copy}_{row['name']}"[:64]}, version="1.0.0")
        for copy in range(copies)
        for row in rows
    ]
    change, catalogue = Change(Action.CREATE, "gateway", "", 0), Catalogue(SYSTEM_CLOCK)
    catalogue.add([Route.first(c.name, {c.version: 100}, change) for c in contracts], contracts)
    instances = (
        Instance(c.name, c.name, c.version, c.digest, "127.0.0.1:1", "p") for c in contracts
    )
    catalogue.set_listed({instance.id: instance for instance in instances})
    index = Index(contracts)
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del index
    # One run of the small index is too short to time on a machine that others use too.
    runs = timeit.repeat(
        lambda: Index(contracts), "gc.enable()", time.process_time, 30 // copies + 2, 1
    )
    return memory, statistics.median(runs)
