"""Who uses what, and why a model was offered a skill."""

import re

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    button,
    open_console,
    row,
    sign_in,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gateway(module_mesh, model):
    return open_console(module_mesh, "--model-url", model.url, "--model", "scripted")


def test_usage_counts_calls_errors_and_tokens_and_leads_to_a_chats_trace(page, gateway, model):
    for number in (1, 2, "three"):
        gateway.invoke("echo", {"number": number}, key="clerk-key")
    model.script("Hello.")
    chat = {"messages": [{"role": "user", "content": "Hi"}]}
    tokens = gateway.request("POST", "/v1/chat/completions", chat, key="clerk-key").json["usage"]
    sign_in(page, gateway, "usage")
    page.get_by_label("Group").select_option("version")
    row(page, "echo 1.0.0").get_by_role("link", name="Who calls it").click()
    expect(page.locator("tbody b")).to_have_text(["clerk"])
    page.goto(f"{gateway.url}/#/usage?by=caller")
    figures = [
        "3",
        "1 (33.3%)",
        "1",
        str(tokens["prompt_tokens"]),
        str(tokens["completion_tokens"]),
    ]
    expect(row(page, "clerk").locator("td")).to_have_text(["clerk", *figures, re.compile("ago")])
    row(page, "clerk").get_by_role("link", name="1 (33.3%)").click()
    expect(page.locator("tbody .badge")).to_have_text(["Invalid arguments"])
    page.goto(f"{gateway.url}/#/audit?kind=chat")
    page.locator("tbody").get_by_role("link").click()
    expect(page.locator(".label")).to_contain_text(["chat", "model request 1"])
    expect(page.get_by_role("region", name="Offered to the model")).to_contain_text("echo")


@pytest.mark.parametrize(
    "since", ["9999-12-31T23:59:59-23:00", "yesterday", "0001-01-01T00:00%2B01:00"]
)
def test_a_time_that_cannot_be_read_is_named(page, gateway, since):
    sign_in(page, gateway, f"usage?since={since}")
    expect(page.get_by_role("main")).to_contain_text("is not a time")


def test_explain_tells_why_each_skill_is_offered_or_not(page, gateway):
    gateway.request("POST", "/v1/skills/refund/disable")
    sign_in(page, gateway, "explain")
    page.get_by_label("What the user says").fill("Give the arguments back")
    page.get_by_label("Caller").fill("clerk")
    button(page, "Explain").click()
    expect(row(page, "echo").locator(".badge")).to_have_text("Offered")
    expect(row(page, "refund").locator(".badge")).to_have_text("Disabled")
    expect(row(page, "checkout")).to_contain_text("role")
