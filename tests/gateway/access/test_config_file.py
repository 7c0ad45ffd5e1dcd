import codecs

import pytest

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.errors import Refusal, SkillwayError
from skillway.gateway.access.access import Access
from skillway.gateway.access.config_file import read_config
from skillway.gateway.access.rate_limits import RateLimiter

KEYS = {"HELPDESK_KEY": "one", "OPS_KEY": "two"}
CLEAN = """\
callers:
  helpdesk: {key_env: HELPDESK_KEY, roles: [office]}
  ops: {key_env: OPS_KEY, roles: [operator]}
roles:
  office: {skills: ["meeting_*", "mail_send"]}
  operator: {skills: ["*"], admin: true}
"""


def read(tmp_path, content):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path, KEYS)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "\n\n" + CLEAN.replace("\n", "  \n\n").rstrip(),
    ],
    ids=["windows", "mark", "utf-16", "blank lines"],
)
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    loaded = read(tmp_path, saved)
    assert loaded == read(tmp_path, CLEAN)
    assert loaded.config.roles["office"].skills == ["meeting_*", "mail_send"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("callers:", "Callers:", "line 1: Callers: no such key; use callers"),
        ('"mail_send"]', '"mail_send"], rate_limits: {mail_snd: 1/day}', "'mail_snd'"),
        ("admin:", "admn:", "line 6: roles.operator.admn: no such key; use admin"),
        (
            "roles: [office]",
            "role: [office]",
            "line 2: callers.helpdesk.role: no such key; use roles",
        ),
        ("  ops:", "  helpdesk:", "line 3: 'helpdesk' is given twice"),
        ("admin: true", "admin: true, admin: false", "line 6: 'admin' is given twice"),
        ("[office]", "[ofice]", "line 2: callers.helpdesk.roles.0: `roles` has no 'ofice'"),
        ("OPS_KEY", "UNSET_KEY", "line 3: callers.ops.key_env: UNSET_KEY holds no key"),
        ("OPS_KEY", "HELPDESK_KEY", "line 3: callers.ops.key_env: helpdesk has the same key"),
        (
            '"mail_send"',
            '"mail.*"',
            "line 5: roles.office.skills.1: 'mail.*' is not a skill's name",
        ),
        (
            "admin: true",
            "rate_limits: {'*': often}",
            "line 6: roles.operator.rate_limits.*: 'often'",
        ),
        ("roles:\n", "limits: {calls: 1}\nroles:\n", "line 4: limits: there is no limit 'calls'"),
        ("  ops:", "\tops:", "line 3:"),
        (CLEAN[: CLEAN.index("roles:\n")], "", "roles protect nothing"),
        (CLEAN, "", "expected sections"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, old, new, said):
    with pytest.raises(SkillwayError) as refused:
        read(tmp_path, CLEAN.replace(old, new))
    assert said in str(refused.value)


async def test_every_part_of_a_joined_rate_limit_holds(tmp_path, monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    read(tmp_path, CLEAN.replace("admin: true", 'rate_limits: {"*": "100/second;1/day"}'))
    identity = await Access(tmp_path / "config.yaml").authenticate("Bearer two", None)
    (limiter := RateLimiter(SYSTEM_CLOCK)).count(identity, "mail_send")
    with pytest.raises(Refusal, match="1 per 1 day"):
        limiter.count(identity, "mail_send")


@pytest.mark.parametrize("event", ["job.failed", "job.*"])
def test_a_webhook_may_ask_for_failed_jobs(tmp_path, event):
    loaded = read(tmp_path, f"notify: [{{url: 'https://example.com/', events: ['{event}']}}]")
    assert loaded.targets[0].config.events == [event]
