from dataclasses import fields

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.gateway.agent.settings import ChatSettings, ToolMode
from tests.support.snippets import page


def test_settings_come_from_the_environment():
    given = {"SKILLWAY_CHAT_TOOL_MODE": "ReAct", "SKILLWAY_CHAT_STEPS": " 8", "STEPS": "1"}
    assert ChatSettings.from_environment(given) == ChatSettings(ToolMode.REACT, steps=8)


@pytest.mark.parametrize(("name", "value"), [("STEPS", "0"), ("STEPS", "x"), ("TOOL_MODE", "x")])
def test_wrong_setting_is_named(name, value):
    with pytest.raises(SkillwayError, match=f"SKILLWAY_CHAT_{name} is wrong"):
        ChatSettings.from_environment({f"SKILLWAY_CHAT_{name}": value})


def test_docs_list_every_setting_with_its_default():
    for spec in fields(ChatSettings):
        assert f"| `{spec.name.upper()}` | {spec.default} |" in page("chat.md")
