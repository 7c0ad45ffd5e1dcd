"""Starting rollouts, and what their pages say during and after them."""

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    CONFIG,
    button,
    confirm,
    dialog,
    refused,
    row,
    sign_in,
    start_rollout,
    state,
)
from tests.support.shop_skills import MARKUP
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def plain_routes(gateway):
    for name in ("price", "price_eu"):
        gateway.split(name, {"1.0.0": 100})


def steps(page):
    return page.get_by_role("list", name="Steps").get_by_role("listitem")


def test_a_rollout_rolls_back_and_two_clicks_reach_a_crash_that_a_retry_hid(page, gateway):
    sign_in(page, gateway, "skills/stock_level")
    button(page, "Start a rollout").click()
    page.get_by_label("Steps").fill("100, 50")
    refused(page, "Start", because="rising percentages")
    page.get_by_label("Steps").fill("50, 100")
    confirm(page, "Start")
    expect(state(page)).to_have_text("Running")
    for order, then in (("Pause", "Paused"), ("Resume", "Running")):
        button(page, order).click()
        dialog(page).get_by_label("Reason").fill(MARKUP)
        confirm(page, order)
        expect(state(page)).to_have_text(then)

    def rolled_back():
        assert {gateway.invoke("stock_level", {"item": "tea"}).code for _ in range(9)} == {
            "success"
        }
        return state(page).inner_text() == "Rolled back"

    eventually(rolled_back)
    expect(row(page, "Faults")).to_contain_text("Worse")
    expect(page.get_by_role("img", name="Failures: stable 0%, canary 100%")).to_be_visible()
    expect(page.get_by_role("img", name="Weight: canary 0%")).to_be_visible()
    reason = gateway.get("/v1/skills/stock_level/rollout").json["reason"]
    expect(page.locator(".timeline p")).to_contain_text([reason, MARKUP, MARKUP, "Started"])

    row(page, "Faults").get_by_role("link").click()
    expect(row(page, "Success").first).to_contain_text("1.1.0 first: skill crashed")
    assert row(page, "1.1.0 first").count() == page.locator("tbody tr").count()
    page.locator("tbody").get_by_role("link").first.click()
    expect(page.locator("summary", has_text="attempt 1")).to_contain_text("Skill crashed")

    assert "success after skill_crashed on 1.1.0" in gateway.cli("audit", "--failed").stdout
    page.goto(f"{gateway.url}/#/audit?version=1.1.0&outcome=skill_crashed")
    expect(row(page, "stock_level").first).to_contain_text("Success")
    page.goto(f"{gateway.url}/#/audit?version=1.0.0&outcome=skill_crashed")
    expect(page.get_by_text("No records")).to_be_visible()

    page.goto(f"{gateway.url}/#/skills/stock_level")
    button(page, "Start a rollout").click()
    expect(page.get_by_label("Canary")).to_have_value("")
    expect(page.get_by_label("Canary")).to_contain_text("1.1.0 (withdrawn earlier)")


def test_a_canary_that_crashes_in_its_shadow_leads_to_the_copies(page, gateway):
    started = start_rollout(gateway, "stock_level", "1.1.0", shadow=True)
    sign_in(page, gateway, f"rollouts/{started}")
    expect(page.get_by_role("region", name="Shadow")).to_be_visible()
    eventually(
        lambda: (
            gateway.invoke("stock_level", {"item": "tea"})
            and state(page).inner_text() == "Rolled back"
        )
    )
    row(page, "Faults").get_by_role("link").click()
    expect(row(page, "shadow").first).to_contain_text("Skill crashed")


def test_a_promotion_by_hand_shows_its_skipped_steps_and_then_its_undo(page, gateway):
    started = start_rollout(gateway, "price", "1.1.0")
    sign_in(page, gateway, f"rollouts/{started}")
    button(page, "Promote").click()
    confirm(page, "Promote")
    skipped = ["5% Skipped", "25% Skipped", "50% Skipped"]
    expect(steps(page)).to_have_text([*skipped, "100% Promoted"])
    expect(page.get_by_role("img", name="Weight: canary 100%")).to_be_visible()
    gateway.request("POST", "/v1/skills/price/undo")
    expect(steps(page)).to_have_text([*skipped, "100% Undone"])
    expect(page.get_by_role("img", name="Weight: canary 0%")).to_be_visible()


def test_a_promotion_that_was_undone_leads_to_the_failures_that_followed_it(page, gateway):
    started = start_rollout(gateway, "stock_level", "1.1.0")
    gateway.request("POST", f"/v1/rollouts/{started}/promote")
    assert gateway.invoke("stock_level", {"item": "late"}).code == "skill_crashed"
    gateway.request("POST", "/v1/skills/stock_level/undo")
    sign_in(page, gateway, f"rollouts/{started}")
    page.get_by_role("link", name="Failures of 1.1.0 since then").click()
    page.locator("tbody").get_by_role("link").click()
    expect(page.locator("summary").first).to_contain_text("Skill crashed")


