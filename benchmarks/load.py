"""Loads one contender with h2load, checks its replies and reads its costs."""

import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

ARGUMENTS = {"a": 20_000, "b": 4_242}
_ANSWER = b"24242"


@dataclass(frozen=True)
class Contender:
    name: str
    url: str
    body: bytes
    # The process whose CPU and memory count, with its children.
    pid: int
    headers: Mapping[str, str] = field(default_factory=dict)
    grpc: bool = False


@dataclass(frozen=True)
class Measure:
    rate: float
    p50_ms: float
    p99_ms: float
    cpu_us: float
    memory_mib: float


def grpc_frame(message) -> bytes:
    content = message.SerializeToString()
    return b"\0" + len(content).to_bytes(4) + content


def cpu_seconds(pid: int) -> float:
    return sum(map(_own_cpu_seconds, _family(pid)))


def memory_mib(pid: int) -> float:
    return sum(process.memory_info().rss for process in _family(pid)) / 2**20


def measure(contender: Contender, calls: int, in_flight: int) -> Measure:
    """Checks one reply in full, and the rest by length, since an error's length differs."""
    with tempfile.TemporaryDirectory() as folder:
        body, log = Path(folder, "body"), Path(folder, "log")
        body.write_bytes(contender.body)
        kind = "application/grpc" if contender.grpc else "application/json"
        headers = {"content-type": kind, **contender.headers}
        options = [part for pair in headers.items() for part in ("-H", ": ".join(pair))]
        if contender.grpc:
            options += ["-H", "te: trailers"]
        reply = _one_reply(contender, body, options)
        assert _ANSWER in reply, f"{contender.name} answered {reply!r}"
        spread = ["-m", in_flight] if contender.grpc else ["--h1", "-c", in_flight]
        command = ["h2load", "-n", calls, *spread, "-d", body, "--log-file", log, *options]
        before = cpu_seconds(contender.pid)
        report = _run([*command, contender.url]).decode()
        cpu = cpu_seconds(contender.pid) - before
        micros = [int(line.split()[2]) for line in log.read_text().splitlines()]
    received = int(re.search(r"\((\d+)\) data", report)[1])
    assert f" {calls} 2xx" in report and received == calls * len(reply), (
        f"{contender.name}: {report}"
    )
    cuts = statistics.quantiles(micros, n=100)
    rate = float(re.search(r"([\d.]+) req/s", report)[1])
    return Measure(
        rate, cuts[49] / 1000, cuts[98] / 1000, cpu / calls * 1e6, memory_mib(contender.pid)
    )


def median(measures: Sequence[Measure]) -> Measure:
    return Measure(*map(statistics.median, zip(*(vars(m).values() for m in measures), strict=True)))


def _one_reply(contender: Contender, body: Path, options: list[str]) -> bytes:
    if contender.grpc:
        return _run(["nghttp", "-d", body, *options, contender.url])
    return _run(
        ["curl", "-sS", "--noproxy", "*", "--data-binary", f"@{body}", *options, contender.url]
    )


def _run(command: Sequence[object]) -> bytes:
    return subprocess.run([str(part) for part in command], capture_output=True, check=True).stdout


def _own_cpu_seconds(process: psutil.Process) -> float:
    """Uses Linux's per-process clock, which counts nanoseconds. psutil's ticks are 10 ms."""
    if sys.platform != "linux":
        return sum(process.cpu_times()[:2])
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(process.pid)
    return time.clock_gettime(clock.value)


def _family(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
