"""Polls a gateway for a rollout's progress."""

import time
from collections.abc import Iterator
from typing import Any

from skillway.cli.api import Api
from skillway.cli.polling import POLL_SECONDS, get_patiently


def updates(api: Api, status: dict[str, Any], timeout: float) -> Iterator[dict[str, Any]]:
    """Each status of this rollout, the last being that of its end."""
    yield status
    while status["state"] in ("running", "paused"):
        time.sleep(POLL_SECONDS)
        # By id, since its skills may be in another rollout by now.
        status = get_patiently(api, f"/v1/rollouts/{status['id']}", timeout)
        yield status
