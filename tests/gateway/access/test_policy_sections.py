"""The config file's `rollouts` and `notify`."""

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.gateway.access.access import Access
from skillway.gateway.access.config_file import read_config
from tests.gateway.notify.receiver import SECRET

ENVIRONMENT = {
    "SLACK_URL": "https://hooks.example.com/T0KEN\n",
    "HOOK_SECRET": SECRET,
    "BROKEN": "T0KEN",
}
CLEAN = """\
rollouts:
  - {skills: ["hr_*"], auto: true, steps: [5, 25], soak: 60, within: 7d}
  - {skills: ["*"], replay: 200, judge: grade, first: ["role:beta"], accept: ["output.a[].b"]}
notify:
  - {url_env: SLACK_URL, format: slack, events: ["rollout.*"], skills: ["pay_*"]}
  - {url: "https://example.com/T0KEN", secret_env: HOOK_SECRET}
"""


def read(tmp_path, text, environment=ENVIRONMENT):
    (tmp_path / "config.yaml").write_text(text)
    return read_config(tmp_path / "config.yaml", environment)


def test_a_policy_has_seconds_and_none_for_what_it_leaves_out(tmp_path):
    first, second = read(tmp_path, CLEAN.replace("60", "1.5m")).config.rollouts
    assert (first.auto, first.steps, first.soak, first.within) == (True, [5, 25, 100], 90, 604_800)
    assert (first.shadow, first.replay, first.accept, first.judge, first.first) == (None,) * 5
    assert (second.auto, second.steps, second.first) == (False, None, ["role:beta"])


def test_urls_and_secrets_are_read_and_never_printed(tmp_path):
    loaded = read(tmp_path, CLEAN)
    assert loaded.targets[0].url == "https://hooks.example.com/T0KEN"
    assert loaded.targets[1].secret.startswith(b"not a real secret")
    assert "T0KEN" not in repr(loaded) and "real secret" not in repr(loaded)


def test_a_target_keeps_its_queue_when_it_is_repaired(tmp_path):
    repaired = ENVIRONMENT | {"SLACK_URL": "https://hooks.example.com/new"}
    after = read(tmp_path, CLEAN.replace("pay_*", "*"), repaired)
    assert [t.key for t in after.targets] == [t.key for t in read(tmp_path, CLEAN).targets]


def test_two_entries_with_one_url_have_a_queue_each(tmp_path):
    assert len({t.key for t in read(tmp_path, CLEAN + "  - {url_env: SLACK_URL}").targets}) == 3


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("auto:", "atuo:", "line 2: rollouts.0.atuo: no such key; use auto."),
        ('["hr_*"]', "[]", "line 2: rollouts.0.skills: List should have at least 1"),
        ("[5, 25]", "[25, 5]", "line 2: rollouts.0.steps: Steps are 2 to 20 rising"),
        ("[5, 25]", "[.nan]", "line 2: rollouts.0.steps: Steps are"),
        ("60", "-1", "line 2: rollouts.0.soak: The soak time is 0 to"),
        ("60", "true", "line 2: rollouts.0.soak:"),
        ("7d", "7", "line 2: rollouts.0.within: '7' is not a duration"),
        ("7d", "0s", "line 2: rollouts.0.within: The time to decide within is above 0"),
        ("7d", "91d", "at most 90 days"),
        ("200", "10001", "line 3: rollouts.1.replay: A replay takes 1 to 10,000"),
        ("grade", "'grade*'", "line 3: rollouts.1.judge: 'grade*' is not a skill's name"),
        ("role:beta", "beta", "line 3: rollouts.1.first.0: 'beta' does not say who"),
        ("output.a[].b", "total", "line 3: rollouts.1.accept.0: 'total' is not a field"),
        ("output.a[].b", "output.a[0]", "output.days[].high"),
        ("rollout.*", "rollout.done", "line 5: notify.0.events.0: 'rollout.done' matches no event"),
        ("slack", "teams", "line 5: notify.0.format: Input should be 'json' or 'slack'"),
        ("url_env: SLACK_URL, ", "", "line 5: notify.0: give either url or url_env"),
        ("SLACK_URL", "UNSET", "line 5: notify.0.url_env: UNSET is empty or not set"),
        ("SLACK_URL", "BROKEN", "line 5: notify.0.url_env: in BROKEN, this must be a URL"),
        ("SLACK_URL", "'https://example.com/T0KEN'", "and not its value"),
        ("https:", "http:", "line 6: notify.1.url: this must be a URL that starts with https://"),
        ("example.com", "example.com:port", "line 6: notify.1.url: this must be a URL"),
        ('url: "https://example.com/T0KEN"', "url:https://example.com/T0KEN", "no such key"),
        ("HOOK_SECRET", "BROKEN", "line 6: notify.1.secret_env: in BROKEN, the secret must be"),
        ("HOOK_SECRET", "whsec_T0KEN", "line 6: notify.1.secret_env: give the name"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_no_secret(tmp_path, old, new, said):
    with pytest.raises(SkillwayError) as refused:
        read(tmp_path, CLEAN.replace(old, new))
    message = str(refused.value)
    assert said in message
    assert "T0KEN" not in message and not message.endswith("..")


async def test_a_file_without_callers_is_reloaded_and_a_mistake_leaves_it_in_force(tmp_path):
    (path := tmp_path / "config.yaml").write_text("rollouts: [{skills: [a]}]")
    access = Access(path)
    for text in ("rollouts: [{skills: [b]}]", "rollouts: [{skills: [c], within: soon}]"):
        path.write_text(text)
        await access.reload()
        assert access.open and access.config.rollouts[0].skills == ["b"]
    assert "line 1" in access.config_problem
