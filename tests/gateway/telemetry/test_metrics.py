import asyncio
import subprocess
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.access.identity import Grants, Patterns
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.telemetry import metrics
from skillway.gateway.telemetry.call_counts import CallCounts
from tests.support.system_programs import system_program

SKILLS = [f"s{number}" for number in range(250)]
ALL = Grants(metrics=True)


class Gateway:
    """Stands for the catalogue, the balancer and the skills' gauges."""

    def __init__(self):
        self.snapshot, self.revision, self.up = set(SKILLS), 0, 1
        self.collected = 0
        self.counts = CallCounts(self)
        self.scrape = metrics.Metrics(self.counts, self.gauges, self).scrape

    async def gauges(self):
        self.collected += 1
        return self.collect()

    def collect(self):
        up = GaugeMetricFamily("skillway_skill_up", "Whether it is up.", labels=["skill", "note"])
        for skill in SKILLS:
            up.add_metric([skill, 'a "b"\\\n'], self.up)
        return [up]

    def call(self, skill, seconds=0.002, attempts=1, error=None, version="1.0.0"):
        result = Result(skill, "", error=error, version=version)
        call = SimpleNamespace(purpose=Purpose.CALLER)
        self.counts.observe(
            SimpleNamespace(call=call, result=result, seconds=seconds, attempts=[None] * attempts)
        )


@pytest.fixture
def gateway():
    gateway = Gateway()
    for skill in SKILLS:
        gateway.call(skill)
    return gateway


def values(text, name, **labels):
    return [
        sample.value
        for family in text_string_to_metric_families(text.decode())
        for sample in family.samples
        if sample.name == f"skillway_{name}" and labels.items() <= sample.labels.items()
    ]


async def test_prometheus_accepts_a_scrape(gateway):
    gateway.call("s1", version='"%s@\\')
    gateway.call("no such skill", attempts=0, error=Failure(Code.NOT_FOUND, Stage.ROUTE, ""))
    text = await gateway.scrape(ALL)
    command = [system_program("promtool", "prometheus"), "check", "metrics"]
    await asyncio.to_thread(subprocess.run, command, input=text, check=True)
    assert generate_latest(gateway) in text
    assert values(text, "calls_total", skill="", outcome="not_found") == [1]
    assert values(text, "calls_total", version='"%s@\\') == [1]


async def test_scrape_has_the_calls_since_the_last_one(gateway):
    await gateway.scrape(ALL)
    gateway.call("s7", 40, attempts=3)
    gateway.call("s7", attempts=2, version="2.0.0")
    text, first = await gateway.scrape(ALL), {"skill": "s7", "version": "1.0.0"}
    assert values(text, "call_seconds_bucket", **first) == [0] + [1] * 13 + [2]
    assert values(text, "call_seconds_count", **first) == [2]
    assert values(text, "call_seconds_sum", **first) == [40.002]
    assert values(text, "calls_total", skill="s7", outcome="success") == [2, 1]
    assert values(text, "retries_total", skill="s7") == [3]


async def test_caller_sees_only_its_own_skills_whoever_scraped_before(gateway):
    assert len(values(await gateway.scrape(ALL), "skill_up")) == len(SKILLS)
    for skill in ("s1", "s2"):
        text = await gateway.scrape(Grants(skills=Patterns([skill])))
        assert text.count(b'skill="') == text.count(f'skill="{skill}"'.encode()) > 0


async def test_calls_and_changes_go_on_during_a_scrape(gateway, monkeypatch):
    monkeypatch.setattr(metrics, "_TURN_SECONDS", 0)
    scrape, turns = asyncio.create_task(gateway.scrape(ALL)), 0
    await asyncio.sleep(0)
    gateway.revision, gateway.up = 1, 0
    while not scrape.done():
        gateway.call("s1", version=f"2.0.{turns}")
        turns += 1
        await asyncio.sleep(0)
    assert turns > 10
    assert set(values(scrape.result(), "skill_up")) == {1}
    assert set(values(await gateway.scrape(ALL), "skill_up")) == {0}


async def test_scraper_that_leaves_spoils_no_later_scrape(gateway, monkeypatch):
    monkeypatch.setattr(metrics, "_TURN_SECONDS", 0)
    scrape = asyncio.create_task(gateway.scrape(ALL))
    await asyncio.sleep(0)
    scrape.cancel()
    assert len(values(await gateway.scrape(ALL), "skill_up")) == len(SKILLS)


@pytest.mark.parametrize("first_leaves", [False, True])
async def test_scrapes_that_arrive_together_share_the_work(gateway, monkeypatch, first_leaves):
    monkeypatch.setattr(metrics, "_TURN_SECONDS", 0)
    first, *others = (asyncio.create_task(gateway.scrape(ALL)) for _ in range(4))
    await asyncio.sleep(0)
    if first_leaves:
        first.cancel()
    for text in await asyncio.gather(*others):
        assert len(values(text, "skill_up")) == len(SKILLS)
    assert gateway.collected == 1 + first_leaves
