import time

import pytest

from skillway.gateway.access.config import NotifyConfig
from skillway.gateway.access.targets import Target
from skillway.gateway.notify import webhook
from skillway.gateway.notify.bodies import slack_body
from skillway.gateway.notify.delivery import LONGEST_WAIT, retry_delay
from skillway.gateway.notify.webhook import Undelivered
from skillway.gateway.store.outbox import Notification
from tools.harness.ports import reserved_port

CONSOLE = "https://skillway.example.com"


def event(reason="It fails.", skills=("hr_pay",)):
    data = {"reason": reason, "id": "r1", "version": "1.1.0", "path": "#/rollouts"}
    return Notification("r1.3", "rollout.rolled_back", 0, skills, data)


async def post(url):
    target = Target("key", "notify.0", NotifyConfig(url=url), url, None)
    return await webhook.post(target, event(), CONSOLE, time.time())


@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_not_followed(hook, other_hook, status):
    hook.status, hook.headers = status, {"Location": other_hook.url}
    assert "redirects are not followed" in (await post(hook.url)).cause
    assert not other_hook.requests


async def test_an_endless_reply_is_not_read(hook):
    hook.status, hook.endless = 200, True
    assert await post(hook.url) is None


async def test_a_silent_target_times_out(hook, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.05)
    hook.answering.clear()
    assert await post(hook.url) == Undelivered("it did not answer within 0.05 s")


async def test_no_cause_quotes_the_url(hook):
    closed = f"http://127.0.0.1:{reserved_port()}/T0KEN"
    assert await post(closed) == Undelivered("connection refused")
    hook.headers = {"X-Long": "x" * 100_000}
    assert await post(hook.url) == Undelivered("the request failed with ClientResponseError")


@pytest.mark.parametrize(("asked", "wait"), [("30", 30), ("9" * 400, LONGEST_WAIT), ("soon", 1)])
async def test_retry_after_is_obeyed_within_bounds(hook, asked, wait):
    hook.status, hook.headers = 429, {"Retry-After": asked}
    assert retry_delay(0, (await post(hook.url)).retry_after) == wait


def test_the_wait_doubles_up_to_its_bound():
    assert [retry_delay(n, 0) for n in (0, 1, 2, 9, 5000)] == [1, 2, 4, 300, 300]


def test_a_reason_can_neither_mention_nor_link_in_slack():
    body = slack_body(event("<!channel> @here <@U1> & <https://example.com|*this*>"), CONSOLE)
    words, link = (block["text"] for block in body["blocks"])
    assert (body["mrkdwn"], words["type"]) == (False, "plain_text")
    assert {body["text"], words["text"]} == {
        "Rollout rolled back: hr_pay (1.1.0)\n"
        "&lt;!channel&gt; @\u200bhere &lt;@U1&gt; &amp; &lt;https://example.com|*this*&gt;"
    }
    assert link["text"] == f"<{CONSOLE}/#/rollouts|Open the console>"


def test_a_long_reason_about_many_skills_fits_slacks_limit():
    text = slack_body(event("&" * 5000, [f"hr_{n}" for n in range(100)]), CONSOLE)["text"]
    assert "hr_4 and 95 more" in text
    assert len(text) <= 3000 and text.endswith("&amp;…")
