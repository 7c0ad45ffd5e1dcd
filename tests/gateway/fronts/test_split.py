"""Two gateways, two versions, and an operator's commands."""

import asyncio
import json
import math
from collections import Counter

import pytest

from skillway import AsyncClient
from skillway.tasks import each
from tests.support.probes import probed_gateway, serve_probes, wait_for_probes
from tools.harness.processes import eventually


@pytest.fixture(scope="module")
def gateways(module_mesh):
    first, _ = probed_gateway(module_mesh)
    serve_probes(module_mesh, version="2.0.0", wait=False)
    # A store of its own, so that the two agree by the hash alone.
    second = module_mesh.gateway()
    for gateway in (first, second):
        wait_for_probes(gateway, "2.0.0")
    return first, second


def split(gateways, canary, name="look"):
    weights = {"1.0.0": 100 - canary, "2.0.0": canary}
    gateways[0].split(name, weights)
    eventually(lambda: gateways[1].weights(name) == {v: w for v, w in weights.items() if w})


def versions_of(gateway, sessions):
    async def call_all():
        async with AsyncClient(gateway.grpc) as client:
            return await each(sessions, lambda session: client.invoke("look", session=session))

    results = asyncio.run(call_all())
    assert [result.error for result in results if result.error] == []
    return [result.version for result in results]


def test_a_later_version_gets_nothing_unless_it_is_named(gateways):
    assert gateways[1].weights("send") == {"1.0.0": 100}
    assert gateways[1].invoke("send", version="2.0.0").json["version"] == "2.0.0"
    assert gateways[1].invoke("send", version="2").code == "unknown_skill"


@pytest.mark.parametrize("canary", [0, 5, 50])
@pytest.mark.slow
def test_shares_of_ten_thousand_calls_are_within_sampling_error(gateways, canary):
    split(gateways, canary)
    served = Counter(versions_of(gateways[1], [None] * 10_000))
    # Five standard deviations: a sound split fails once in two million runs.
    assert abs(served["2.0.0"] - 100 * canary) <= 5 * math.sqrt(canary * (100 - canary))


def test_a_session_stays_on_the_version_that_it_was_shown_on_either_gateway(gateways):
    split(gateways, 50)
    seen = set()
    for number in range(30):
        calls = 50 if number < 2 else 2
        [version] = {v for g in gateways for v in versions_of(g, [f"s{number}"] * calls)}
        tools = gateways[number % 2].get(f"/v1/tools?session=s{number}").text
        assert f"Probe look, as version {version} describes it." in tools
        seen.add(version)
    assert seen == {"1.0.0", "2.0.0"}
    assert "Probe look, as version 1.0.0" in gateways[0].get("/v1/tools").text


def test_raising_the_canarys_weight_moves_no_session_back(gateways):
    sessions, on_canary = [f"rising{number}" for number in range(200)], []
    for canary in (5, 25, 50):
        split(gateways, canary)
        found = zip(sessions, versions_of(gateways[1], sessions), strict=True)
        on_canary.append({session for session, version in found if version == "2.0.0"})
    assert on_canary[0] < on_canary[1] < on_canary[2]


def test_a_pinned_session_keeps_its_version_until_that_loses_its_weight(gateways):
    sessions = [f"pinned{number}" for number in range(20)]
    split(gateways, 5)
    for session in sessions:
        gateways[0].get(f"/v1/tools?session={session}")
    shown = versions_of(gateways[0], sessions)
    split(gateways, 95)
    assert versions_of(gateways[0], sessions) == shown
    split(gateways, 100)
    assert set(versions_of(gateways[0], sessions)) == {"2.0.0"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["split", "pay", "1.0.0=50", "3.0.0=50"], "no version '3.0.0'. It has 1.0.0, 2.0.0"),
        (["split", "pay", "2.0.0=5"], "add up to 5"),
        (["split", "pay", "2.0.0"], "VERSION=WEIGHT"),
        (["split", "nothing", "1.0.0=100"], "no skill 'nothing'"),
        (["undo", "pay"], "no split, rollout or deploy left to undo"),
        (["retire", "pay", "1.0.0", "--force"], "has weight"),
    ],
)
def test_a_command_that_cannot_be_done_says_why(gateways, arguments, cause):
    done = gateways[0].cli(*arguments)
    assert done.returncode == 1
    assert cause in done.stderr


def test_split_undo_and_history(gateways):
    first, second = gateways
    assert "1.0.0=80 2.0.0=20" in first.cli("split", "hasty_look", "1.0.0=80", "2.0.0=20%").stdout
    assert json.loads(second.cli("undo", "hasty_look", "--json").stdout)["weights"] == {
        "1.0.0": 100
    }
    history = json.loads(first.cli("history", "hasty_look", "--json").stdout)["history"]
    assert [(h["revision"], h["action"]) for h in history] == [
        (1, "create"),
        (2, "split"),
        (3, "undo"),
    ]
    assert "hasty_look" in second.cli("skills").stdout


def test_changes_made_at_once_on_two_gateways_are_all_kept(gateways):
    async def race():
        weights = [{"1.0.0": 100 - n, "2.0.0": n} for n in range(1, 9)]
        splits = (
            asyncio.to_thread(gateways[n % 2].split, "threaded", w) for n, w in enumerate(weights)
        )
        return await asyncio.gather(*splits)

    assert sorted(route["revision"] for route in asyncio.run(race())) == list(range(2, 10))


def test_disable_stops_even_calls_that_name_the_version_and_retire_hides_it(gateways):
    gateway, name = gateways[0], "quick_threaded"
    assert gateway.cli("disable", name, "2.0.0").returncode == 0
    assert gateway.invoke(name, version="2.0.0").code == "unavailable"
    assert gateway.cli("disable", name).returncode == 0
    assert gateway.invoke(name).code == "unavailable"
    assert name not in gateway.get("/v1/tools").text
    assert gateway.cli("enable", name).returncode == 0
    assert gateway.cli("enable", name, "2.0.0").returncode == 0
    assert gateway.invoke(name, version="2.0.0").data == "done"
    assert (
        "UTC: local. Unfinished jobs: none. To go ahead"
        in gateway.cli("retire", name, "2.0.0").stderr
    )
    assert gateway.cli("retire", name, "2.0.0", "--force").returncode == 0
    assert list(gateway.versions(name)) == ["1.0.0"]
    assert gateway.invoke(name, version="2.0.0").code == "unknown_skill"
    assert gateway.cli("retire", name, "--force").returncode == 0
    assert name not in gateway.get("/v1/skills").text
    assert gateway.cli("enable", name).returncode == 0
    assert gateway.invoke(name).data == "done"
