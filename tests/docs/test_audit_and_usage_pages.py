"""Follows the pages on the audit log and on usage, as a reader would."""

import csv
import re

import pytest

from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def gateway(reader):
    reader.shell("skillway dev\n")
    reader.gateway.wait_for("calculator")
    eventually(lambda: reader.gateway.healthy("get_weather") == 2)
    reader.gateway.wait_for("get_weather")
    return reader.gateway


@pytest.mark.manual("audit.md")
def test_failures_are_listed_and_everything_is_exported(reader, gateway, manual):
    for expression in ("6*7", "1/0"):
        gateway.invoke("calculator", {"expression": expression})
    assert re.findall("success|skill_error", reader.shell(*manual.take("sh"))) == ["skill_error"]
    with (reader.mesh.folder / "audit.csv").open(encoding="utf-8-sig") as exported:
        calls = [row["outcome"] for row in csv.DictReader(exported) if row["kind"] == "call"]
    assert calls == ["skill_error", "success"]


@pytest.mark.manual("usage.md")
def test_usage_is_counted_and_an_unused_version_is_retired(reader, gateway, manual):
    counting, retiring = manual.take("sh")
    gateway.invoke("get_weather", {"city": "Beijing"})
    gateway.invoke("calculator", {"expression": "1/0"})
    printed = " ".join(reader.shell(counting).split())
    assert "local 2 1 (50.0%) 0 0 0" in printed
    assert "local 1 0 0 0 0" in printed
    reader.shell(retiring)
    assert list(gateway.versions("get_weather")) == ["1.0.0"]
