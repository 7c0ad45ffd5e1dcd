"""Runs each case alone and then all at once, and fails if the gateway or a bystander suffers."""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from skillway.contracts.limits import MIB
from tools.harness.mesh import Mesh
from tools.stress.bystander import Bystander
from tools.stress.cases import CASES
from tools.stress.load import Load, Outcomes

HERE = Path(__file__).parent
# As the Kubernetes manifests allow. Past it, the gateway is killed.
CAP_MIB = 1024
MOST_MIB = 600
LONGEST_SECONDS, LONGEST_SECONDS_TOGETHER = 0.25, 1
# The usual soft limit.
FILES = 1024


async def peak_mib(gateway: psutil.Process, work: asyncio.Future) -> float:
    peak = 0.0
    while not work.done():
        peak = max(peak, gateway.memory_info().rss / MIB)
        if peak > CAP_MIB:
            gateway.kill()
        await asyncio.wait([work], timeout=0.005)
    return peak


async def run(load: Load, bystander: Bystander, names: list[str]) -> bool:
    """Prints one row, and says whether it passed."""
    bystander.take_stats()
    started = time.monotonic()
    work = asyncio.gather(*(CASES[name](load) for name in names), return_exceptions=True)
    peak = await peak_mib(psutil.Process(load.gateway.process.pid), work)
    seconds = time.monotonic() - started
    # What a case leaves behind, such as audit rows, is part of it.
    await asyncio.sleep(0.5)
    seen = await asyncio.to_thread(bystander.take_stats)
    outcomes: Outcomes = sum((o for o in work.result() if isinstance(o, Counter)), Counter())
    faults = [
        f"{n}: {o!r}" for n, o in zip(names, work.result(), strict=True) if isinstance(o, Exception)
    ]
    if peak >= MOST_MIB:
        faults.append(f"over {MOST_MIB} MiB")
    if seen.longest_seconds > (LONGEST_SECONDS_TOGETHER if names[1:] else LONGEST_SECONDS):
        faults.append(f"the bystander waited too long for a read {seen.slowest_kind}")
    if seen.lost:
        faults.append(f"the bystander lost {len(seen.lost)} calls: {seen.lost[0]}")
    met = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    name = "all at once" if names[1:] else names[0]
    print(
        f"{name:38}{seconds:5.1f}{peak:6.0f}{seen.calls:7}{seen.longest_seconds * 1000:9.0f}  {met}"
    )
    for fault in faults:
        print(f"  FAILED: {fault}")
    return not faults


async def main(mesh: Mesh, skills: int, rows: list[list[str]]) -> bool:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, most_files))
    gateway = mesh.gateway()
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16_384), most_files))
    for source in ("skills.py", "bystander_skills.py", "blocking_skill.py", "many_skills.py"):
        mesh.serve(HERE / source, env={"SKILLS": str(skills)})
    for name in (
        "export",
        "wait",
        "hello",
        "block",
        f"team{(skills - 1) % 50}_report_{skills - 1}",
    ):
        gateway.wait_for(name)
    bystander = Bystander(gateway.http, gateway.grpc)
    # The load and the skill that serves it stand for other machines, so they yield the CPU.
    for pid in (os.getpid(), mesh.processes[1].pid):
        psutil.Process(pid).nice(10)
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(300)
    try:
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            print(f"{'Case':38}{'s':>5}{'MiB':>6}{'Calls':>7}{'Worst ms':>9}  The load was told")
            return all(
                [await run(Load(mesh, gateway, session), bystander, names) for names in rows]
            )
    finally:
        bystander.stop()
        if "Traceback" in gateway.process.log:
            print(gateway.process.log[-5000:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make stress ARGS=...")
    parser.add_argument("cases", nargs="*", help=f"any of: all, {', '.join(CASES)}")
    parser.add_argument("--skills", type=int, default=1000, help="the size of the catalogue")
    options = parser.parse_args()
    chosen = [[*CASES] if name == "all" else [name] for name in options.cases or [*CASES, "all"]]
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder, Mesh(Path(folder)) as started:
        sys.exit(not asyncio.run(main(started, options.skills, chosen)))
