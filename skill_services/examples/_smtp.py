"""Hands mail to the server that SKILLWAY_EXAMPLES_SMTP_URL names."""

import os
import smtplib
import ssl
from dataclasses import dataclass, field
from email.message import EmailMessage
from typing import Self
from urllib.parse import unquote, urlsplit

from skillway import SkillError
from skillway.contracts.errors import SkillwayError

_PORTS = {"smtp": 587, "smtps": 465}


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    implicit_tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        if not (text := os.environ.get("SKILLWAY_EXAMPLES_SMTP_URL")):
            return None
        try:
            url = urlsplit(text)
            port = url.port or _PORTS[url.scheme]
            if url.hostname and url.scheme in _PORTS:
                login = unquote(url.username or ""), unquote(url.password or "")
                return cls(url.hostname, port, url.scheme == "smtps", *login)
        except (KeyError, ValueError):
            pass
        raise SkillwayError(
            "SKILLWAY_EXAMPLES_SMTP_URL must look like smtp://USER:PASSWORD@HOST:587, or smtps://."
        )

    def send(self, message: EmailMessage) -> list[str]:
        """The recipients that the server refused, if it took the message for the others."""
        tls = ssl.create_default_context()
        connection = (
            smtplib.SMTP_SSL(self.host, self.port, timeout=20, context=tls)
            if self.implicit_tls
            else smtplib.SMTP(self.host, self.port, timeout=20)
        )
        with connection:
            if self.user:
                if not self.implicit_tls:
                    connection.starttls(context=tls)
                connection.login(self.user, self.password)
            try:
                return list(connection.send_message(message))
            except smtplib.SMTPRecipientsRefused:
                raise SkillError("The mail server refused every recipient.") from None
