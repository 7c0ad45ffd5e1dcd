"""Answering held calls, and seeing what has become of them."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    button,
    shown_result,
    sign_in,
)
from tests.support.shop_skills import MARKUP
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

HUGE = 9007199254740993


@pytest.fixture(autouse=True)
def none_waiting(gateway):
    yield
    while waiting := gateway.get("/v1/approvals").json["approvals"]:
        for held in waiting:
            key = "ops-key" if held["may_decline"] else f"{held['caller']}-key"
            gateway.request("POST", f"/v1/approvals/{held['id']}", {"approve": False}, key=key)


def hold(gateway, cents, user=None, **more):
    headers = {"X-User-Id": user} if user else {}
    reply = gateway.invoke("refund", {"cents": cents, **more}, headers, key="clerk-key")
    return reply.json["error"]["approval_id"]


def card(page, cents):
    return page.get_by_role("region", name="Call of refund").filter(
        has_text=re.compile(rf'"cents": {cents}\b')
    )


def state_of(gateway, held):
    return gateway.get(f"/v1/approvals/{held}").json["state"]


def test_a_held_call_is_read_exactly_and_approved(page, gateway):
    hold(gateway, HUGE, note=f"{MARKUP}\u202e\u200b")
    sign_in(page, gateway)
    page.get_by_role("link", name="Approvals 1").click()
    for shown in ("<script>", "\\u202e\\u200b", "asked by clerk"):
        expect(card(page, HUGE)).to_contain_text(shown)
    button(page, "Approve").click()
    button(page, "See the result").click()
    assert shown_result(page) == {"paid": HUGE, "note": f"{MARKUP}\u202e\u200b"}


def test_no_answer_or_new_call_moves_a_button(page, gateway):
    first, second, third = (hold(gateway, cents, note="x" * 300) for cents in (1, 2, 3))
    page.set_viewport_size({"width": 1000, "height": 1600})
    sign_in(page, gateway, "approvals")
    place = button(card(page, 3), "Approve").bounding_box()
    button(card(page, 1), "Approve").click()
    # Off any control, so that it is the layout that holds still.
    page.mouse.move(2, 2)
    gateway.request("POST", f"/v1/approvals/{second}", {"approve": False})
    fourth = hold(gateway, 4)
    expect(button(card(page, 1), "See the result")).to_be_visible()
    expect(card(page, 2)).to_contain_text("Declined")
    expect(card(page, 4)).to_be_visible()
    assert button(card(page, 3), "Approve").bounding_box() == place
    page.mouse.dblclick(place["x"] + 9, place["y"] + 9)
    expect(card(page, 3)).to_contain_text("has run")
    states = [state_of(gateway, held) for held in (first, second, third, fourth)]
    assert states == ["approved", "declined", "approved", "waiting"]


def test_each_end_of_a_call_is_told_apart(page, other_page, gateway):
    for cents in (1, 2, 6):
        hold(gateway, cents)
    sign_in(page, gateway, "approvals")
    expect(card(page, 6)).to_contain_text("Waiting")
    sign_in(other_page, gateway, "approvals", key="oncall-key")
    button(card(other_page, 1), "Approve").click()
    expect(card(page, 1)).to_contain_text("was approved, and has run")
    button(card(page, 2), "Decline").click()
    expect(card(page, 2)).to_contain_text("was declined by ops")
    expect(card(page, 6)).to_contain_text("Expired")
    assert not re.search("Forbidden|try again", page.get_by_role("main").inner_text())
    button(page, "Clear ended calls").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()


def test_a_yes_to_a_call_that_has_just_run_says_that_it_ran(page, gateway):
    held = hold(gateway, 1)
    listing = gateway.get("/v1/approvals").text
    # The page goes on seeing the call as waiting, as it does between two refreshes.
    page.route("**/v1/approvals", lambda route: route.fulfill(body=listing))
    sign_in(page, gateway, "approvals")
    gateway.request("POST", f"/v1/approvals/{held}", {"approve": True})
    button(page, "Approve").click()
    expect(card(page, 1)).to_contain_text("refund was approved, and has run.")
    assert "try again" not in card(page, 1).inner_text()


def test_a_failed_answer_is_forgotten_once_the_call_has_run(page, gateway):
    held = hold(gateway, 1)
    sign_in(page, gateway, "approvals")
    page.route(f"**/{held}", lambda route: route.abort(), times=1)
    button(page, "Approve").click()
    expect(card(page, 1)).to_contain_text("may or may not have taken effect")
    gateway.request("POST", f"/v1/approvals/{held}", {"approve": True})
    expect(card(page, 1).get_by_role("status").locator("p")).to_have_text(
        "refund was approved, and has run."
    )


def test_only_a_second_person_can_approve_and_the_result_goes_to_the_asker(
    page, other_page, gateway
):
    held = hold(gateway, 5000)
    sign_in(page, gateway, f"approvals/{held}", key="clerk-key")
    expect(card(page, 5000)).to_contain_text("You cannot approve it")
    expect(button(page, "Approve")).to_be_disabled()
    sign_in(other_page, gateway, key="manager-key")
    button(other_page, "Approve").click()
    expect(card(other_page, 5000)).to_contain_text("The yes came from manager")
    expect(button(other_page, "See the result")).to_have_count(0)
    button(page, "See the result").click()
    assert shown_result(page)["paid"] == 5000


def test_calls_past_the_first_page_can_be_reached(page, gateway):
    for number in range(503):
        last = hold(gateway, 10_000 + number, user=f"user{number}")
    sign_in(page, gateway, "approvals")
    expect(page.get_by_text("500 are shown, and more are waiting")).to_be_visible()
    button(page, "Show more").click()
    button(card(page, 10_502), "Approve").click()
    eventually(lambda: state_of(gateway, last) == "approved")
    assert len(json.loads(gateway.cli("approvals", "--json").stdout)["approvals"]) == 502
