import asyncio

import pytest
from aiosmtpd.smtp import SMTP

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.examples import mail
from skillway.testing import ainvoke

LETTER = {"to": ["li@example.com"], "subject": "周会 Review", "body": "三点见。\nFrom Ann"}


async def call(skill, arguments, **context):
    async with mail.lifespan() as state:
        return await ainvoke(skill, arguments, state=state, **context)


async def test_sent_mail_is_found_by_its_sender_only():
    sent = (await call(mail.mail_send, LETTER, user="ann")).unwrap()
    assert sent["delivery"] == "local mailbox only"
    (found,) = (await call(mail.mail_search, {"text": "review 三点"}, user="ann")).unwrap()["mails"]
    assert found.items() > (LETTER | {"message_id": sent["message_id"]}).items()
    assert (await call(mail.mail_search, {"text": "lunch"}, user="ann")).unwrap()["mails"] == []
    assert (await call(mail.mail_search, {}, user="bob")).unwrap()["mails"] == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"subject": "Hi\nBcc: eve@example.com"},
        {"subject": "Hi\n"},
        {"to": ["li@example.com, eve@example.com"]},
        {"to": []},
    ],
)
async def test_argument_cannot_add_a_header_or_recipient(wrong):
    assert (await call(mail.mail_send, LETTER | wrong)).error.code == "invalid_arguments"


async def test_mail_goes_to_a_configured_server(monkeypatch):
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            received.append(envelope.rcpt_tos)
            return "250 OK"

    loop = asyncio.get_running_loop()
    async with await loop.create_server(
        lambda: SMTP(Inbox(), hostname="test"), "127.0.0.1"
    ) as smtp:
        port = smtp.sockets[0].getsockname()[1]
        monkeypatch.setenv("SKILLWAY_EXAMPLES_SMTP_URL", f"smtp://127.0.0.1:{port}")
        assert (await call(mail.mail_send, LETTER)).unwrap()["delivery"] == "smtp"
    assert received == [["li@example.com"]]


async def test_wrong_server_address_stops_the_start(monkeypatch):
    monkeypatch.setenv("SKILLWAY_EXAMPLES_SMTP_URL", "mail.example.com")
    with pytest.raises(SkillwayError, match="must look like"):
        await call(mail.mail_search, {})
