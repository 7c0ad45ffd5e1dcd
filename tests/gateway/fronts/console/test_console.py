"""The console's frame, catalogue and layout, in headless Chromium against a real mesh."""

import re

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    CONFIG,
    button,
    dialog,
    row,
    shown_result,
    sign_in,
    start_rollout,
)
from tests.gateway.fronts.console.console_skills import LONG_NAME
from tests.support.shop_skills import MARKUP
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

# The pairs of names, badges and buttons that are drawn over each other, and whatever sticks out.
COLLISIONS = """() => {
  const parts = [...document.querySelectorAll(".name, .badge, .tag, b, h1, button")]
    .filter((part) => part.checkVisibility());
  const boxes = parts.flatMap((part) => [...part.getClientRects()].map((box) => ({ part, box })));
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  const apart = (a, b) => !a.contains(b) && !b.contains(a)
    && a.closest("dialog") === b.closest("dialog");
  return boxes.flatMap(({ part, box }) => [
    ...(box.right > innerWidth ? [`${part.textContent} sticks out`] : []),
    ...boxes.filter((other) => apart(part, other.part) && overlap(box, other.box))
      .map((other) => `${part.textContent} covers ${other.part.textContent}`),
  ]);
}"""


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
    with page.expect_response("**/v1/skills/stock_level"):
        pass
    expect(item).to_be_focused()
    page.keyboard.press("Control+Enter")
    assert shown_result(page) == {"item": MARKUP}
    # The form is the stable version's, and the newest is only compared with it.
    expect(page.get_by_label("aisle")).to_have_count(0)
    expect(page.get_by_role("region", name="Contract")).to_contain_text("input.aisle is new")
    page.get_by_role("link", name="Audit log").click()
    expect(page.locator("tbody")).to_contain_text("<script>document.title='ran'</script>")


def test_a_key_sees_and_is_offered_only_what_its_roles_allow(page, gateway):
    page.goto(gateway.url)
    page.get_by_label("API key").fill("wrong 钥匙")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text("not known")
    sign_in(page, gateway, key="clerk-key")
    expect(page.locator("tbody a.name")).to_have_text(["echo", "refund"])
    links = page.get_by_role("navigation").get_by_role("link")
    expect(links).to_have_text(["Skills", re.compile("Approvals"), "Jobs", "Explain"])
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


def test_the_link_under_the_mouse_stays_there_when_a_card_above_comes_and_goes(page, gateway):
    sign_in(page, gateway)
    link = page.get_by_role("link", name="echo", exact=True)
    link.hover()
    top = link.bounding_box()["y"]
    started = start_rollout(gateway, "price", "1.1.0")
    expect(page.locator("a.rollout")).to_have_count(1)
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
    gateway.request("POST", f"/v1/rollouts/{started}/abort")
    expect(page.locator("a.rollout")).to_have_count(0)
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_change_of_the_viewers_rights_changes_the_open_page(page, gateway, module_mesh):
    sign_in(page, gateway, "skills/echo", key="oncall-key")
    expect(button(page, "Disable")).to_be_visible()
    demoted = CONFIG.replace("ONCALL_KEY, roles: [operator]", "ONCALL_KEY, roles: [till]")
    module_mesh.write("gateway.yaml", demoted)
    expect(page.get_by_role("link", name="Audit", exact=True)).to_have_count(0)
    expect(button(page, "Call")).to_be_visible()
    expect(button(page, "Disable")).to_have_count(0)
    module_mesh.write("gateway.yaml", CONFIG)
    expect(button(page, "Disable")).to_be_visible()


def test_at_a_phones_width_nothing_overprints_or_sticks_out(page, gateway):
    started = start_rollout(gateway, LONG_NAME, "1.1.0", within="7d")
    trace = gateway.invoke(LONG_NAME).json["trace_id"]
    gateway.invoke("refund", {"cents": 1}, key="clerk-key")
    gateway.request("POST", f"/v1/skills/{LONG_NAME}/jobs", {})
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, gateway)
    for path, loaded in (
        ("skills", "tbody tr"),
        (f"skills/{LONG_NAME}", "a.rollout"),
        ("rollouts", "a.rollout"),
        (f"rollouts/{started}", "tbody tr"),
        ("approvals", ".held"),
        ("jobs", "tbody tr"),
        ("audit", "tbody tr"),
        (f"traces/{trace}", "summary"),
        ("usage?by=version", "tbody tr"),
        ("explain", "textarea"),
    ):
        page.goto(f"{gateway.url}/#/{path}")
        page.reload()
        expect(page.locator(loaded).first).to_be_visible()
        assert page.evaluate(COLLISIONS) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    page.goto(f"{gateway.url}/#/rollouts/{started}")
    button(page, "Abort").click()
    assert page.evaluate(COLLISIONS) == []
    button(dialog(page), "Abort").click()
    expect(dialog(page)).to_have_count(0)


def test_a_large_catalogue_shows_the_sick_first_and_draws_only_a_page(page, gateway, module_mesh):
    source = """
        from skillway import Contract, Skill
        skills = [
            Skill(Contract(f"zone_{n}", "1.0.0", "A zone.", {"type": "object"}), lambda *_: None)
            for n in range(60)
        ]
    """
    zones = module_mesh.serve(module_mesh.write("zones.py", source))
    eventually(lambda: gateway.get("/v1/skills").text.count('"stable":true') == 74)
    sign_in(page, gateway)
    expect(page.locator("tbody tr")).to_have_count(50)
    first = page.locator("tbody a.name").first
    expect(first).to_have_text("checkout")
    first.hover()
    place = first.bounding_box()
    zones.kill()
    expect(page.locator(".tile.bad")).to_contain_text("60 down")
    expect(row(page, "zone_0")).to_contain_text("Down")
    # The rows keep their order for as long as the mouse is among them.
    assert (first.inner_text(), first.bounding_box()) == ("checkout", place)
    page.mouse.move(0, 0)
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("zone_.*Down"))
    button(page, "Show more").click()
    expect(page.locator("tbody tr")).to_have_count(74)


def test_its_files_need_no_key_and_allow_no_foreign_script(gateway):
    reply = gateway.get("/", key="")
    assert "default-src 'none'; script-src 'self';" in reply.headers["Content-Security-Policy"]
    assert gateway.get("/", headers={"If-None-Match": reply.headers["ETag"]}).status == 304
    assert gateway.get("/console/..%2Fendpoints.py", key="").status == 404
