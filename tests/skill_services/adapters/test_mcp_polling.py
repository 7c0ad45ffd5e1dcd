"""Rate limits and failing listings, on both HTTP transports."""

import asyncio
import logging
import re
from functools import partial
from random import Random

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.mcp import mcp_skills
from skillway.skill_services.adapters.mcp.pacing import Pacing, retry_after
from skillway.testing import ainvoke
from tests.skill_services.adapters.scripted_mcp import scripted_mcp, tool, until

quickly_polled = partial(mcp_skills, version="1.0.0", poll_seconds=0.02)


@pytest.fixture(params=["/mcp", "/sse"])
async def server(request, caplog):
    caplog.set_level(logging.INFO, "skillway")
    async with scripted_mcp(tool("pay"), path=request.param) as scripted:
        yield scripted


def pauses(caplog):
    return [float(seconds) for seconds in re.findall(r"again in ([\d.]+) s", caplog.text)]


async def held_write(server, pay):
    write = asyncio.create_task(ainvoke(pay, {"hold": True}))
    await until(lambda: server.held)
    return write


@pytest.mark.parametrize("shared", [False, True])
async def test_rate_limited_listings_leave_a_write_and_health_alone(server, caplog, shared):
    async with quickly_polled(server.url, shared=shared) as (pay,):
        write = await held_write(server, pay)
        greetings = server.seen["initialize"]
        server.refuse("tools/list", 429)
        await until(lambda: len(pauses(caplog)) >= 4)
        assert await pay.ready()
        server.release.set()
        assert (await write).error is None
    assert server.seen["initialize"] == greetings
    assert pauses(caplog)[3] > pauses(caplog)[0]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("status", [400, 404, 500, 503])
async def test_failing_listings_stop_new_calls_but_not_a_write(server, status, shared):
    async with quickly_polled(server.url, shared=shared) as (pay,):
        write = await held_write(server, pay)
        server.refuse("tools/list", status)
        async with asyncio.timeout(60):
            while await pay.ready():
                await asyncio.sleep(0.01)
            assert (await ainvoke(pay, {})).error.code == "unavailable"
            server.release.set()
            assert (await write).error is None
            server.refusals.clear()
            while not await pay.ready():
                await asyncio.sleep(0.01)
        assert (await ainvoke(pay, {})).error is None


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_holds_even_when_calls_fail(server, caplog, status):
    async with quickly_polled(server.url, shared=True) as (pay,):
        server.refuse("tools/list", status, retry_after="600")
        await until(lambda: pauses(caplog))
        listings = server.seen["tools/list"]
        server.refuse("tools/call", 400, times=20)
        for _ in range(20):
            assert (await ainvoke(pay, {})).error.code == "skill_crashed"
        assert (await ainvoke(pay, {})).error is None
        assert server.seen["tools/list"] == listings
    assert 600 <= pauses(caplog)[0] <= 720


@pytest.mark.parametrize(
    ("method", "shared"),
    [
        ("tools/call", True),
        ("tools/call", False),
        ("initialize", False),
        ("notifications/initialized", False),
    ],
)
async def test_rate_limited_call_is_overloaded_and_the_next_one_works(server, method, shared):
    async with quickly_polled(server.url, shared=shared) as (pay,):
        server.refuse(method, 429, times=1, retry_after="7")
        error = (await ainvoke(pay, {})).error
        assert (error.code, error.retryable) == ("overloaded", True)
        assert error.details == {"retry_after": 7}
        assert (await ainvoke(pay, {})).error is None


@pytest.mark.parametrize("method", ["initialize", "notifications/initialized", "tools/list"])
async def test_start_waits_out_a_short_rate_limit(server, method):
    server.refuse(method, 429, times=2)
    async with quickly_polled(server.url) as (pay,):
        assert (await ainvoke(pay, {})).error is None


async def test_start_names_a_long_rate_limit(server):
    server.refuse("tools/list", 429, retry_after="600")
    with pytest.raises(SkillwayError, match=r"answered 429\. Start again later"):
        async with quickly_polled(server.url):
            pass
    assert server.seen["tools/list"] == 1


def test_pace_backs_off_with_jitter_and_returns():
    pacing = Pacing(Random(1))
    usual = [pacing.after_answer() for _ in range(20)]
    assert len(set(usual)) == 20
    assert all(4 <= pause <= 5 for pause in usual)
    for interval in (10, 20, 40, 80, 160, 300, 300):
        assert interval <= pacing.after_rate_limit(0) <= interval * 1.2
    recovering = [pacing.after_answer() for _ in range(20)]
    assert (recovering[0] > 150, recovering[-1] <= 5) == (True, True)
    retries = [pacing.after_fault() for _ in range(20)]
    assert (retries[0] <= 0.2, 5 <= retries[-1] <= 10) == (True, True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "120"}, 120),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "Thu Jan  1 00:02:00 1970", "date": "Thu, 01 Jan 1970 00:01:00 GMT"}, 60),
        ({"retry-after": "99999999999"}, 3600),
        *(({"retry-after": text}, 0) for text in ("-5", "nan", "soon", "")),
        ({}, 0),
    ],
)
def test_retry_after_is_a_number_or_a_date(headers, seconds):
    assert retry_after(headers, now=100) == seconds
