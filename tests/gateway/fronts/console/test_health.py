"""Health and shares are the gateway's own, and a page survives what goes wrong under it."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    MORE_KEYS,
    button,
    dialog,
    row,
    shown_result,
    sign_in,
    start_rollout,
    state,
)
from tests.support.shop import KEYS
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


SOURCE = """
    from skillway import skill

    @skill(version="{version}", effect="read")
    async def {name}({parameter}: int = 0) -> None:
        'Do nothing.'
"""


@pytest.fixture(scope="module")
def module_mesh(tmp_path_factory):
    """With a Consul of its own, since the last test stops it."""
    with Mesh(tmp_path_factory.mktemp("mesh")) as started:
        yield started


@pytest.fixture
def serve(module_mesh, gateway):
    def start(name, version="1.0.0", parameter="n", instances=1):
        source = SOURCE.format(name=name, version=version, parameter=parameter)
        process = module_mesh.serve(
            module_mesh.write(f"{name}_{version.replace('.', '')}.py", source)
        )
        gateway.wait_for(name, version, instances)
        return process

    return start


def expect_health(page, word, cause=""):
    expect(state(page)).to_have_text(word)
    expect(page.locator(".heading")).to_contain_text(cause)


def shares(page):
    return page.locator("td[data-title='Calls now']")


def test_a_disabled_version_shows_no_share(page, gateway):
    gateway.split("price", {"1.0.0": 80, "1.1.0": 20})
    sign_in(page, gateway, "skills/price")
    expect(shares(page)).to_have_text(["80%", "20%", "0%"])
    gateway.request("POST", "/v1/skills/price/disable", {"version": "1.1.0"})
    expect(shares(page)).to_have_text(["100%", "0%", "0%"])
    gateway.request("POST", "/v1/skills/price/disable", {"version": "1.0.0"})
    expect(shares(page)).to_have_text(["0%", "0%", "0%"])
    expect_health(page, "Disabled")


def test_a_disabled_stable_version_beside_a_breaking_one_is_down(page, gateway, serve):
    serve("tax")
    serve("tax", "2.0.0", parameter="other")
    gateway.split("tax", {"1.0.0": 90, "2.0.0": 10}, allow_breaking=True)
    sign_in(page, gateway, "skills/tax")
    expect(shares(page)).to_have_text(["100%90% of new sessions", "0%10% of new sessions"])
    gateway.request("POST", "/v1/skills/tax/disable", {"version": "1.0.0"})
    expect_health(page, "Down", "1.0.0 is disabled, and 2.0.0 would break its callers")
    assert gateway.invoke("tax").code == "unavailable"


def test_a_dead_version_that_callers_name_is_not_healthy(page, gateway, serve):
    old = serve("fee")
    serve("fee", "1.1.0")
    gateway.split("fee", {"1.1.0": 100})
    old.kill()
    sign_in(page, gateway, "skills/fee")
    expect(row(page, "1.0.0").first).to_contain_text("died")
    expect_health(page, "Healthy")
    assert {gateway.invoke("fee", version="1.0.0").code for _ in range(3)} == {"unavailable"}
    expect_health(page, "Degraded", "3 of the last 3 calls failed: unavailable on 1.0.0")
    serve("fee")
    expect_health(page, "Healthy")


def test_calls_by_someone_without_access_say_nothing_of_a_skills_health(page, gateway):
    assert {gateway.invoke("dawdle", key="clerk-key").code for _ in range(5)} == {"forbidden"}
    sign_in(page, gateway, "skills/dawdle")
    expect(page.get_by_role("link", name="5 failed")).to_be_visible()
    expect_health(page, "Healthy")


def test_a_restart_of_a_version_without_calls_does_not_heal_the_one_that_fails(gateway, serve):
    def state_now():
        return gateway.get("/v1/health?skill=checkout").json["skills"][0]["state"]

    for _ in range(3):
        gateway.invoke("checkout")
    eventually(lambda: state_now() == "degraded")
    serve("checkout", "2.0.0")
    assert state_now() == "degraded"


def test_the_catalogue_shows_call_and_error_rates_that_lead_to_the_failures(page, gateway):
    for crash in (True, False, False, False) * 5:
        gateway.invoke("flaky", {"crash": crash})
    sign_in(page, gateway)
    expect(row(page, "flaky").locator("td.number")).to_have_text(["4", "25%", "1 / 1"])
    expect(row(page, "flaky")).to_contain_text("5 of the last 20 calls failed")
    row(page, "flaky").get_by_role("link", name="25%").click()
    expect(page.locator("tbody .badge")).to_have_text(["Skill crashed"] * 5)


def test_an_instance_that_died_is_missed_until_it_is_replaced(page, gateway, serve, module_mesh):
    processes = [serve("toll", instances=count) for count in (1, 2, 3)]
    sign_in(page, gateway, "skills/toll")
    processes[0].stop()
    eventually(lambda: gateway.healthy("toll") == 2)
    assert gateway.get("/v1/health?skill=toll").json["skills"][0]["state"] == "healthy"
    processes[1].kill()
    expect_health(page, "Degraded", "1 instance died")
    # Consul and then the gateway forget the dead instance.
    eventually(lambda: len(gateway.versions("toll")["1.0.0"]["instances"]) == 1, timeout=150)
    page.reload()
    expect_health(page, "Degraded", "1 instance died")
    expect(row(page, "1.0.0").first).to_contain_text("died")
    serve("toll", instances=2)
    expect_health(page, "Healthy")


def test_a_replacement_heals_a_skill_while_consul_still_lists_the_dead_instance(
    page, gateway, serve
):
    serve("duty").kill()
    sign_in(page, gateway, "skills/duty")
    expect_health(page, "Down", "No instance is healthy")
    assert gateway.invoke("duty").code == "unavailable"
    serve("duty")
    assert gateway.get("/v1/health?skill=duty").json["skills"][0]["state"] == "healthy"
    expect_health(page, "Healthy")


def test_a_page_of_a_skill_that_is_not_there_yet_fills_once_it_is(page, gateway, serve):
    sign_in(page, gateway, "skills/levy")
    expect(page.get_by_text("Cannot show levy")).to_be_visible()
    serve("levy")
    expect(button(page, "Call")).to_be_visible()


def test_a_write_is_down_while_the_store_is_and_healthy_right_after(page, gateway, module_mesh):
    for _ in range(3):
        gateway.invoke("dawdle")
    sign_in(page, gateway, "skills/note_add")
    with closing(sqlite3.connect(module_mesh.folder / "store.db", timeout=60)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        assert gateway.invoke("note_add", {"text": "a"}).code == "unavailable"
        expect_health(page, "Down", "need the store")
        expect(page.get_by_text("cannot reach its store. Reads go on")).to_be_visible()
    expect_health(page, "Healthy")
    expect(page.get_by_role("link", name="1 failed")).to_be_visible()
    assert state(page).inner_text() == "Healthy"
    # Neither the outage nor a new gateway has cured a skill that fails by itself.
    other = module_mesh.gateway("--config", "gateway.yaml", key="ops-key", env=KEYS | MORE_KEYS)
    for each in (gateway, other):
        assert each.get("/v1/health?skill=dawdle").json["skills"][0]["state"] == "down"
    other.process.stop()


def test_undo_and_disable_warn_when_no_healthy_version_would_be_left(page, gateway, serve):
    old = serve("dues")
    serve("dues", "1.1.0")
    gateway.split("dues", {"1.0.0": 50, "1.1.0": 50})
    old.kill()
    sign_in(page, gateway, "skills/dues")
    expect_health(page, "Degraded")
    button(row(page, "1.1.0"), "Disable").click()
    expect(dialog(page)).to_contain_text("calls to dues will fail")
    page.keyboard.press("Escape")
    button(page, "Undo").click()
    expect(dialog(page)).to_contain_text("1.0.0 is disabled or has no healthy instance")


def test_pages_still_show_what_they_can_while_consul_is_down(page, gateway, module_mesh):
    started = start_rollout(gateway, "price_eu", "1.1.0")
    module_mesh.consul.stop()
    sign_in(page, gateway, f"rollouts/{started}")
    expect(page.locator(".reason")).to_contain_text("Consul")
    expect(button(page, "Abort")).to_be_visible()
    page.goto(f"{gateway.url}/#/skills/echo")
    expect(page.get_by_text("The gateway cannot reach Consul")).to_be_visible()
    expect(page.get_by_role("region", name="Route history")).to_contain_text("Consul")
    button(page, "Fill in an example").click()
    button(page, "Call").click()
    assert shown_result(page)["number"] == 7
