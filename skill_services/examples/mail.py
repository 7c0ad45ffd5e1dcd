"""Mail in a local Maildir for each user. It leaves the machine only when SMTP is configured."""

import email
import email.policy
import heapq
import mailbox
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from email.message import EmailMessage
from email.utils import localtime, make_msgid
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from skillway import Context, skill
from skillway.skill_services.examples._smtp import SmtpServer
from skillway.skill_services.examples._storage import data_folder, owner

Address = Annotated[
    str,
    Field(
        max_length=254,
        pattern=r"^[A-Za-z0-9_%+'-]+(\.[A-Za-z0-9_%+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$",
    ),
]
OneLine = Annotated[str, Field(max_length=200, pattern="^[^\\x00-\\x1f\x85\u2028\u2029]*$")]

_BODY_CHARACTERS = 2000


@dataclass(frozen=True)
class PostOffice:
    folder: Path
    sender: str
    smtp: SmtpServer | None

    def box_of(self, caller: str, user: str | None) -> mailbox.Maildir:
        path = self.folder / owner(caller, user)
        # Maildir would make these itself, but not safely for two calls at once.
        for part in ("tmp", "new", "cur"):
            (path / part).mkdir(parents=True, exist_ok=True)
        return mailbox.Maildir(path)


@dataclass(frozen=True)
class Sent:
    message_id: str
    delivery: Literal["smtp", "local mailbox only"]
    refused: list[str]


@dataclass(frozen=True)
class Mail:
    message_id: str
    sent_at: datetime
    to: list[str]
    subject: str
    body: Annotated[str, Field(description=f"Its first {_BODY_CHARACTERS} characters.")]


@dataclass(frozen=True)
class Found:
    mails: list[Mail]


@asynccontextmanager
async def lifespan() -> AsyncIterator[PostOffice]:
    sender = os.environ.get("SKILLWAY_EXAMPLES_MAIL_FROM") or "skillway@localhost"
    yield PostOffice(data_folder() / "mail", sender, SmtpServer.from_environment())


@skill(
    version="1.0.0",
    effect="write",
    keywords=["email", "mail", "send", "notify", "发邮件", "发送邮件", "写信", "通知"],
    examples=[{"to": ["li@example.com"], "subject": "Review", "body": "See you at three."}],
)
def mail_send(
    to: Annotated[list[Address], Field(min_length=1, max_length=50)],
    subject: OneLine,
    body: str,
    context: Context,
) -> Sent:
    """Send a plain-text email. Without a mail server, it is only kept in the user's mailbox.

    Args:
        to: The recipients' addresses.
        subject: One line.
        body: The text.
    """
    office: PostOffice = context.state
    message = EmailMessage()
    message["From"] = office.sender
    message["To"] = ", ".join(to)
    message["Subject"] = subject
    message["Date"] = localtime()
    message["Message-ID"] = message_id = make_msgid(domain="skillway.invalid")
    message.set_content(body, cte="quoted-printable")
    refused = office.smtp.send(message) if office.smtp else []
    office.box_of(context.caller, context.user).add(message)
    return Sent(message_id, "smtp" if office.smtp else "local mailbox only", refused)


@skill(
    version="1.0.0",
    effect="read",
    keywords=["email", "mail", "search", "mailbox", "查邮件", "搜索邮件", "邮箱"],
    examples=[{"text": "review"}],
)
def mail_search(
    context: Context, text: str = "", limit: Annotated[int, Field(ge=1, le=100)] = 10
) -> Found:
    """Search the mail that the user has sent, latest first.

    Args:
        text: Words that must all be in the recipients, subject or body. Empty finds all.
        limit: The most mails to return.
    """
    box = context.state.box_of(context.caller, context.user)
    words = set(text.casefold().split())
    matches = (mail for key in box.iterkeys() if (mail := _matching(box.get_bytes(key), words)))
    return Found(heapq.nlargest(limit, matches, key=lambda mail: mail.sent_at))


def _matching(stored: bytes, words: set[str]) -> Mail | None:
    message = email.message_from_bytes(stored, EmailMessage, policy=email.policy.default)
    body = message.get_content().removesuffix("\n")
    searched = f"{message['To']}\n{message['Subject']}\n{body}".casefold()
    if not all(word in searched for word in words):
        return None
    to = [address.addr_spec for address in message["To"].addresses]
    message_id, subject = str(message["Message-ID"]).strip(), str(message["Subject"])
    return Mail(message_id, message["Date"].datetime, to, subject, body[:_BODY_CHARACTERS])
