import asyncio
import threading
from collections import Counter

import pytest

from skillway import Contract
from skillway.contracts.errors import Refusal
from skillway.skill_services.shares import Shares
from skillway.skill_services.threads import THREADS_PER_CALLER, SkillThreads


def test_greedy_callers_leave_slots_for_one_more():
    shares = Shares(256, 64)
    held = Counter(caller for caller in "abcdefg" for _ in range(300) if shares.take(caller))
    assert list(held.values()) == [64, 64, 64, 32, 16, 8, 4]
    assert shares.take("newcomer")


async def test_calls_that_are_given_up_lose_no_thread_and_make_no_skill_stuck():
    threads = SkillThreads(Contract("slow", "1.0.0", "Slow.", {"type": "object"}, timeout=600))
    go = threading.Event()
    calls = [asyncio.create_task(threads.run(go.wait, "a", 600)) for _ in range(200)]
    try:
        await asyncio.sleep(0)
        with pytest.raises(Refusal, match="64 at most"):
            await threads.run(go.wait, "a", 0)
        for call in calls[:150]:
            call.cancel()
        await asyncio.wait(calls[:150])
        assert (threads.running, threads.stuck()) == (THREADS_PER_CALLER, None)
    finally:
        go.set()
    assert all(await asyncio.gather(*calls[150:]))
    together = threading.Barrier(THREADS_PER_CALLER, timeout=60)
    await asyncio.gather(*(threads.run(together.wait, "a", 60) for _ in range(together.parties)))
    await threads.close()
