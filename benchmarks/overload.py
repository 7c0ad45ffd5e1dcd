"""One slow skill at five times the load that it can take, beside a quick one."""

import asyncio
import statistics
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import contenders
from benchmarks.load import ARGUMENTS, memory_mib
from skillway.contracts.limits import Limits
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh

_SLOW_SECONDS = 5
_RATE = 5 * Limits().calls_in_flight / 2 / _SLOW_SECONDS
_SECONDS = 40


def run(folder: Path) -> None:
    with Mesh(folder) as mesh:
        uvloop.run(_run(contenders.start_skillway(mesh)[0]))


async def _run(gateway: Gateway) -> None:
    connector, key = aiohttp.TCPConnector(limit=0), {"Authorization": f"Bearer {contenders.KEY}"}
    async with aiohttp.ClientSession(gateway.url, connector=connector, headers=key) as session:
        millis = defaultdict(list)

        async def call(label: str, skill: str, arguments: dict) -> None:
            started = time.perf_counter()
            async with session.post(
                f"/v1/skills/{skill}/invoke", json={"arguments": arguments}
            ) as reply:
                await reply.read()
            millis[label, reply.status].append(1000 * (time.perf_counter() - started))

        async def steadily(rate: float, seconds: float, *what) -> None:
            started = time.monotonic()
            async with asyncio.TaskGroup() as calls:
                for sent in range(int(rate * seconds)):
                    await asyncio.sleep(max(started + sent / rate - time.monotonic(), 0))
                    calls.create_task(call(*what))

        async def memory_at(seconds: float) -> float:
            await asyncio.sleep(seconds)
            return memory_mib(gateway.process.pid)

        await steadily(20, 10, "idle", "plus", ARGUMENTS)
        *_, early, late = await asyncio.gather(
            steadily(_RATE, _SECONDS, "slow", "slow", {"seconds": _SLOW_SECONDS}),
            steadily(20, _SECONDS, "beside", "plus", ARGUMENTS),
            memory_at(2 * _SLOW_SECONDS),
            memory_at(_SECONDS),
        )
    assert set(millis) == {("idle", 200), ("beside", 200), ("slow", 200), ("slow", 429)}, set(
        millis
    )
    idle, beside, refused = (
        statistics.median(millis[k]) for k in (("idle", 200), ("beside", 200), ("slow", 429))
    )
    print(f"{_RATE:.0f} calls a second: {len(millis['slow', 200]):,} served,", end=" ")
    print(f"{len(millis['slow', 429]):,} refused in a median of {refused:.1f} ms")
    print(f"The other skill: {beside:.1f} ms, {beside / idle:.2f} times its idle median")
    print(f"Memory: {late:.0f} MiB at the end, {late / early:.2f} times that after 10 s")