def test_a_rollout_that_a_split_ended_keeps_its_page_and_takes_in_no_later_change(page, gateway):
    first = start_rollout(gateway, "price", "1.1.0")
    gateway.split("price", {"1.0.0": 100})
    gateway.split("price", {"1.0.0": 30, "1.1.0": 70}, reason="A later change.")
    gateway.split("price", {"1.0.0": 100})
    start_rollout(gateway, "price", "1.2.0")
    sign_in(page, gateway, "rollouts")
    expect(page.locator("a.rollout")).to_contain_text("1.2.0")
    page.locator(f"a[href$='{first}']").click()
    expect(state(page)).to_have_text("Aborted")
    later = ["25% Not reached", "50% Not reached", "100% Not reached"]
    expect(steps(page)).to_have_text(["5% Aborted", *later])
    expect(page.locator(".timeline p")).to_contain_text(["Ended by a split", "Started"])
    expect(page.locator(".timeline li")).to_have_count(2)


def test_the_same_code_on_both_sides_shows_the_same_latency(page, gateway):
    started = start_rollout(gateway, "price", "1.1.0", steps=[50, 100], soak=600)
    for number in range(160):
        gateway.invoke("price", {"seconds": 0.002 * (number % 16)})
    sign_in(page, gateway, f"rollouts/{started}")
    expect(row(page, "p50").locator("b")).to_have_count(2)
    signals = gateway.get(f"/v1/rollouts/{started}").json["evidence"]["signals"]
    [median] = [signal for signal in signals if signal["name"] == "latency_p50"]
    for side in ("canary", "stable"):
        query = f"rollout={started}&side={side}&slower_than_ms={median['slower_than_ms']}"
        slow = gateway.get(f"/v1/audit?{query}&limit=1000").json["records"]
        # Both sides are counted from the one threshold that the row names, to its last digit.
        assert len(slow) == pytest.approx(median[side]["bad"], abs=3)
        expect(row(page, "p50")).to_contain_text(f"{median[side]['bad']} / {median[side]['total']}")


def test_a_rollout_of_several_skills_shows_them_its_differences_and_its_deadline(page, gateway):
    for number in range(30):
        gateway.invoke("price", {"n": number})
    started = start_rollout(gateway, "price*", "1.2.0", replay=30, within="7d")
    sign_in(page, gateway, f"rollouts/{started}")
    expect(state(page)).to_have_text("Paused")
    expect(page.get_by_role("region", name="Skills").get_by_role("link")).to_have_text(
        ["price", "price_eu"]
    )
    expect(row(page, "price output.total")).to_contain_text("Changed")
    button(page, "Resume").click()
    expect(dialog(page)).to_contain_text(
        "accepts the canary's different answers in: price output.total"
    )
    confirm(page, "Resume")
    expect(page.get_by_role("region", name="Settings")).to_contain_text("in 7 days")


def test_a_rollouts_record_keeps_a_skill_that_has_since_had_another_rollout(page, gateway):
    both = start_rollout(gateway, "price*", "1.1.0")
    gateway.request("POST", f"/v1/rollouts/{both}/promote")
    start_rollout(gateway, "price", "1.2.0")
    gateway.request("POST", "/v1/skills/price_eu/undo")
    sign_in(page, gateway, f"rollouts/{both}")
    expect(state(page)).to_have_text("Rolled back")
    expect(page.locator(".reason")).to_contain_text("This did not take back price, which")
    skills = page.get_by_role("region", name="Skills").get_by_role("link")
    expect(skills).to_have_text(["price", "price_eu"])


def test_scores_are_shown_and_lead_to_the_calls_that_got_them(page, gateway):
    started = start_rollout(gateway, "price", "1.1.0", steps=[50, 100], soak=600)
    result = eventually(lambda: (r := gateway.invoke("price").json)["version"] == "1.1.0" and r)
    gateway.request("POST", "/v1/feedback", {"trace_id": result["trace_id"], "score": 0.25})
    sign_in(page, gateway, f"rollouts/{started}")
    expect(row(page, "Mean score")).to_contain_text("0.25")
    row(page, "Mean score").get_by_role("link").click()
    expect(row(page, "Score 0.25")).to_contain_text(result["trace_id"][:8])


def test_the_start_dialog_shows_and_keeps_the_configs_defaults(page, gateway, module_mesh):
    policy = """
    rollouts: [{skills: [price], steps: [10, 100], soak: 5, within: 2d, first: ["user:ada"]}]
    """
    module_mesh.write("gateway.yaml", CONFIG + policy)
    options = "/v1/skills/price/rollout/options?version=1.1.0"
    eventually(lambda: gateway.get(options).json["soak"] == 5)
    sign_in(page, gateway, "skills/price")
    button(page, "Start a rollout").click()
    page.get_by_label("Canary").select_option("1.1.0")
    expect(page.get_by_label("Decide within")).to_have_value("2d")
    confirm(page, "Start")
    expect(steps(page)).to_have_text(["First Paused", "10%", "100%"])
    status = gateway.get("/v1/skills/price/rollout").json
    assert (status["soak"], status["first"], bool(status["deadline"])) == (5, ["user:ada"], True)
