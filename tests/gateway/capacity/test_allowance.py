import asyncio
from contextlib import ExitStack
from random import Random

import pytest

from skillway.contracts.errors import Refusal
from skillway.contracts.limits import KIB, MIB
from skillway.gateway.capacity.allowance import Allowance, Capacity
from skillway.gateway.capacity.budget import ByteBudget
from skillway.gateway.capacity.turns import Turns
from skillway.tasks import Tasks
from tools.simulation.virtual_time import VirtualLoop

LIMIT = 100 * MIB


def on_virtual_time(scenario):
    loop = VirtualLoop()
    try:
        capacity = Capacity(ByteBudget(lambda: LIMIT), Turns(Tasks(), loop), loop)
        loop.run_until_complete(scenario(capacity))
        assert capacity.budget.held == 0
    finally:
        loop.close()


def fill(stack, capacity, caller):
    while stack.enter_context(Allowance(capacity, caller)).try_take(2 * MIB):
        pass


def test_large_requests_leave_room_for_other_callers_modest_calls_and_results():
    async def scenario(capacity):
        with ExitStack() as stack:
            fill(stack, capacity, "greedy")
            own, other = (stack.enter_context(Allowance(capacity, c)) for c in ("greedy", "other"))
            with pytest.raises(Refusal, match=r"limits\.bytes_in_flight.*nothing was done"):
                await own.take(2 * MIB)
            assert other.try_take(8 * MIB)
            assert own.try_take(500 * KIB)
            assert await own.take_for_result(12 * MIB, 0)

    on_virtual_time(scenario)


def test_modest_requests_leave_room_for_their_results():
    async def scenario(capacity):
        with ExitStack() as stack:
            while (last := stack.enter_context(Allowance(capacity, "app"))).try_take(900 * KIB):
                pass
            assert await last.take_for_result(12 * MIB, 0)

    on_virtual_time(scenario)


def test_a_request_that_waits_gets_the_room_that_another_gives_back():
    async def scenario(capacity):
        with Allowance(capacity, "app") as waiting:
            with ExitStack() as stack:
                fill(stack, capacity, "app")
                taking = asyncio.create_task(waiting.take(2 * MIB))
                await asyncio.sleep(1)
            await taking
            assert waiting.held == 2 * MIB

    on_virtual_time(scenario)


def test_the_results_of_writes_come_through_a_full_budget_one_at_a_time():
    async def scenario(capacity):
        with ExitStack() as stack:
            stack.enter_context(Allowance(capacity, "app")).count(LIMIT)
            results = [stack.enter_context(Allowance(capacity, "app")) for _ in range(3)]
            insisting = asyncio.gather(*(each.take_or_overdraw(12 * MIB) for each in results))
            await asyncio.sleep(6)
            assert capacity.budget.held == LIMIT + 12 * MIB
            await insisting

    on_virtual_time(scenario)


def test_what_could_never_fit_is_too_large_rather_than_overloaded():
    async def scenario(capacity):
        with Allowance(capacity) as allowance, pytest.raises(Refusal, match="Send less"):
            await allowance.take(LIMIT + 1)

    on_virtual_time(scenario)


@pytest.mark.parametrize("seed", range(20))
def test_requests_that_come_wait_and_are_cancelled_at_random_leave_nothing_behind(seed):
    random = Random(seed)

    async def request(capacity):
        with Allowance(capacity, random.choice("ab")) as allowance:
            await asyncio.sleep(random.random())
            await allowance.take(random.randrange(30 * MIB))
            await allowance.take_for_result(random.randrange(12 * MIB), 1)
            assert capacity.budget.held <= LIMIT
            allowance.hold_for(asyncio.ensure_future(asyncio.sleep(random.random())))

    async def scenario(capacity):
        tasks = [asyncio.create_task(request(capacity)) for _ in range(60)]
        for task in tasks[::3]:
            asyncio.get_running_loop().call_later(2 * random.random(), task.cancel)
        ends = await asyncio.gather(*tasks, return_exceptions=True)
        assert not [end for end in ends if isinstance(end, AssertionError)]
        await asyncio.sleep(1)

    on_virtual_time(scenario)


def test_heavy_work_goes_smallest_first_with_light_work_between():
    async def scenario(capacity):
        done = []

        async def heavy(size):
            await capacity.turns.take(size)
            done.append(size)
            asyncio.get_running_loop().call_soon(done.append, "light")

        await asyncio.gather(*map(heavy, (3, 1, 2)))
        assert done == [1, "light", 2, "light", 3, "light"]

    on_virtual_time(scenario)
