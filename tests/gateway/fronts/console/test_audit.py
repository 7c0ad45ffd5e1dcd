"""The audit log, traces and usage."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    button,
    sign_in,
)

pytestmark = pytest.mark.slow


def rows(page):
    return page.locator("tbody tr")


def test_back_returns_to_the_same_page_of_the_same_search(page, gateway):
    for _ in range(55):
        gateway.invoke("echo", {"number": 2}, {"X-User-Id": "mei"})
    sign_in(page, gateway, "audit")
    page.get_by_label("User").fill("mei")
    page.keyboard.press("Enter")
    page.wait_for_url("**user=mei")
    expect(rows(page)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows(page)).to_have_count(5)
    rows(page).first.get_by_role("link").click()
    expect(page.get_by_role("heading", name="Trace")).to_be_visible()
    page.go_back()
    expect(rows(page)).to_have_count(5)
    expect(page.get_by_label("User")).to_have_value("mei")


def test_it_filters_by_failure_version_and_time(page, gateway):
    as_kim = {"X-User-Id": "kim"}
    gateway.invoke("checkout", headers=as_kim)
    gateway.invoke("flaky", {"crash": True}, as_kim)
    gateway.invoke("price", headers=as_kim, version="1.2.0")
    sign_in(page, gateway, "audit?user=kim")
    expect(rows(page)).to_have_count(4)
    page.get_by_label("Only failures").check()
    expect(rows(page).locator(".badge")).to_have_text(["Skill crashed", "Skill error"])
    page.get_by_label("Only failures").uncheck()
    expect(rows(page)).to_have_count(4)
    page.get_by_label("Version").fill("1.2.0")
    button(page, "Filter").click()
    expect(rows(page)).to_have_count(1)
    hour_ago = f"{datetime.now() - timedelta(hours=1):%Y-%m-%dT%H:%M}"
    page.get_by_label("Until").fill(hour_ago)
    button(page, "Filter").click()
    expect(page.get_by_text("No records")).to_be_visible()
    page.get_by_label("Until").fill("")
    page.get_by_label("From").fill(hour_ago)
    button(page, "Filter").click()
    expect(rows(page)).to_have_count(1)


def test_a_trace_marks_compensations_and_counts_the_steps_that_it_hides(page, other_page, gateway):
    trace = gateway.invoke("order_place").json["trace_id"]
    sign_in(page, gateway, f"traces/{trace}")
    calls = page.locator("summary:not(.minor) .label")
    expect(calls).to_have_text(
        ["order_place 1.0.0", "note_add 1.0.0", "note_drop 1.0.0 compensation"]
    )
    expect(page.locator(".failure")).to_contain_text("At execute: Out of stock.")
    outer, inner = (page.locator(".track i").nth(n).bounding_box() for n in (0, 2))
    assert outer["x"] < inner["x"] < outer["x"] + outer["width"]
    sign_in(other_page, gateway, f"traces/{trace}", key="orders-key")
    expect(other_page.get_by_text("Not shown: 2 more records")).to_be_visible()
    assert "Not shown: 2 more" in gateway.cli("trace", trace, key="orders-key").stdout
