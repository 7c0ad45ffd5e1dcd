from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.fronts.console.browsing import open_console
from tests.support.system_programs import system_program

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = system_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return open_console(module_mesh)


@pytest.fixture
def page(browser, gateway):
    with _watched_page(browser, gateway) as opened:
        yield opened


@pytest.fixture
def other_page(browser, gateway):
    """A second person's browser."""
    with _watched_page(browser, gateway) as opened:
        yield opened


@contextmanager
def _watched_page(browser, gateway):
    """Fails the test on a script's error, a breach of the policy, or a request to another host."""
    troubles = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: _is_harmless(m) or troubles.append(m.text))
        page.on("request", lambda r: r.url.startswith(gateway.url) or troubles.append(r.url))
        yield page
        assert page.title() != "ran"
        assert page.locator("main :is(script, img)").count() == 0
    assert troubles == []


def _is_harmless(message):
    """A refusal that the page shows, or the browser's advice."""
    return "Failed to load" in message.text or message.type not in ("error", "warning")
