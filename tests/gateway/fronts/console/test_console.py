"""The console in headless Chromium, against a real mesh."""

import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.shop import open_shop
from tests.support.shop_skills import MARKUP
from tests.support.system_programs import system_program
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

PATIENCE_MS = 60_000
HUGE = 9007199254740993
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = system_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return open_shop(module_mesh)


@pytest.fixture
def page(browser, gateway):
    """Fails the test on a script's error, a breach of the policy, or a request to another host."""
    troubles = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: is_harmless(m) or troubles.append(m.text))
        page.on("request", lambda r: r.url.startswith(gateway.url) or troubles.append(r.url))
        yield page
        assert page.title() != "ran"
        assert page.locator("main :is(script, img)").count() == 0
    assert troubles == []


def is_harmless(message):
    """A refusal that the page shows, or the browser's advice."""
    return "Failed to load" in message.text or message.type not in ("error", "warning")


def sign_in(page, gateway, path="", key="ops-key"):
    page.goto(f"{gateway.url}/#/{path}")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, name):
    button(page.get_by_role("dialog"), name).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def shown_result(page):
    return json.loads(page.locator(".result pre").inner_text())


def test_a_skill_is_found_and_called_by_keyboard_and_markup_stays_text(page, gateway):
    sign_in(page, gateway)
    expect(page.get_by_role("row").filter(has_text="stock_level")).to_contain_text(MARKUP)
    page.keyboard.press("/")
    page.keyboard.type("SHELF")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text(MARKUP)
    item = page.get_by_label("item")
    expect(item).to_be_visible()
    for _ in range(12):
        page.keyboard.press("Tab")
        if item.evaluate("field => field === document.activeElement"):
            break
    page.keyboard.type(MARKUP)
    with page.expect_response("**/history"):
        pass
    expect(item).to_be_focused()
    page.keyboard.press("Enter")
    assert shown_result(page) == {"item": MARKUP}
    # The form is the stable version's, and the newest is only compared with it.
    expect(page.get_by_label("aisle")).to_have_count(0)
    expect(page.get_by_role("region", name="Contract")).to_contain_text("input.aisle is new")
    page.get_by_role("link", name="Audit log").click()
    expect(page.locator("tbody")).to_contain_text("<script>document.title='ran'</script>")


def test_the_form_sends_each_kind_of_field_as_its_schema_asks(page, gateway):
    sign_in(page, gateway, "skills/echo")
    button(page, "Fill in an example").click()
    page.get_by_label("number").fill(str(HUGE))
    page.get_by_label("place").fill('{"city": "上海"}')
    expect(page.get_by_label("password")).to_have_attribute("type", "password")
    button(page, "Call").click()
    place = {"city": "上海"}
    assert shown_result(page) == {"number": HUGE, "size": "large", "gift": False, "place": place}
    page.get_by_label("Edit as JSON").check()
    expect(page.get_by_label("Arguments as JSON")).to_have_value(re.compile(str(HUGE)))
    page.get_by_label("Arguments as JSON").fill('{"number": "seven"}')
    button(page, "Call").click()
    expect(page.locator(".result")).to_contain_text("stage: validate")


def test_a_rollout_is_started_paused_and_seen_to_roll_back(page, gateway):
    sign_in(page, gateway, "skills/stock_level")
    button(page, "Start a rollout").click()
    page.get_by_label("Steps").fill("100, 50")
    button(page, "Start").click()
    expect(page.get_by_role("dialog")).to_contain_text("rising percentages")
    page.get_by_label("Steps").fill("50, 100")
    confirm(page, "Start")
    state = page.locator(".heading .badge")
    expect(state).to_have_text("Running")
    for order, then in (("Pause", "Paused"), ("Resume", "Running")):
        button(page, order).click()
        page.get_by_role("dialog").get_by_label("Reason").fill(MARKUP)
        confirm(page, order)
        expect(state).to_have_text(then)

    def rolled_back():
        for _ in range(10):
            gateway.invoke("stock_level", {"item": "tea"})
        return state.inner_text() == "Rolled back"

    eventually(rolled_back)
    expect(page.get_by_role("row").filter(has_text="Crashes")).to_contain_text("Worse")
    expect(page.get_by_role("img", name="Failures: stable 0%, canary 100%")).to_be_visible()
    expect(page.get_by_role("img", name="traffic: stable 100%, canary 0%")).to_be_visible()
    reason = gateway.get("/v1/skills/stock_level/rollout").json["reason"]
    expect(page.locator(".timeline p")).to_contain_text([reason, MARKUP, MARKUP, "Started"])


@pytest.mark.parametrize(("order", "winner"), [("Abort", "1.0.0"), ("Promote", "1.1.0")])
def test_a_rollout_is_ended_by_hand(page, gateway, order, winner):
    gateway.request("POST", "/v1/skills/stock_level/rollout", {"version": "1.1.0", "shadow": True})
    sign_in(page, gateway, "rollouts")
    page.get_by_role("link", name="stock_level").click()
    expect(page.get_by_role("region", name="Shadow")).to_be_visible()
    button(page, order).click()
    confirm(page, order)
    assert gateway.weights("stock_level") == {winner: 100}
    gateway.split("stock_level", {"1.0.0": 100}, allow_breaking=True)


