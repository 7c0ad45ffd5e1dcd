"""The console signs in at a real OpenID server, in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.openid_server import CONSOLE_CLIENT
from tests.support.system_programs import system_program

pytestmark = pytest.mark.slow

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = system_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, gateway, issuer):
    """Fails the test on a script's error, a breach of the policy, or a request to a third host."""
    troubles, known = [], (gateway.url, issuer.url)
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: "Content Security" in m.text and troubles.append(m.text))
        page.on("request", lambda r: r.url.startswith(known) or troubles.append(r.url))
        yield page
    assert troubles == []


def click(page, name):
    page.get_by_role("button", name=name).click()


def sign_in(page, user):
    click(page, "Sign in with 127.0.0.1")
    page.get_by_label("User", exact=True).fill(user)
    click(page, "Continue")


def expect_user(page, user):
    expect(page.locator("#top")).to_contain_text(user)


def test_a_user_signs_in_at_a_deep_link_and_calls_a_skill(page, gateway, issuer):
    page.goto(link := f"{gateway.url}/#/skills/whoami")
    sign_in(page, "ada")
    expect_user(page, "ada")
    assert page.url == link
    click(page, "Call")
    expect(page.locator(".result")).to_contain_text(f"oidc:{CONSOLE_CLIENT} ada")
    assert issuer.requests("authorization")[-1]["code_challenge_method"] == "S256"
    page.reload()
    expect_user(page, "ada")


def test_after_signing_out_the_issuer_asks_again(page, gateway):
    page.goto(gateway.url)
    sign_in(page, "ada")
    click(page, "Sign out")
    assert page.evaluate("sessionStorage.length") == 0
    sign_in(page, "bob")
    expect_user(page, "bob")


def test_a_key_still_works_beside_it(page, gateway):
    page.goto(gateway.url)
    expect(page.get_by_role("button", name="Sign in with")).to_be_focused()
    page.get_by_label("API key").fill("ops-key")
    page.keyboard.press("Enter")
    expect_user(page, "ops")


def test_a_user_with_no_skills_starts_on_the_approvals(page, gateway):
    page.goto(gateway.url)
    sign_in(page, "meg")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.get_by_role("link", name="Skills").click()
    expect(page.get_by_text("Your roles may call no skill")).to_be_visible()
    expect(page.locator("#outage")).to_be_empty()


def test_a_code_with_another_state_is_not_redeemed(page, gateway, issuer):
    page.goto(gateway.url)
    with page.expect_request(f"{issuer.url}/auth?**") as started:
        click(page, "Sign in with")
    expect(page.get_by_label("User", exact=True)).to_be_visible()
    before = issuer.requests("token")
    page.goto(issuer.authorize(started.value.url.replace("state=", "state=x"), "bob"))
    expect(page.get_by_text("was not started in this tab")).to_be_visible()
    assert (page.url, issuer.requests("token")) == (f"{gateway.url}/", before)


def test_a_refusal_by_the_issuer_or_the_gateway_is_shown(page, gateway, issuer):
    page.goto(link := f"{gateway.url}/#/approvals")
    sign_in(page, "stranger")
    expect(page.get_by_text("access_denied: Nobody signed in")).to_be_visible()
    issuer.configure(audience="other")
    sign_in(page, "ada")
    expect(page.get_by_text("Audience doesn't match")).to_be_visible()
    assert page.url == link


def test_a_token_is_renewed_before_it_expires(page, gateway, issuer, url_audience):
    issuer.configure(lifetime=29)
    before = len(issuer.requests("token"))
    page.goto(gateway.url)
    sign_in(page, "ada")
    expect(page.get_by_role("link", name="whoami")).to_be_visible()
    asked = issuer.requests("token")[before:]
    assert [r["grant_type"] for r in asked[:2]] == ["authorization_code", "refresh_token"]
    assert {(r["status"], r["resource"]) for r in asked} == {(200, url_audience)}


def test_an_expiry_leads_to_the_sign_in_and_back_to_the_page(page, gateway, issuer):
    issuer.configure(lifetime=10, refresh_tokens=False)
    page.goto(link := f"{gateway.url}/#/approvals")
    sign_in(page, "ada")
    expect(page.get_by_text("Your sign-in has expired")).to_be_visible()
    issuer.configure(lifetime=600)
    click(page, "Sign in with")
    expect_user(page, "ada")
    assert page.url == link
