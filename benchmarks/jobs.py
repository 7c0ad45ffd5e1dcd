"""What a job costs, and what 10,000 waiting jobs cost a gateway and its other calls."""

import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import contenders, speed
from benchmarks.load import cpu_seconds, median, memory_mib
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh

WAITING, _MADE_FOR_REAL = 10_000, 250
_TIMED_JOBS = 200
# Long enough to include the upkeep that runs once a minute.
_IDLE_SECONDS = 60
_CONFIG = f"{contenders.CONFIG}limits: {{jobs: {2 * WAITING}}}"
# The columns that tell the copy of a waiting job from the original.
_IDS = {"jobs": ("id",), "job_steps": ("job",), "approvals": ("id", "job", "repeat_key")}


def run(folder: Path) -> None:
    with Mesh(folder) as mesh:
        (folder / "other").mkdir()
        # Use a second mesh, so that its gateway's store never holds a job.
        with Mesh(folder / "other", "other", mesh.consul) as other:
            busy, unused = _start(mesh), _start(other)
            _make_waiting_jobs(busy, folder / "store.db")
            _compare_idle(busy, unused)
            _compare_reads(busy, unused)
            _time_jobs(busy, "note", "A plain job")
            _time_jobs(busy, "three_steps", "A durable job of three steps")


def _start(mesh: Mesh) -> Gateway:
    for source in ("trivial_skill.py", "job_skills.py"):
        mesh.serve(contenders.SERVERS / source)
    config, key = mesh.write("config.yaml", _CONFIG), contenders.KEY
    gateway = mesh.gateway("--config", config, env={"KEY": key}, key=key)
    gateway.split("plus", {"1.0.0": 95, "1.1.0": 5})
    return gateway


def _job(gateway: Gateway, skill: str, number: int, poll_seconds: float = 10) -> Any:
    """Starts a job, and returns it once it has ended or is waiting."""
    reply = gateway.request("POST", f"/v1/skills/{skill}/jobs", {"arguments": {"number": number}})
    assert reply.status == 202, reply.text
    job = reply.json
    while job["state"] == "running":
        job = gateway.get(f"/v1/jobs/{job['id']}?wait={poll_seconds}").json
    return job


def _make_waiting_jobs(gateway: Gateway, store: Path) -> None:
    # The first job starts DBOS. Polls are short, since a waiting job holds one to its end.
    made, started = [_job(gateway, "held", 0, 0.2)], time.perf_counter()
    with ThreadPoolExecutor(32) as pool:
        made += pool.map(lambda n: _job(gateway, "held", n, 0.2), range(1, _MADE_FOR_REAL))
    assert all(job["approval_id"] for job in made), made
    print(f"{len(made)} jobs began to wait for approval in {time.perf_counter() - started:.1f} s.")
    with closing(sqlite3.connect(store, timeout=30)) as sql, sql:
        for table, ids in _IDS.items():
            columns = [row[1] for row in sql.execute(f"PRAGMA table_info({table})")]
            # A copy's document holds the original's id, so announcing a copy would never end.
            changed = {column: f"{column} || :copy" for column in ids} | {"announced": "1"}
            values = ", ".join(changed.get(column, f'"{column}"') for column in columns)
            [last] = sql.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            sql.executemany(
                f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last}",
                ({"copy": f"{copy:02x}"} for copy in range(1, WAITING // _MADE_FOR_REAL)),
            )
    print(f"Their rows were copied in the store, to make {WAITING:,}.")


def _count_waiting(gateway: Gateway) -> int:
    count, path = 0, "/v1/jobs?state=waiting&limit=500"
    page = gateway.get(path).json["jobs"]
    while page:
        count += len(page)
        page = gateway.get(f"{path}&before={page[-1]['id']}").json["jobs"]
    return count


def _compare_idle(busy: Gateway, unused: Gateway) -> None:
    pids = {"no jobs": unused.process.pid, f"{WAITING:,} waiting jobs": busy.process.pid}
    before, started = {name: cpu_seconds(pid) for name, pid in pids.items()}, time.perf_counter()
    time.sleep(_IDLE_SECONDS)
    for name, pid in pids.items():
        share = (cpu_seconds(pid) - before[name]) / (time.perf_counter() - started)
        print(f"Idle with {name}: {share:.2%} of a core, {memory_mib(pid):.0f} MiB", flush=True)
    assert _count_waiting(busy) == WAITING


def _compare_reads(busy: Gateway, unused: Gateway) -> None:
    names = {"that has never had a job": unused, f"with {WAITING:,} waiting jobs": busy}
    fronts = [replace(contenders.fronts(gateway)[1], name=name) for name, gateway in names.items()]
    measured = speed.rounds(fronts, 64, times=9, seconds=1)
    for name, measures in measured.items():
        print(f"CPU a read by HTTP, on a gateway {name}: {median(measures).cpu_us:.0f} µs")
    cost = speed.ratio(measured, fronts[1].name, fronts[0].name, "cpu_us")
    print(f"The median of the rounds' ratios: {cost:.2f}", flush=True)


def _time_jobs(gateway: Gateway, skill: str, title: str) -> None:
    """Times jobs one at a time, from the request that starts each to the reply with its result."""
    before, seconds = cpu_seconds(gateway.process.pid), []
    for number in range(_TIMED_JOBS):
        started = time.perf_counter()
        job = _job(gateway, skill, number)
        seconds.append(time.perf_counter() - started)
        assert job["result"]["data"] == number, job
    cpu = (cpu_seconds(gateway.process.pid) - before) / _TIMED_JOBS
    took = statistics.median(seconds)
    print(f"{title}: {took * 1000:.1f} ms at the median, {cpu * 1000:.1f} ms of gateway CPU")
