import time
from email.utils import formatdate

import pytest

from skillway.gateway.agent.model.retries import wait_after


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (400, {}, None),
        (500, {"x-should-retry": "false"}, None),
        (400, {"x-should-retry": "true", "retry-after": "3"}, 3),
        (429, {"retry-after-ms": "20", "retry-after": "1"}, 0.02),
        (429, {"retry-after": "121"}, None),
        (503, {"retry-after": formatdate(time.time() + 86_400, usegmt=True)}, None),
    ],
)
def test_servers_advice_is_followed(status, headers, wait):
    assert wait_after(status, headers, 0) == wait


@pytest.mark.parametrize("after", ["", "soon", "-1", "nan", "Mon, 01 Jan 2001 00:00:00 GMT"])
def test_without_usable_advice_the_wait_doubles_up_to_a_limit(after):
    for retries, most in [(0, 0.5), (2, 2), (5000, 8)]:
        assert 0.75 * most <= wait_after(503, {"retry-after": after}, retries) <= most
