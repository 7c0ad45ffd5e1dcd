"""An action names what it will do, and is refused if what it was shown has changed."""

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    button,
    confirm,
    dialog,
    refused,
    row,
    sign_in,
    start_rollout,
    state,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def plain_route(gateway):
    for _ in range(2):
        gateway.request("POST", "/v1/skills/price/enable")
    gateway.split("price", {"1.0.0": 100})


def open_weights(page, weights):
    button(page, "Set weights").click()
    for version, weight in weights.items():
        dialog(page).get_by_label(version).fill(str(weight))


def test_the_second_of_two_admins_does_not_overwrite_the_firsts_weights(page, other_page, gateway):
    sign_in(page, gateway, "skills/price")
    sign_in(other_page, gateway, "skills/price", key="oncall-key")
    open_weights(page, {"1.0.0": 97.5, "1.1.0": 2.5})
    open_weights(other_page, {"1.0.0": 50, "1.2.0": 50})
    confirm(page, "Set weights")
    expect(row(other_page, "1.1.0").first).to_contain_text("2.5%")
    refused(other_page, "Set weights", because="split by ops")
    assert gateway.weights("price") == {"1.0.0": 97.5, "1.1.0": 2.5}


def test_two_admins_who_both_undo_take_back_one_change(page, other_page, gateway):
    gateway.split("price", {"1.0.0": 90, "1.1.0": 10})
    gateway.split("price", {"1.0.0": 50, "1.1.0": 50})
    for each, key in ((page, "ops-key"), (other_page, "oncall-key")):
        sign_in(each, gateway, "skills/price", key=key)
        button(each, "Undo").click()
        expect(dialog(each)).to_contain_text("back to 1.0.0 at 90%, 1.1.0 at 10%")
    confirm(page, "Undo")
    refused(other_page, "Undo", because="undo by ops")
    assert gateway.weights("price") == {"1.0.0": 90, "1.1.0": 10}


def test_a_disable_is_refused_once_the_version_has_become_the_only_one(page, gateway):
    sign_in(page, gateway, "skills/price")
    button(row(page, "1.1.0"), "Disable").click()
    gateway.split("price", {"1.1.0": 100})
    refused(page, "Disable", because="has moved on")
    assert gateway.invoke("price").code == "success"


def test_undo_after_disable_says_what_it_does_and_each_takes_a_reason(page, gateway):
    def act(opener, verb, reason):
        opener.click()
        dialog(page).get_by_label("Reason").fill(reason)
        text = dialog(page).inner_text()
        confirm(page, verb)
        expect(page.get_by_role("region", name="Route history")).to_contain_text(reason)
        return text

    gateway.split("price", {"1.0.0": 80, "1.1.0": 20})
    sign_in(page, gateway, "skills/price")
    act(button(row(page, "1.1.0"), "Disable"), "Disable", "It leaks.")
    text = act(button(page, "Undo"), "Undo", "Back to before.")
    assert "back to 1.0.0 at 100%" in text and "1.1.0 stays disabled" in text
    act(button(page, "Enable"), "Enable", "It is mended.")
    assert gateway.weights("price") == {"1.0.0": 100}


def test_a_whole_skill_is_disabled_and_enabled(page, gateway):
    sign_in(page, gateway, "skills/price")
    for verb, health in (("Disable", "Disabled"), ("Enable", "Healthy")):
        button(page, f"{verb} skill").click()
        confirm(page, verb)
        expect(state(page)).to_have_text(health)


def test_a_slow_undo_does_not_take_over_a_later_dialog(page, gateway):
    waiting = []
    page.route("**/undo", lambda route: waiting.append(route))
    sign_in(page, gateway, "skills/price")
    button(page, "Undo").click()
    button(dialog(page), "Close").click()
    button(page, "Set weights").click()
    with page.expect_response("**/undo"):
        waiting[0].continue_()
    with page.expect_response("**/v1/skills/price"):
        pass
    expect(dialog(page)).to_contain_text("Set the weights")


def test_a_change_on_its_way_cannot_be_cancelled(page, gateway):
    waiting = []
    page.route("**/disable", lambda route: waiting.append(route))
    sign_in(page, gateway, "skills/price")
    button(page, "Disable skill").click()
    button(dialog(page), "Disable").click()
    page.keyboard.press("Escape")
    expect(button(dialog(page), "Cancel")).to_be_disabled()
    expect(dialog(page)).to_contain_text("The change may still take effect")
    button(dialog(page), "Close").click()
    waiting[0].continue_()
    expect(state(page)).to_have_text("Disabled")


def test_a_dialog_names_the_other_skills_whose_rollout_it_would_abort(page, gateway):
    start_rollout(gateway, "price*", "1.1.0")
    sign_in(page, gateway, "skills/price")
    expect(page.locator("a.rollout")).to_contain_text("price_eu")
    for opener in (button(page, "Set weights"), button(row(page, "1.1.0"), "Disable")):
        opener.click()
        expect(dialog(page)).to_contain_text(
            "aborts the rollout that is under way, also for price_eu"
        )
        page.keyboard.press("Escape")


def test_undo_does_not_go_back_to_a_disabled_version(page, gateway):
    gateway.split("price", {"1.1.0": 100})
    gateway.request("POST", "/v1/skills/price/disable", {"version": "1.0.0"})
    sign_in(page, gateway, "skills/price")
    button(page, "Undo").click()
    refused(page, "Undo", because="1.0.0, which is disabled")
    assert gateway.invoke("price").code == "success"


@pytest.mark.parametrize("verb", ["Promote", "Abort", "Pause"])
def test_an_action_does_not_reach_the_rollout_that_replaced_its_own(
    page, other_page, gateway, verb
):
    first = start_rollout(gateway, "price", "1.1.0")
    sign_in(page, gateway, f"rollouts/{first}")
    button(page, verb).click()
    expect(dialog(page)).to_contain_text(f"{verb} price 1.1.0")
    sign_in(other_page, gateway, f"rollouts/{first}", key="oncall-key")
    button(other_page, "Abort").click()
    confirm(other_page, "Abort")
    start_rollout(gateway, "price", "1.2.0")
    refused(page, verb, because="1.1.0 is over")
    assert gateway.weights("price") == {"1.0.0": 95, "1.2.0": 5}
    assert gateway.get("/v1/skills/price/rollout").json["state"] == "running"


def test_history_says_when_it_shows_only_its_latest_changes(page, gateway):
    for weight in range(1, 11):
        revision = gateway.split("price", {"1.0.0": 100 - weight, "1.1.0": weight})["revision"]
    sign_in(page, gateway, "skills/price")
    button(page, f"Show all {revision} changes").click()
    history = page.get_by_role("region", name="Route history")
    expect(history.locator("tbody tr")).to_have_count(revision)


def test_a_refusal_names_the_dialogs_own_box_and_no_command_line_option(page, gateway):
    sign_in(page, gateway, "skills/stock_level")
    gateway.split("stock_level", {"1.1.0": 100}, allow_breaking=True)
    expect(row(page, "1.0.0").first).to_contain_text("Breaking")
    open_weights(page, {"1.0.0": 50, "1.1.0": 50})
    refused(page, "Set weights", because="If you allow a breaking version")
    assert "--" not in dialog(page).inner_text()
    page.get_by_label("Allow a breaking version").check()
    confirm(page, "Set weights")
    assert gateway.weights("stock_level") == {"1.0.0": 50, "1.1.0": 50}
