"""Follows what the manual says about `explain` and a chat's trace, as a reader would."""

import json
import re

import pytest

from tests.support.office import EXAMPLES
from tests.support.scripted_model import call, calls
from tools.harness.processes import eventually

KEYS = {"OPS_KEY": "ops-" + "k" * 32, "KIOSK_KEY": "kiosk-" + "k" * 32}


def without_figures(text):
    """The words, without the scores and the count that move with any change of the examples."""
    return re.sub(r"\s\d+\.\d+(?=\s)|\d+ more|─+", " ", text).split()


@pytest.mark.manual("explain.md", "Find out why a model does not use a skill")
def test_first_example_prints_what_the_page_shows(reader, manual):
    dev, explain = manual.take("sh")
    (shown,) = manual.take("text")
    reader.shell(dev)

    def prints_it():
        assert without_figures(reader.shell(explain)) == without_figures(shown)
        return True

    eventually(prints_it)


@pytest.mark.manual("explain.md", "Ask as another caller", "See what a past chat was offered")
def test_admin_asks_as_the_kiosk_and_then_traces_a_chat(mesh, reader, manual, model):
    command, curl, trace = manual.take("sh")
    config = mesh.write("gateway.yaml", *manual.take("yaml"))
    mesh.environment |= KEYS | {"SKILLWAY_API_KEY": KEYS["OPS_KEY"]}
    mesh.serve(EXAMPLES / "weather_v1.py", EXAMPLES / "mail.py", wait=False)
    options = "--config", config, "--model-url", model.url
    gateway = reader.gateway = mesh.gateway(*options, key=KEYS["OPS_KEY"])
    mesh.environment["SKILLWAY_URL"] = gateway.url
    for name in ("get_weather", "mail_send"):
        gateway.wait_for(name)

    (shown,) = manual.take("json")
    printed = reader.shell(command)
    assert json.loads(reader.shell(curl)) == json.loads(printed)
    assert without_figures(printed) == without_figures(shown)

    model.script(calls(call("get_weather", {"city": "Beijing"})), "Fine.")
    assert gateway.cli("chat", "What is the weather in Beijing?").returncode == 0
    (tree,) = manual.take("text")
    steps = re.compile(r"── (\w+)")
    assert steps.findall(reader.shell(trace)) == steps.findall(tree)
