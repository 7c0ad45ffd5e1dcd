"""Jobs under a live rollout: their versions, and what they count as."""

import pytest

from tests.jobs.conftest import STEPS, WORKFLOWS, invoke
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

STABLE, CANARY = "1.0.0", "1.1.0"


def roll_out(shop, skill, source):
    """Gives half of the skill's calls to a canary, and returns the canary's process."""
    canary = shop.serve(source, CANARY)
    shop.gateway.wait_for(skill, CANARY)
    body = {"version": CANARY, "steps": [50, 100], "soak": 3600}
    reply = shop.gateway.request("POST", f"/v1/skills/{skill}/rollout", body)
    assert reply.status == 200, reply.text
    eventually(lambda: shop.gateway.weights(skill) == {STABLE: 50, CANARY: 50})
    return canary


@pytest.fixture
def shop(own_shop):
    own_shop.canary = roll_out(own_shop, "order", WORKFLOWS)
    return own_shop


def status(shop, skill="order"):
    return shop.gateway.get(f"/v1/skills/{skill}/rollout").json


def start_on_both(shop, *script, start=None):
    """Starts jobs until each version has one, and returns the version of each job."""
    versions = {}
    while len(set(versions.values())) < 2:
        job_id = start() if start else shop.order(*script)
        versions[job_id] = shop.job(job_id)["version"]
    return versions


def replace_the_gateway_mid_step(shop, versions):
    eventually(lambda: len(shop.ledger("a")) == len(versions))
    shop.gateway.process.kill()
    shop.gateway = shop.another_gateway()
    shop.let_go("go")


def expect_counts(shop, versions, skill="order"):
    drawn = list(versions.values())

    def counted():
        evidence = status(shop, skill)["evidence"]
        found = evidence["stable"]["count"], evidence["canary"]["count"]
        assert found == (drawn.count(STABLE), drawn.count(CANARY))
        return evidence

    return eventually(counted, 20)


def canary_faults(evidence):
    [faults] = [signal for signal in evidence["signals"] if signal["name"] == "faults"]
    return faults["canary"]["bad"]


def test_a_job_that_runs_three_times_stays_on_its_version_and_counts_once(shop):
    versions = start_on_both(shop, invoke("pay", "a"), invoke("pay", "b"))
    for job_id, version in versions.items():
        shop.answer(job_id)
        shop.answer(job_id)
        assert shop.result(job_id)["data"]["by"] == version
    assert not canary_faults(expect_counts(shop, versions))


def test_a_job_that_is_taken_over_stays_on_its_version_and_counts_once(shop):
    versions = start_on_both(shop, invoke("reserve", "a", until="go"))
    replace_the_gateway_mid_step(shop, versions)
    for job_id, version in versions.items():
        assert shop.result(job_id)["data"]["by"] == version
    expect_counts(shop, versions)


def test_a_job_whose_canary_dies_counts_against_it_although_the_stable_version_ends_it(shop):
    versions = start_on_both(shop, ["wait", "go"], ["die_on", CANARY], invoke("pay", "a"))
    eventually(lambda: len(shop.ledger("go")) == len(versions))
    shop.let_go("go")
    for job_id in versions:
        shop.answer(job_id)
        assert shop.result(job_id)["data"]["by"] == STABLE
    assert canary_faults(expect_counts(shop, versions))


def test_jobs_survive_the_roll_back_of_their_canary(shop):
    versions = start_on_both(shop, invoke("reserve", "a"), invoke("pay", "a"))
    versions |= start_on_both(shop, invoke("reserve", "a"), invoke("pay", "a"))
    first, *later = (job_id for job_id, version in versions.items() if version == CANARY)
    for job_id in versions:
        shop.until(job_id, "waiting")

    def rolled_back():
        shop.gateway.invoke("order", {"script": [["crash_on", CANARY]]})
        return status(shop)["state"] == "rolled_back"

    eventually(rolled_back, 120)
    assert shop.answer(first).json["data"]["by"] == CANARY
    shop.canary.stop()
    for job_id in versions.keys() - {first}:
        assert shop.answer(job_id).json["data"]["by"] == STABLE
    assert [shop.job(job_id)["version"] for job_id in later] == [STABLE] * len(later)
    assert sorted(shop.ledger("a")) == ["pay"] * len(versions) + ["reserve"] * len(versions)


def test_a_plain_job_that_outlives_its_gateway_counts_once(own_shop):
    shop, arguments = own_shop, {"mark": "a", "until": "go"}
    roll_out(shop, "reserve", STEPS)
    versions = start_on_both(shop, start=lambda: shop.start("reserve", arguments))
    replace_the_gateway_mid_step(shop, versions)
    for job_id, version in versions.items():
        assert shop.result(job_id)["version"] == version
    expect_counts(shop, versions, "reserve")


def test_new_jobs_avoid_an_ejected_canary_as_calls_do(own_shop):
    shop = own_shop
    shop.serve(WORKFLOWS, CANARY)
    shop.gateway.wait_for("plain", CANARY)
    shop.gateway.split("plain", {STABLE: 1, CANARY: 99})
    arguments = {"script": [["crash_on", CANARY]]}

    def is_ejected():
        shop.gateway.invoke("plain", arguments)
        return shop.gateway.versions("plain")[CANARY]["instances"][0]["ejected"]

    eventually(is_ejected)
    versions = [shop.result(shop.start("plain", arguments))["version"] for _ in range(20)]
    # The breaker lets a single probe through every few seconds.
    assert versions.count(STABLE) > 10