def test_weights_are_set_and_undone_and_a_skill_switched_off_and_on(page, gateway):
    sign_in(page, gateway, "skills/stock_level")
    button(page, "Set weights").click()
    for version, weight in (("1.0.0", "97.5"), ("1.1.0", "2.5")):
        page.get_by_role("dialog").get_by_label(version).fill(weight)
    confirm(page, "Set weights")
    assert gateway.weights("stock_level") == {"1.0.0": 97.5, "1.1.0": 2.5}
    button(page, "Undo").click()
    confirm(page, "Undo")
    assert gateway.weights("stock_level") == {"1.0.0": 100}
    for switch, state in (("Disable", "Disabled"), ("Enable", "Healthy")):
        button(page, switch).first.click()
        confirm(page, switch)
        expect(page.locator(".heading .badge")).to_have_text(state)


def test_a_held_call_is_read_exactly_and_approved(page, gateway):
    gateway.invoke("refund", {"cents": HUGE, "note": f"{MARKUP}\u202e\u200b"}, key="clerk-key")
    gateway.invoke("refund", {"cents": 5}, key="clerk-key")
    sign_in(page, gateway)
    page.get_by_role("link", name="Approvals 2").click()
    first, second = (page.get_by_role("region", name="Call of refund").nth(n) for n in (0, 1))
    for shown in (str(HUGE), "<script>", "\\u202e\\u200b", "asked by clerk"):
        expect(first).to_contain_text(shown)
    button(first, "Approve").click()
    assert shown_result(page) == {"paid": HUGE, "note": f"{MARKUP}\u202e\u200b"}
    button(second, "Decline").click()
    expect(second).to_contain_text("declined, and not run")
    assert gateway.get("/v1/approvals").json["approvals"] == []


def test_the_audit_log_pages_filters_and_leads_to_a_waterfall(page, gateway):
    gateway.invoke("checkout")
    for _ in range(55):
        gateway.invoke("echo", {"number": 2}, {"X-User-Id": "mei"})
    sign_in(page, gateway, "audit?user=mei")
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Older").click()
    expect(page.locator("tbody tr")).to_have_count(5)
    page.get_by_label("User").fill("")
    page.get_by_label("Outcome").fill("Skill error")
    page.keyboard.press("Enter")
    page.get_by_role("row").filter(has_text="The till is closed.").get_by_role("link").click()
    expect(page.locator(".label")).to_contain_text(["checkout", "attempt 1", "echo", "attempt 1"])
    expect(page.locator(".failure")).to_have_text("At execute: The till is closed.")
    outer, inner = (page.locator(".track i").nth(n).bounding_box() for n in (0, 2))
    assert outer["x"] < inner["x"] < outer["x"] + outer["width"]


def test_a_key_sees_and_is_offered_only_what_its_roles_allow(page, gateway):
    page.goto(gateway.url)
    page.get_by_label("API key").fill("wrong 钥匙")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text("not known")
    sign_in(page, gateway, key="clerk-key")
    expect(page.locator("tbody a.name")).to_have_text(["echo", "refund"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_contain_text(
        ["Skills", "Approvals"]
    )
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_count(2)
    page.get_by_role("link", name="echo").click()
    expect(button(page, "Call")).to_be_visible()
    expect(button(page, "Disable")).to_have_count(0)
    page.goto(f"{gateway.url}/#/skills/stock_level")
    expect(page.get_by_role("main")).to_contain_text("No role of clerk allows")
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()


def test_it_follows_the_systems_theme_until_another_is_chosen(page, gateway):
    def is_dark():
        colour = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    sign_in(page, gateway)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    button(page, "Light or dark").click()
    page.reload()
    expect(button(page, "Sign out")).to_be_visible()
    assert not is_dark()


def test_a_page_says_so_while_it_cannot_reach_the_gateway(page, gateway):
    sign_in(page, gateway)
    expect(page.locator("tbody tr").first).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator("#outage")).to_contain_text("What you see is from")
    page.context.set_offline(False)
    expect(page.locator("#outage")).to_be_empty()


def test_a_large_catalogue_shows_the_sick_first_and_draws_only_a_page(page, gateway, module_mesh):
    source = """
        from skillway import Contract, Skill
        skills = [
            Skill(Contract(f"zone_{n}", "1.0.0", "A zone.", {"type": "object"}), lambda *_: None)
            for n in range(60)
        ]
    """
    zones = module_mesh.serve(module_mesh.write("zones.py", source))
    eventually(lambda: gateway.get("/v1/skills").text.count('"stable":true') == 65)
    sign_in(page, gateway)
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.locator("tbody tr").first).to_contain_text("checkout")
    zones.kill()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("zone_.*Down"))
    expect(page.locator(".tile.bad")).to_contain_text("60 down")
    button(page, "Show more").click()
    expect(page.locator("tbody tr")).to_have_count(65)


def test_its_files_need_no_key_and_allow_no_foreign_script(gateway):
    reply = gateway.get("/", key="")
    assert "default-src 'none'; script-src 'self';" in reply.headers["Content-Security-Policy"]
    assert gateway.get("/", headers={"If-None-Match": reply.headers["ETag"]}).status == 304
    assert gateway.get("/console/..%2Fendpoints.py", key="").status == 404
