"""What a target is sent, as JSON or in Slack's form. No I/O."""

import html
import re
from typing import Any

from skillway.contracts.times import iso_time
from skillway.gateway.store.outbox import Notification

_MOST_NAMED = 5
# Slack refuses a text of over 3,000 characters.
_LONGEST_TEXT = 2900
_BROADCAST = re.compile(r"@(?=(channel|here|everyone|all)\b)", re.IGNORECASE)


def json_body(notification: Notification, public_url: str) -> dict[str, Any]:
    data = {**notification.data, "skills": list(notification.skills)}
    data["link"] = f"{public_url}/{data.pop('path', '')}"
    return {"type": notification.type, "timestamp": iso_time(notification.at), "data": data}


def slack_body(notification: Notification, public_url: str) -> dict[str, Any]:
    data = json_body(notification, public_url)["data"]
    text = _escaped(f"{_headline(notification)}\n{data.get('reason') or ''}".strip())
    link = f"<{_escaped(data['link'])}|Open the console>"
    return {
        # Slack shows this in a push notification, and the blocks in the channel.
        "text": text,
        "mrkdwn": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
        ],
    }


def _headline(notification: Notification) -> str:
    """Such as "Rollout rolled back: hr_leave, hr_pay (1.1.0)"."""
    what = re.sub(r"[._]", " ", notification.type).capitalize()
    names = ", ".join(notification.skills[:_MOST_NAMED])
    if (others := len(notification.skills) - _MOST_NAMED) > 0:
        names += f" and {others} more"
    version = notification.data.get("version")
    return f"{what}: {names} ({version})" if version else f"{what}: {names}"


def _escaped(text: str) -> str:
    """Escapes the text so that it holds no mention or link, and cuts it to Slack's limit."""
    # A zero-width space also stops servers that take a bare @channel for a mention.
    text = _BROADCAST.sub("@\u200b", html.escape(text, quote=False))
    if len(text) <= _LONGEST_TEXT:
        return text
    return re.sub(r"&[a-z]*$", "", text[:_LONGEST_TEXT]) + "…"
